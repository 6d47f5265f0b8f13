"""What the spotting networks share: from pictures of motion, through training, to intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array, Clip, Context, InputError, Interval
from merbench.plugins.spotter.common import kinds_of
from merbench.plugins.spotter.face_flow import ESTIMATORS, FlowSpotter, square_face
from merbench.plugins.spotter.motion_images import motion_images
from merbench.plugins.spotter.peaks import Share, score_peaks
from merbench.plugins.spotter.training_frames import TrainingFrames, training_frames

if TYPE_CHECKING:
    from torch import Tensor, nn

Video = Mapping[str, Array]


@dataclass(kw_only=True)
class NetworkSpotter(FlowSpotter):
    """A network for each kind of expression scores each frame, and the peaks of those scores give the intervals.

    Parameters
    ----------
    expressions : "micro", "macro" or "all"
        The kinds of expression to find. With "all", each kind has a network and a k of its own. An annotated interval
        of no kind counts as each.
    seconds : float, or [micro, macro] with "all", optional
        k as a time, in seconds. By default it is 0.2 for micro and 0.6 for macro, which is 6 and 18 frames at 30 fps.
    flow : "quick-tvl1", "tvl1", "farneback" or "rlof"
        The flow estimator. The original uses "tvl1". The default has fewer scales and rounds, and takes a third of the
        time.
    epochs : int
        The number of passes over the training frames, in which the network learns to spot.
    batch_size : int
        The number of frames in one training step.
    learning_rate : float
        The size of the optimiser's steps.
    max_negatives : int
        The most frames without an expression that are trained on. It limits the memory, at 5.3 kB each.
    p : float
        The threshold, from the mean of a video's smoothed scores (0) to their maximum (1).
    floor : float, optional
        The lowest smoothed score that can be a peak. The network is taught 1 for an expression, and otherwise 0.
    """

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
