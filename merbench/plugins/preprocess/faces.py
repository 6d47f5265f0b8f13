"""From a whole picture to a face: cropping, levelling the eyes, and landmarks."""

from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from merbench import Clip, InputError
from merbench.landmarks import five_points, mean_shape, required
from merbench.motion import resize
from merbench.plugins.preprocess.detection import (
    CENTRE,
    CHEEKS,
    Several,
    eyes_in,
    face_of,
    is_all_face,
    refuse_several,
    tried_frames,
)
from merbench.plugins.preprocess.registration import fit_similarity
from merbench.plugins.preprocess.resize import Resize, Side
from merbench.plugins.preprocess.warping import affine_map, moved_back, warped


@dataclass(frozen=True)
class FaceCrop:
    """Cuts the face out of every frame, with one box for the whole clip.

    OpenCV's cascade finds the box in the first frame or, failing that, in the middle or the last one. Frames that show
    nothing but a face are only resized.

    Parameters
    ----------
    height, width : int
        The size of the crop, in pixels.
    margin : float
        Widens the box by this share of its width on each side. A negative value makes it tighter.
    several : "refuse" or "largest"
        What to do if there is more than one face: refuse the clip, or take the largest face.
    """

    provides: ClassVar[tuple[str, ...]] = ("face",)

    height: Side = 170
    width: Side = 140
    margin: Annotated[float, Field(ge=-0.4, le=2)] = 0.0
    several: Several = "refuse"

    def process(self, clip: Clip) -> Clip:
        if is_all_face(clip.grey().frames[0]):
            return Resize(self.height, self.width).process(clip)
        left, top, side = face_of(clip, self.several)
        scale = side * CHEEKS * (1 + 2 * self.margin) / min(self.width, self.height)
        centre = np.array([left, top]) + side * np.array(CENTRE) - 0.5
        matrix = np.vstack([scale * np.eye(2), centre - scale * (np.array([self.width, self.height]) - 1) / 2])
        return warped(clip, affine_map(matrix), self.height, self.width, moved_back(clip.landmarks, matrix))


@dataclass(frozen=True)
class EyeAlign:
    """Turns, scales and crops the whole clip so that the eyes are level and always in one place.

    The eyes come from the landmarks or, without those, from OpenCV's cascades.

    Parameters
    ----------
    height, width : int
        The size of the crop, in pixels.
    several : "refuse" or "largest"
        What to do if the cascade finds more than one face: refuse the clip, or take the largest face. It has no effect
        on a clip that has landmarks.
    """

    provides: ClassVar[tuple[str, ...]] = ("face",)

    height: Side = 170
    width: Side = 140
    several: Several = "refuse"

    def process(self, clip: Clip) -> Clip:
        if clip.landmarks is not None:
            eyes = five_points(required(clip.landmarks, five_will_do=True))[:2]
        else:
            found = (eyes_in(frame, self.several) for frame in tried_frames(clip))
            if (eyes := next((pair for pair in found if pair is not None), np.empty(0))).size == 0:
                raise InputError('it found no face with two eyes. Put "face-mesh" before it, or `exclude` the clip.')
        matrix = fit_similarity(five_points(mean_shape(self.height, self.width))[:2], eyes)
        return warped(clip, affine_map(matrix), self.height, self.width, moved_back(clip.landmarks, matrix))


@dataclass(frozen=True)
class Landmarks:
    """Finds 68 landmarks on the first frame, with dlib. "face-mesh" finds the same 68 points without dlib.

    Parameters
    ----------
    model : Path, optional
        dlib's file shape_predictor_68_face_landmarks.dat. Without it, the points must come from files, through the
        dataset's `landmarks`, and the other two parameters have no effect.
    cropped : bool
        Set it if the frames show just a face, so that none is looked for. Otherwise a clip is refused if dlib finds no
        face in its first frame.
    several : "refuse" or "largest"
        What to do if there is more than one face: refuse the clip, or take the largest face.
    """

    model: Path | None = None
    cropped: bool = False
    several: Several = "refuse"

    def __post_init__(self) -> None:
        if self.model and not find_spec("dlib"):
            raise InputError(
                "dlib is not installed. In merbench's folder, run: pip install '.[dlib]'. Or use \"face-mesh\", which "
                "needs no compiler."
            )

    @property
    def provides(self) -> tuple[str, ...]:
        return ("landmarks", "face") if self.model and not self.cropped else ("landmarks",)

    @property
    def needs(self) -> tuple[str, ...]:
        return () if self.model else ("landmarks",)

    def process(self, clip: Clip) -> Clip:
        if self.model is None:
            return clip.replace(landmarks=required(clip.landmarks, five_will_do=True))
        import dlib

        detector, predictor = _dlib_models(self.model, self.model.stat().st_mtime_ns)
        frame = clip.grey().frames[0]
        if self.cropped:
            box = dlib.rectangle(0, 0, frame.shape[1] - 1, frame.shape[0] - 1)
        else:
            scale = 800 / max(frame.shape)
            boxes, scores, _ = detector.run(resize(frame, round(frame.shape[0] * scale), round(frame.shape[1] * scale)))
            # A badge or a poster scores far below the face beside it.
            faces = [box for box, score in zip(boxes, scores, strict=True) if 3 * score >= max(scores)]
            if not faces:
                raise InputError("it found no face. If the frames show just the face, set cropped = true.")
            refuse_several(len(faces), self.several)
            box = dlib.scale_rect(max(faces, key=lambda face: face.area()), 1 / scale)
        points = np.array([(point.x, point.y) for point in predictor(frame, box).parts()], dtype=np.float64)
        return clip.replace(landmarks=required(points))


@cache
def _dlib_models(model: Path, version: int) -> tuple[Any, Any]:
    import dlib

    try:
        if str(model).isascii():
            return dlib.get_frontal_face_detector(), dlib.shape_predictor(str(model))
        # On Windows, dlib can't open a path with other letters. Those are usually in the name of the user's folder.
        with chdir(model.parent):
            return dlib.get_frontal_face_detector(), dlib.shape_predictor(model.name)
    except RuntimeError:
        raise InputError(f"model: {model} is not one of dlib's shape predictors. Unpack it if it is a .bz2.") from None
