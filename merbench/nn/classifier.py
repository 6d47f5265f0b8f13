"""Turns a PyTorch module into a classifier plugin. PyTorch is imported only once there is something to train."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import Array, Context, pictures

if TYPE_CHECKING:
    from torch import Tensor, nn

    from merbench.nn.training import Hardware, Trainer


@dataclass(kw_only=True)
class NetworkClassifier:
    """Subclass it and write `build`. It is trained with Adam for exactly `epochs`, and never sees a test label.

    `precision` = "auto" trains in bfloat16 on a CPU that has it, if the class allows that. `weights` is a file of
    initial weights (a merbench model, .safetensors, .npz or a .pt state dict); tensors that match in name and shape are
    taken. The PCA picture shows epoch 0, the `pca_epochs` and the last.
    """

    consumes: ClassVar[str] = "stacks"
    staged: ClassVar[str | None] = "epochs"
    training_only: ClassVar[tuple[str, ...]] = ("weights",)
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2}
    # Convolutions on a CPU are much quicker so, but the network must then use reshape() in place of view().
    channels_last: ClassVar[bool] = False
    # Set it only after comparing gradients. In bfloat16, oneDNN gives some convolutions of very small inputs (3-D over
    # two steps, strided 2-D over one pixel) a weight gradient of uninitialised memory.
    bfloat16: ClassVar[bool] = False

    epochs: PositiveInt = 100
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.0
    class_weight: Literal["none", "balanced"] | None = "none"
    precision: Literal["auto", "float32"] = "auto"
    weights: Path | None = None
    pca_epochs: tuple[PositiveInt, ...] = ()

    network: nn.Module = field(init=False, repr=False, compare=False)
    _hardware: Hardware = field(init=False, repr=False, compare=False)

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A fresh network that maps a batch of rows, each of that shape, to one logit for each class."""
        raise NotImplementedError("write build(self, shape, classes), which returns the nn.Module")

    def loss(self, network: nn.Module, X: Tensor, y: Tensor) -> Tensor:
        """The loss of each row of a batch. Their mean will do only while all rows have the same weight."""
        from merbench.nn.training import cross_entropy

        return cross_entropy(network, X, y)

    def trainer(self, X: Array, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        """What `epochs` counts. Override it to train a part of the network first, with ``trainer_for(part, rows)``."""
        return trainer_for(self.network, X)

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        next(self.fit_staged(X, y, [self.epochs], sample_weight, context))
        return self

    def fit_staged(
        self,
        X: Array,
        y: Array,
        values: Sequence[int],
        sample_weight: Array | None = None,
        context: Context | None = None,
    ) -> Iterator[int]:
        """Train once, pausing after each of those epochs in the very state that `fit` would end in."""
        from merbench.nn.training import weights_of

        context = context or Context()
        seed = int(context.rng.integers(2**31))
        trainer = self._start(np.asarray(X), np.asarray(y), sample_weight, seed, context)
        self._shown = (np.asarray(X), np.asarray(y), {0: weights_of(self.network)}) if context.illustrated else None
        for value in values:
            while trainer.epochs_done < value:
                with self._hardware.session(seed + 1 + trainer.epochs_done):
                    loss = trainer.epoch()
                self._epoch = trainer.epochs_done
                # Two significant digits of the epoch keep a curve of thousands short.
                if self._epoch % 10 ** max(len(str(self._epoch)) - 2, 0) == 0:
                    context.log_metric("loss", loss, self._epoch)
                if self._shown and self._epoch in self.pca_epochs:
                    self._shown[2][self._epoch] = weights_of(self.network)
            yield value

    def predict(self, X: Array, context: Context | None = None) -> Array:
        if context and self._shown:
            self._illustrate(np.asarray(X), context)
        return self._classes[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Array) -> Array:
        """The softmax of the network's output."""
        from scipy.special import softmax

        return softmax(self.outputs(X), axis=1)

    def outputs(self, X: Array, network: nn.Module | None = None) -> Array:
        """The output of the trained network, or of a part of it."""
        from merbench.nn.training import outputs

        with self._hardware.session():
            return outputs(self.network if network is None else network, np.asarray(X), self._hardware, self.batch_size)

    def state(self) -> dict[str, Array]:
        from merbench.nn.training import weights_of

        weights = {f"network.{name}": array for name, array in weights_of(self.network).items()}
        return {"shape": np.array(self._shape), "classes": self._classes, **weights}

    def load_state(self, state: Mapping[str, Array]) -> None:
        from merbench.nn.training import Hardware, set_weights

        self._shape, self._classes, self._shown = tuple(state["shape"].tolist()), state["classes"], None
        self._hardware = Hardware(channels_last=self.channels_last)
        with self._hardware.session():
            self.network = self._hardware.place(self.build(self._shape, len(self._classes)))
        prefix = "network."
        set_weights(self.network, {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})

    def estimate_seconds(self, X: Array, y: Array, context: Context) -> float:
        """The time of `fit`, from a few batches."""
        rows = min(len(y), 3 * self.batch_size)
        trainer = self._start(X[:rows], y[:rows], None, 0, context)
        with self._hardware.session():
            trainer.epoch()
            began = time.perf_counter()
            trainer.epoch()
        return (time.perf_counter() - began) * len(y) / rows * self.epochs

    def _start(self, X: Array, y: Array, sample_weight: Array | None, seed: int, context: Context) -> Trainer:
        from merbench.nn import training

        self._classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self._shape = X.shape[1:]
        self._hardware = training.Hardware(context.device, "float32", self.channels_last)
        for label in self._classes[counts == 1]:
            context.note(f'the class "{pictures.class_name(context, label)}" has one training sample')
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        with self._hardware.session(seed):
            self.network = self._hardware.place(self.build(self._shape, len(self._classes)))
            if self.precision == "auto" and context.precision != "float32" and self.bfloat16:
                self._hardware = replace(self._hardware, precision=context.precision)
                context.note(f"trained in {context.precision}")
            if self.outputs(X[:1]).shape != (1, len(self._classes)):
                raise ValueError(f"the network must give {len(self._classes)} logits for each row, one for each class")
            if self.weights and (fresh := training.start_from(self.network, self.weights)):
                context.note(
                    f"{self.weights.name} has no fitting weights for {', '.join(fresh[:6])}{'…' * (len(fresh) > 6)}"
                )
            trainer_for = partial(
                training.Trainer,
                y=codes,
                weights=weights / counts[codes] if self.class_weight == "balanced" else weights,
                hardware=self._hardware,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                weight_decay=self.weight_decay,
                loss=self.loss,
            )
            return self.trainer(X, trainer_for, context)

    def _illustrate(self, test: Array, context: Context) -> None:
        from merbench.nn.training import feature_maps, set_weights, weights_of

        assert self._shown
        X, y, snapshots = self._shown
        views = {}
        # The present weights come last, so the network is left as it was.
        for epoch, weights in (snapshots | {self._epoch: weights_of(self.network)}).items():
            set_weights(self.network, weights)
            views[f"Epoch {epoch}"] = (self.outputs(X), self.outputs(test))
        names = [pictures.class_name(context, label) for label in y]
        context.log_figure("pca", pictures.pca_views(views, names, "PCA of the network's output"))
        with self._hardware.session():
            maps = feature_maps(self.network, X[0], self._hardware)
        if maps:
            shown = {name: list(planes[:16]) for name, planes in list(maps.items())[:16]}
            title = f"Feature maps of one {names[0]} training clip at epoch {self._epoch}"
            context.log_figure("feature-maps", pictures.image_grid(shown, title, signed=False))
