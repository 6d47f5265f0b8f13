"""The larger networks of the survey. Their layers are in `deep_layers`."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from merbench import Array, Context, InputError, NetworkClassifier
from merbench.nn.rows import Rows, take
from merbench.plugins.classifier.shallow import check_planes

if TYPE_CHECKING:
    from torch import Tensor, nn

    from merbench.nn.training import Trainer


@dataclass(kw_only=True)
class DSSN(NetworkClassifier):
    """AlexNet's first two stages on each of two inputs, which are resized to `size`, and one linear layer.

    The first half of the planes goes to one stream and the rest to the other, so (p, q, strain) gives flow and strain.

    The original starts from the first AlexNet's ImageNet weights, and this starts from random ones. torchvision
    has another AlexNet, with 64 and 192 channels in place of 96 and 256, whose weights don't fit.

    Parameters
    ----------
    streams : 1 or 2
        The number of streams. With one, it is SSSN.
    fusion : "product" or "concat"
        How the two streams' features are joined: multiplied, or put end to end.
    size : int
        The height and width in pixels that the planes are resized to.
    compat : bool
        As in the authors' code, take ImageNet's mean colour off the input, and normalise the responses after both
        stages with AlexNet's constants. Otherwise only the first stage's are normalised, with PyTorch's constants.
    """

    channels_last: ClassVar[bool] = True
    bfloat16: ClassVar[bool] = True
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "size": 67}
    earlier_defaults: ClassVar[dict[str, Any]] = {"compat": False}

    streams: Literal[1, 2] = 2
    fusion: Literal["product", "concat"] = "product"
    size: Annotated[int, Field(ge=35)] = 227
    compat: bool = True

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import deep_layers

        check_planes(shape, 2)
        if not self.streams <= shape[0] <= 3 * self.streams:
            raise InputError(f"each of its {self.streams} streams takes one to three planes, and there are {shape[0]}")
        return deep_layers.dssn(self.streams, self.size, classes, self.fusion, self.compat)

    def trainer(self, X: Array, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        """Give the usual trainer, with a note if the start is not the original's.

        Parameters
        ----------
        X, trainer_for, context
            As in `merbench.NetworkClassifier.trainer`.
        """
        if not self.weights and self._pretrained is None:
            context.note("started from random weights, where the original starts from ImageNet's")
        return super().trainer(X, trainer_for, context)


@dataclass(kw_only=True)
class DTSCNN(NetworkClassifier):
    """Two 3-D networks, on a flow sequence and on every other step of it. A linear SVM then replaces each one's head.

    The original takes features = { use = "flow-sequence", steps = 128, height = 112, width = 96 }.
    """

    check_shape: ClassVar[tuple[int, ...]] = (3, 32, 32, 32)
    multilabel: ClassVar[bool] = True

    batch_size: PositiveInt = 16

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import deep_layers

        if len(shape) != 4 or min(shape[1:]) < 32:
            raise InputError(
                f"it takes 32 steps or more of 32×32 or more, and the features have the shape {shape}. "
                'Use features = "flow-sequence".'
            )
        return deep_layers.TwoRates(shape, classes)

    def loss(self, network: nn.Module, X: Tensor, y: Tensor) -> Tensor:
        return self.criterion(network.slow(X), y) + self.criterion(network.fast(X), y)

    def fit_staged(
        self,
        X: Rows,
        y: Array,
        values: Sequence[int],
        sample_weight: Array | None = None,
        context: Context | None = None,
    ) -> Iterator[int]:
        for value in super().fit_staged(X, y, values, sample_weight, context):
            problems = list(np.transpose(y)) if self._several else [y]
            heads = [[self._head(features, own, sample_weight) for own in problems] for features in self._features(X)]
            self._heads = np.array([[head[-1] for head in own] if self._several else own[0] for own in heads])
            yield value

    def predict_scores(self, X: Rows) -> Array:
        """The mean of the two SVMs' decision values or, for several labels, its sigmoid."""
        from scipy.special import expit

        pairs = zip(self._features(X), self._heads, strict=True)
        decisions = np.mean([features @ head[:, :-1].T + head[:, -1] for features, head in pairs], axis=0)
        return expit(decisions) if self._several else decisions

    def embed(self, X: Rows) -> Array:
        """The features of the slow stream, and then those of the fast one.

        Parameters
        ----------
        X : (N, planes, steps, H, W) array
        """
        return np.hstack(self._features(X))

    def state(self) -> dict[str, Array]:
        return super().state() | {"heads": self._heads}

    def load_state(self, state: Mapping[str, Array]) -> None:
        super().load_state(state)
        self._heads = state["heads"]

    def _head(self, features: Array, y: Array, sample_weight: Array | None) -> Array:
        """A linear SVM's weights and bias, in a row for each class. A label that never varies gets its sign."""
        from sklearn.svm import LinearSVC

        head = np.zeros((len(np.unique(y)), features.shape[1] + 1))
        if len(head) == 1:
            head[0, -1] = 2 * y[0] - 1 if self._several else 0
            return head
        svm = LinearSVC(class_weight="balanced" if self.class_weight == "balanced" else None, dual=False)
        svm.fit(features, y, sample_weight)
        head[-len(svm.coef_) :] = np.column_stack([svm.coef_, svm.intercept_])
        return head

    def _features(self, X: Rows) -> list[Array]:
        return [self.outputs(X, stream.body) for stream in (self.network.slow, self.network.fast)]


@dataclass(kw_only=True)
class CNNLSTM(NetworkClassifier):
    """A network for single frames is trained first and then frozen. An LSTM then reads its features over time.

    The first phase sees five states of each clip: onset, apex, offset and the two between. It takes features =
    "frames", which put the apex in the middle.

    Parameters
    ----------
    epochs : int
        The number of passes over the training rows in the second phase, which trains the LSTM.
    frame_epochs : int
        The number of passes in the first phase, which trains the network for single frames.
    """

    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2, "frame_epochs": 1}
    bfloat16: ClassVar[bool] = True
    check_shape: ClassVar[tuple[int, ...]] = (5, 16, 16)
    multilabel: ClassVar[bool] = True

    batch_size: PositiveInt = 16
    frame_epochs: PositiveInt = 50

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from merbench.plugins.classifier import deep_layers

        if len(shape) != 3 or shape[0] < 5 or min(shape[1:]) < 8:
            raise InputError(
                f"it takes 5 frames or more of 8×8 or more, and the features have the shape {shape}. Use features = "
                '"frames".'
            )
        return deep_layers.cnn_lstm(shape, classes)

    def trainer(self, X: Array, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        from merbench.plugins.classifier.deep_layers import state_loss

        states = np.linspace(0, X.shape[1] - 1, 5).round().astype(int)
        first = trainer_for(self.network.frames, X[:, states], loss=state_loss)
        for epoch in range(1, self.frame_epochs + 1):
            context.log_metric(f"{self._curve_prefix}frame_loss", first.epoch(), epoch)
        return trainer_for(self.network.sequence, self.outputs(X, self.network.frames))

    def estimate_seconds(self, X: Rows, y: Array, context: Context) -> float:
        rows, brief = min(len(y), self.batch_size), replace(self, frame_epochs=1)
        second_phase = NetworkClassifier.estimate_seconds(brief, X, y, context)
        began = time.perf_counter()
        brief._start(take(X, slice(rows)), brief._labels(X, y, None, context).of(slice(rows)), 0, context)
        return second_phase + (time.perf_counter() - began) * len(y) / rows * self.frame_epochs
