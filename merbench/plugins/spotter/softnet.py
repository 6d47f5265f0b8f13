"""The spotting networks SOFTNet (Liong et al. 2021) and MEAN (2023). Their layers are in `softnet_layers`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from merbench import Array, Clip, Context, InputError, Interval
from merbench.plugins.spotter.common import kinds_of
from merbench.plugins.spotter.face_flow import ESTIMATORS, FlowSpotter, square_face
from merbench.plugins.spotter.motion_images import ZERO, motion_images
from merbench.plugins.spotter.peaks import Share, score_peaks
from merbench.plugins.spotter.training_frames import TrainingFrames, training_frames

if TYPE_CHECKING:
    from torch import Tensor, nn

Video = Mapping[str, Array]


@dataclass(kw_only=True)
class _NetworkSpotter(FlowSpotter):
    """A network for each kind of expression scores each frame, and the peaks of those scores give the intervals."""

    decision_parameters: ClassVar[tuple[str, ...]] = ("p", "floor")
    usual_seconds: ClassVar[dict[str, float]] = {"micro": 0.2, "macro": 0.6}
    recognises: ClassVar[bool] = False
    _signed: ClassVar[bool]

    epochs: PositiveInt = 10
    batch_size: PositiveInt = 12
    learning_rate: PositiveFloat = 5e-4
    max_negatives: PositiveInt = 150_000
    p: Share = 0.55
    floor: float | None = None

    _networks: dict[str, nn.Module] = field(default_factory=dict, init=False, repr=False, compare=False)
    _classes: tuple[str, ...] = field(default=(), init=False, repr=False, compare=False)

    def prepare_video(self, clip: Clip) -> dict[str, Array]:
        """Give the `motion_images` of the `clip` and their k, for each kind."""
        face = square_face(clip, self.size)
        prepared: dict[str, Array] = {}
        for kind, k in self.distances(clip).items():
            prepared |= {kind: motion_images(face, k, ESTIMATORS[self.flow]), f"{kind}_k": np.array(k)}
        return prepared

    def fit(
        self, videos: Sequence[Video], intervals: Sequence[Sequence[Interval]], context: Context | None = None
    ) -> None:
        """Train a new network for each kind.

        Parameters
        ----------
        videos : sequence of dicts
            What `prepare_video` gave for each.
        intervals : sequence of lists of Interval
            The expressions of each video, as frame indices.
        context : Context, optional
        """
        from merbench.nn.hardware import Hardware

        context = context or Context()
        kinds = kinds_of(self.expressions)
        self._networks, self._classes = {}, context.classes if self.recognises else ()
        for kind in kinds:
            frames = training_frames(videos, intervals, kind, self._capped_negatives, context.rng)
            if not frames.positive.any():
                context.note(f"a fold has no {kind}-expression to learn from, so it spots none")
                continue
            with Hardware(context.device).session(int(context.rng.integers(2**31))):
                self._networks[kind] = network = self._build().to(context.device)
                self._train(network, frames, kind, context)
        if not self._networks:
            raise InputError(
                f"the training videos have no {'- or '.join(kinds)}-expression to learn from. Check `expressions`, "
                'here and in the dataset, or use a spotter that learns nothing, such as "region-flow".'
            )

    def score_video(self, video: Video, context: Context | None = None) -> dict[str, Array]:
        """Give each kind's outputs, as (frames − k, 1 + classes): the spotting score, and the logit of each class.

        Parameters
        ----------
        video : dict of arrays
            What `prepare_video` gave.
        context : Context, optional
        """
        from merbench.nn.hardware import Hardware
        from merbench.plugins.spotter.softnet_layers import answers

        if not self._networks:
            raise InputError("it has not been trained. Call fit() first.")
        device, scores = (context or Context()).device, {}
        with Hardware(device).session():
            for kind, network in self._networks.items():
                if len(images := video[kind]):
                    scores[kind] = answers(network.to(device), images, device, signed=self._signed)
                scores[f"{kind}_k"] = video[f"{kind}_k"]
        return scores

    def intervals(self, scores: Video) -> list[Interval]:
        """Give the expressions of one video, from the `scores` that `score_video` gave."""
        found = []
        for kind in (kind for kind in kinds_of(self.expressions) if kind in scores):
            k = int(scores[f"{kind}_k"])
            for peak in score_peaks(scores[kind][:, 0], k, self.p, self.floor):
                first = int(peak.onset)
                named = _named(peak, scores[kind][first : first + k, 1:], self._classes) if self._classes else peak
                found.append(named.replace(kind=kind, apex=first + k))
        return sorted(found)

    def state(self) -> dict[str, Array]:
        """Give the trained networks, as plain arrays."""
        from merbench.nn.weights import weights_of

        state = {"classes": np.array(self._classes, str)}
        for kind, network in self._networks.items():
            state |= {f"{kind}.{name}": array for name, array in weights_of(network).items()}
        return state

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Become the trained spotter whose `state` this is."""
        from merbench.nn.hardware import Hardware
        from merbench.nn.weights import set_weights

        self._networks, self._classes = {}, tuple(state["classes"].tolist())
        for kind in kinds_of(self.expressions):
            if weights := {key.removeprefix(f"{kind}."): state[key] for key in state if key.startswith(f"{kind}.")}:
                with Hardware().session():
                    self._networks[kind] = self._build()
                set_weights(self._networks[kind], weights)

    def _capped_negatives(self, positive: int, negative: int) -> int:
        return min(self._negatives(positive, negative), self.max_negatives)

    def _negatives(self, positive: int, negative: int) -> int:
        raise NotImplementedError

    def _build(self) -> nn.Module:
        raise NotImplementedError

    def _train(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        raise NotImplementedError

    def _descend(
        self, loss_of: Callable[[Array], Tensor], rows: int, optimiser: Any, epochs: int, curve: str, context: Context
    ) -> None:
        from merbench.plugins.spotter.softnet_layers import epoch_losses

        for epoch, loss in enumerate(epoch_losses(loss_of, rows, optimiser, epochs, self.batch_size), 1):
            context.log_metric(curve, loss, epoch)


def _named(interval: Interval, logits: Array, classes: Sequence[str]) -> Interval:
    """Each row votes. The mean probability counts as one more vote, which is split, and so only settles a tie."""
    from scipy.special import softmax

    votes = np.bincount(logits.argmax(axis=1), minlength=len(classes)) + softmax(logits, axis=1).mean(axis=0)
    return interval.replace(label=classes[votes.argmax()], scores=dict(zip(classes, votes / votes.sum(), strict=True)))


def augmented(image: Array, variant: int, rng: np.random.Generator) -> Array:
    """Give one of SOFTNet's copies of a picture.

    Parameters
    ----------
    image : (42, 42, 3) uint8 array
        One of `motion_images`.
    variant : int
        0 is the picture itself, 1 its mirror image, 2 is blurred, and 3 is noisy.
    rng : numpy.random.Generator
    """
    import cv2

    if variant < 2:
        return image[:, ::-1] if variant else image
    # SOFTNet drops the signs of p and q. Were that done after the blur, opposite motions would cancel.
    sizes: Array = image.astype(np.float32) - ZERO
    sizes[..., :2] = np.abs(sizes[..., :2])
    if variant == 2:
        sizes = cv2.GaussianBlur(sizes, (7, 7), 0)
    else:
        sizes = sizes + 0.1 * 127 * rng.standard_normal(sizes.shape, np.float32)
    return np.rint(sizes + ZERO).clip(0, 255).astype(np.uint8)


@dataclass(kw_only=True)
class SOFTNet(_NetworkSpotter):
    """A shallow network scores the motion of the brows and the mouth. Each peak of its scores gives k frames each side.

    Without 68 landmarks, it takes the frame for a cropped face. The threshold `p` is relative to each video, so a video
    without any event gets an interval too, unless `floor` is set. The cache holds 5.3 kB a frame for each kind.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        With "all", each kind has a network and a k of its own. An annotated interval of no kind counts as each.
    k : int, or [micro, macro] with "all", optional
        Half the length of an expression, in frames. The flow goes from each frame i to the frame i + k.
    seconds : float, or [micro, macro] with "all", optional
        k as a time. By default it is 0.2 for micro and 0.6 for macro, which is 6 and 18 frames at 30 fps.
    size : int
        The side of the square to which the face is resized, in pixels. Half the side takes about a third of the time.
    flow : "quick-tvl1", "tvl1", "farneback" or "rlof"
        The original uses "tvl1". The default has fewer scales and rounds, and takes a third of the time.
    epochs, batch_size : int
    learning_rate : float
    max_negatives : int
        The most frames without an expression that are trained on. It limits the memory, at 5.3 kB each.
    p : float
        The threshold, from the mean of a video's smoothed scores (0) to their maximum (1).
    floor : float, optional
        The lowest smoothed score that can be a peak. The network is taught 1 for an expression, and otherwise 0.
    optimiser : "sgd" or "adam"
        The original's "sgd" needs the many steps of a whole database. On a few minutes of video, use "adam".
    negatives : float
        The share of the frames without an expression that is trained on.
    augment : bool
        Add a mirrored, a blurred and a noisy copy of each frame of a micro-expression.
    """

    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 1, "size": 32}
    _signed: ClassVar[bool] = False

    optimiser: Literal["sgd", "adam"] = "sgd"
    negatives: Annotated[float, Field(gt=0, le=1)] = 0.5
    augment: bool = True

    def _negatives(self, positive: int, negative: int) -> int:
        return round(self.negatives * negative)

    def _build(self) -> nn.Module:
        from merbench.plugins.spotter.softnet_layers import softnet

        return softnet()

    def _train(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import planes_of

        # The copies are made batch by batch, which spares their memory.
        copied = np.flatnonzero(frames.positive & (self.augment and kind == "micro"))
        rows = np.concatenate([np.arange(len(frames.images)), copied, copied, copied])
        variants = np.repeat([0, 1, 2, 3], [len(frames.images), *[len(copied)] * 3])
        y = torch.tensor(frames.positive[rows], dtype=torch.float32, device=context.device)

        def loss_of(batch: Array) -> Tensor:
            images = np.array([augmented(frames.images[rows[i]], variants[i], context.rng) for i in batch])
            scores = network(planes_of(images, context.device, signed=False))[:, 0]
            return torch.nn.functional.mse_loss(scores, y[batch])

        make = torch.optim.SGD if self.optimiser == "sgd" else torch.optim.Adam
        optimiser = make(network.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(rows), optimiser, self.epochs, f"{kind}_loss", context)


@dataclass(kw_only=True)
class MEAN(_NetworkSpotter):
    """Spots as softnet does, from the same cached pictures. A second head on its frozen streams names each interval.

    That head is trained only where the protocol has classes. An interval gets the class that is commonest in the k
    frames before its peak, and its `scores` are the shares of those votes.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        With "all", each kind has a network and a k of its own. An annotated interval of no kind counts as each.
    k : int, or [micro, macro] with "all", optional
        Half the length of an expression, in frames. The flow goes from each frame i to the frame i + k.
    seconds : float, or [micro, macro] with "all", optional
        k as a time. By default it is 0.2 for micro and 0.6 for macro, which is 6 and 18 frames at 30 fps.
    size : int
        The side of the square to which the face is resized, in pixels. Half the side takes about a third of the time.
    flow : "quick-tvl1", "tvl1", "farneback" or "rlof"
        The original uses "tvl1". The default has fewer scales and rounds, and takes a third of the time.
    epochs : int
        Those of the spotting.
    batch_size : int
    learning_rate : float
        That of Adam, for both heads. The default needs the many steps of a whole database. On a few minutes of video,
        use 0.005.
    max_negatives : int
        The most frames without an expression that are trained on. It limits the memory, at 5.3 kB each.
    p : float
        The threshold, from the mean of a video's smoothed scores (0) to their maximum (1).
    floor : float, optional
        The lowest smoothed score that can be a peak. The network is taught 1 for an expression, and otherwise 0.
    ratio : float
        So many frames without an expression are trained on, for each frame with one.
    recognition_epochs : int
    """

    recognises: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 1, "recognition_epochs": 2, "size": 32}
    _signed: ClassVar[bool] = True

    batch_size: PositiveInt = 32
    ratio: PositiveFloat = 5.0
    recognition_epochs: PositiveInt = 100

    def _negatives(self, positive: int, negative: int) -> int:
        return round(self.ratio * positive)

    def _build(self) -> nn.Module:
        from merbench.plugins.spotter.softnet_layers import Mean

        return Mean(len(self._classes))

    def _train(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import planes_of

        if self._classes and not frames.examples:
            raise InputError(f"no {kind}-expression of the training videos has a class, so it can't learn to name one")
        y = torch.tensor(frames.positive, dtype=torch.float32, device=context.device)

        def loss_of(batch: Array) -> Tensor:
            return network.spotting_loss(planes_of(frames.images[batch], context.device, signed=True), y[batch])

        optimiser = torch.optim.Adam(network.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(y), optimiser, self.epochs, f"{kind}_loss", context)
        if self._classes:
            self._train_recognition(network, frames, kind, context)

    def _train_recognition(self, network: Any, frames: TrainingFrames, kind: str, context: Context) -> None:
        import torch

        from merbench.plugins.spotter.softnet_layers import answers

        rows, names = zip(*frames.examples, strict=True)
        shared = answers(network.streams, frames.images[list(rows)], context.device, signed=True)
        x = torch.tensor(shared, device=context.device)
        y = torch.tensor([self._classes.index(name) for name in names], device=context.device)
        head = network.heads[1]

        def loss_of(batch: Array) -> Tensor:
            return torch.nn.functional.cross_entropy(head(x[batch]), y[batch]) + head.penalty()

        optimiser = torch.optim.Adam(head.parameters(), self.learning_rate, fused=True)
        self._descend(loss_of, len(y), optimiser, self.recognition_epochs, f"{kind}_recognition_loss", context)
