"""Goes through a recording once, and says in which frames there is a face, and where."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from merbench import Array, Clip
from merbench.plugins.preprocess.anchor import Anchor, face_near, faces_anywhere, is_near, pose_of, surely_face_near
from merbench.plugins.preprocess.cuts import jump_cuts
from merbench.plugins.preprocess.detection import Several, is_all_face, only_face, refuse_several
from merbench.plugins.preprocess.rigid_motion import STILL, Pose, RigidTracker, change, likeness, tilt_of

# Larger frames are shrunk for tracking.
_LONGEST_SIDE = 1280
# A search costs as much as tracking twenty frames. So it is made only this often, and a face that it finds is then
# tracked back through the frames since the last one.
_SEARCH_EVERY = 15
_SECONDS_BETWEEN_CHECKS = 0.5
# The likeness to the last face that the cascade saw. Under the first, the cascade is asked again. Under the second,
# the face is lost unless the cascade sees it.
_SAME, _SIMILAR = 0.75, 0.5
# Neighbouring frames that are less alike than this show different things.
_UNRELATED = 0.5
# A face can be tracked while it is partly covered. So many frames are dropped where it comes and where it goes.
_DOUBTFUL_FRAMES = 2
_SHORTEST_SECONDS = 0.2


@dataclass(frozen=True)
class Track:
    """What `follow_face` finds.

    Parameters
    ----------
    stretches : list of pairs
        The first and the last index of each part that shows one face without a cut.
    poses : (T, 2) complex array, or None
        The size and the centre of each frame's `Pose`; only those in a stretch mean anything. It is None if the frames
        show nothing but a face.
    """

    stretches: list[tuple[int, int]]
    poses: Array | None


def follow_face(clip: Clip, *, fps: float, several: Several, cropped: bool) -> Track:
    """Find the face in every frame.

    Parameters
    ----------
    clip : Clip
    fps : float
    several : "refuse" or "largest"
        What to do if a search finds more than one face.
    cropped : bool
        Whether the frames are known to show nothing but a face.
    """
    frames: Iterator[tuple[int, Array]] = enumerate(clip.grey().frames)
    start, first = next(((t, frame) for t, frame in frames if not _is_blank(frame)), (0, None))
    if first is None:
        return Track([], None)
    factor = -(-max(first.shape) // _LONGEST_SIDE)
    shrunk = ((t, _shrunk(frame, factor)) for t, frame in chain([(start, first)], frames))
    poses, changes = np.zeros((len(clip), 2), complex), np.zeros(len(clip), np.float32)
    cropped = cropped or is_all_face(first)
    parts = _parts_of_crops(shrunk, poses, changes) if cropped else _parts(shrunk, poses, changes, fps, several)

    stretches = []
    shortest = max(min(_SHORTEST_SECONDS * fps, len(clip) / 2), 2)
    for begin, end in parts:
        cuts = [begin + t for t in jump_cuts(poses[begin:end], changes[begin:end], fps)]
        stretches += [(a, b - 1) for a, b in pairwise([begin, *cuts, end]) if b - a >= shortest]
    poses *= factor
    poses[:, 1] += (1 + 1j) * (factor - 1) / 2
    return Track(stretches, None if cropped else poses)


class _Follower:
    """Follows one face until it is lost. `sure` counts the frames, after the first, up to the last that showed it."""

    def __init__(self, frame: Array, pose: Pose, fps: float) -> None:
        self._tracker, self._anchor = RigidTracker(frame, pose), Anchor(fps)
        self._correction, self._seen = STILL, self._tracker.patch
        self._check_every = max(round(_SECONDS_BETWEEN_CHECKS * fps), 3)
        self._steps = self._checked = self._checks = self._misses = self.sure = 0
        self.change = 0.0

    @property
    def pose(self) -> Pose:
        return self._tracker.pose.moved(self._correction)

    @property
    def was_a_face(self) -> bool:
        """The cascade may take a pattern on a wall for a face, but seldom again and again."""
        return self._misses <= 0.75 * self._checks or self._checks - self._misses >= 10

    def follow(self, frame: Array) -> bool:
        """Go on to the next `frame`, and say whether the face is still there."""
        tracker, before = self._tracker, self._tracker.patch
        if (
            not tracker.follow(frame)
            or likeness(before, tracker.patch) < _UNRELATED
            or not _is_inside(self.pose, frame)
        ):
            return False
        self._steps += 1
        self.change = change(before, tracker.patch)
        self._correction = self._correction.moved(self._anchor.drift())
        alike, waited = likeness(self._seen, tracker.patch), self._steps - self._checked
        is_due = waited >= (self._check_every if alike >= _SAME else 3) or alike < _SIMILAR
        if (is_due and self._check(frame)) or alike >= _SAME:
            self.sure = self._steps
        elif alike < _SIMILAR:
            return False
        return not self._anchor.is_far_off and (self._checks < 3 or self.was_a_face)

    def _check(self, frame: Array) -> bool:
        self._checked, self._checks = self._steps, self._checks + 1
        if (step := face_near(frame, self.pose)) is None:
            self._misses += 1
            return False
        # The followed points must stay on the face too.
        if abs(self._correction.size - 1) + abs(self._correction.centre) > 0.01:
            self._tracker.restart(frame, self.pose)
            self._correction = STILL
        self._seen = self._tracker.patch
        self._anchor.measure(step, tilt_of(self._seen))
        return True


def _parts(
    frames: Iterable[tuple[int, Array]], poses: Array, changes: Array, fps: float, several: Several
) -> Iterator[tuple[int, int]]:
    """The first index and the end of each part in which a face was followed. Fills in `poses` and `changes`."""
    follower: _Follower | None = None
    known: Pose | None = None
    passed: deque[Array] = deque(maxlen=_SEARCH_EVERY)
    begin = found = next_search = 0
    for t, frame in frames:
        if follower is not None and not follower.follow(frame):
            if follower.was_a_face:
                end = max(min(found + follower.sure + 1, t - _DOUBTFUL_FRAMES), begin + 1)
                known = Pose(*poses[end - 1])
                passed.clear()
                yield _past_doubt(begin), end
            follower = None
        if follower is not None:
            poses[t], changes[t] = follower.pose, follower.change
            # A face far smaller than the last may be a picture on the wall, so the search goes on beside it.
            if known is None or not _is_far_smaller(Pose(*poses[found]), known):
                continue
        if t >= next_search or t == len(poses) - 1:
            pose = _search(frame, known, several, thorough=next_search == 0)
            next_search = t + _SEARCH_EVERY
            if pose is not None and (follower is None or _is_far_smaller(follower.pose, pose)):
                follower, found, poses[t] = _Follower(frame, pose, fps), t, pose
                begin = t - _follow_back(_Follower(frame, pose, fps), passed, poses[: t + 1], changes[: t + 1])
                passed.clear()
                continue
        passed.append(frame)
    if follower is not None and follower.was_a_face:
        yield _past_doubt(begin), len(poses)


def _follow_back(follower: _Follower, earlier: deque[Array], poses: Array, changes: Array) -> int:
    """How many of the `earlier` frames show the face too. `poses` and `changes` end at the frame after those."""
    for back, frame in enumerate(reversed(earlier), 1):
        if not follower.follow(frame):
            break
        poses[-1 - back], changes[-back] = follower.pose, follower.change
    return follower.sure


def _past_doubt(begin: int) -> int:
    return begin + _DOUBTFUL_FRAMES if begin else 0


def _is_far_smaller(face: Pose, other: Pose) -> bool:
    return abs(face.size) < 0.6 * abs(other.size)


def _search(frame: Array, known: Pose | None, several: Several, *, thorough: bool) -> Pose | None:
    """The face at the place of the `known` one, or else the largest. A `thorough` search is that of "face-crop"."""
    if _is_blank(frame):
        return None
    if thorough and (box := only_face(frame, several)) is not None:
        pose = pose_of(box)
        if surely_face_near(frame, pose) is not None and _is_inside(pose, frame):
            return pose
    faces = [face for face in faces_anywhere(frame) if _is_inside(face, frame)]
    refuse_several(len(faces), several)
    return next(chain((face for face in faces if known and is_near(known, face) and is_near(face, known)), faces), None)


def _parts_of_crops(frames: Iterable[tuple[int, Array]], poses: Array, changes: Array) -> Iterator[tuple[int, int]]:
    """As `_parts`, for frames that show nothing but a face. Whatever is not blank is taken for one."""
    tracker: RigidTracker | None = None
    begin = 0
    for t, frame in frames:
        height, width = frame.shape
        home, is_blank = Pose(min(width, height), complex(width - 1, height - 1) / 2), _is_blank(frame)
        if tracker is not None:
            before, start = tracker.patch, tracker.pose
            if not is_blank and tracker.follow(frame) and likeness(before, tracker.patch) >= _UNRELATED:
                step = Pose(tracker.pose.size / start.size, (tracker.pose.centre - start.centre) / start.size)
                poses[t], changes[t] = Pose(*poses[t - 1]).moved(step), change(before, tracker.patch)
                # No cascade holds this tracker, so it could drift out of the picture.
                if abs(tracker.pose.size - home.size) + abs(tracker.pose.centre - home.centre) > 0.15 * abs(home.size):
                    tracker.restart(frame, home)
                continue
            yield begin, t
        tracker, begin, poses[t] = None if is_blank else RigidTracker(frame, home), t, home
    if tracker is not None:
        yield begin, len(poses)


def _is_inside(pose: Pose, frame: Array) -> bool:
    """Whether the brows, the eyes and the mouth are in the picture."""
    corners = (pose.size * z + pose.centre for z in (-0.3 - 0.35j, 0.3 - 0.35j, -0.2 + 0.25j, 0.2 + 0.25j))
    return all(0 <= z.real < frame.shape[1] and 0 <= z.imag < frame.shape[0] for z in corners)


def _is_blank(frame: Array) -> bool:
    import cv2

    # Means of blocks, so that a dark camera's noise doesn't count as a picture.
    step = max(min(frame.shape) // 64, 1)
    return int(np.ptp(cv2.resize(frame[::step, ::step], (16, 16), interpolation=cv2.INTER_AREA))) < 10


def _shrunk(frame: Array, factor: int) -> Array:
    import cv2

    if factor == 1:
        return frame
    height, width = frame.shape[0] // factor, frame.shape[1] // factor
    return cv2.resize(frame[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
