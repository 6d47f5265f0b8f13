"""Turns a PyTorch module into a classifier plugin. PyTorch is imported only once there is something to train."""

from __future__ import annotations

import copy
import inspect
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from merbench import Array, Context, InputError, pictures
from merbench.nn.rows import Rows, Shape, count, each, shape_from_state, shape_of, shape_to_state, take

if TYPE_CHECKING:
    from torch import Tensor, nn

    from merbench.nn.training import Hardware, Trainer


@dataclass(kw_only=True)
class NetworkClassifier:
    """Subclass it and write `build`. It is trained with Adam for exactly `epochs`, and never sees a test label.

    A subclass that declares ``consumes = "inputs"`` takes several inputs. Each `X` is then a dict by input name, and so
    is the `shape` that `build` gets. The network always gets float32 tensors.

    Parameters
    ----------
    epochs : int
        The number of passes over the training rows.
    batch_size : int
    learning_rate, weight_decay : float
        Those of Adam.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally in the loss.
    precision : "auto" or "float32"
        "auto" trains in bfloat16 on a CPU that has it, if the class allows that.
    weights : Path, optional
        A file of initial weights: a merbench model, .safetensors, .npz or a .pt state dict. Tensors that match in name
        and shape are taken.
    pca_epochs : list of int
        The PCA picture shows epoch 0, these epochs and the last.
    pretrain_epochs : int, optional
        The number of passes over the datasets with role = "pretrain". By default it is `epochs`.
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
    pretrain_epochs: PositiveInt | None = None

    network: nn.Module = field(init=False, repr=False, compare=False)
    _hardware: Hardware = field(init=False, repr=False, compare=False)
    _pretrained: Mapping[str, Array] | None = field(default=None, init=False, repr=False, compare=False)
    _curve_prefix: str = field(default="", init=False, repr=False, compare=False)

    def build(self, shape: Any, classes: int) -> nn.Module:
        """A fresh network that maps a batch of rows to one logit for each class.

        Parameters
        ----------
        shape : tuple of int, or dict of them
            The shape of one row.
        classes : int
            The number of classes.
        """
        raise NotImplementedError("write build(self, shape, classes), which returns the nn.Module")

    def loss(self, network: nn.Module, X: Any, y: Tensor) -> Tensor:
        """The loss of each row of a batch. Their mean will do only while all rows have the same weight.

        Parameters
        ----------
        network : nn.Module
        X : tensor or dict of tensors
        y : tensor
            The position of each row's class among the logits.
        """
        from merbench.nn.training import cross_entropy

        return cross_entropy(network, X, y)

    def trainer(self, X: Any, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        """What `epochs` counts. Override it to train a part of the network first.

        Parameters
        ----------
        X : array or dict of arrays
            The training rows.
        trainer_for : callable
            ``trainer_for(part, rows)`` gives a trainer for a part of the network. It also takes another ``loss``.
        context : Context
        """
        return trainer_for(self.network, X)

    def fit(self, X: Rows, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
        y : (N,) array
        sample_weight : (N,) array, optional
        context : Context, optional
        """
        next(self.fit_staged(X, y, [self.epochs], sample_weight, context))
        return self

    def fit_staged(
        self,
        X: Rows,
        y: Array,
        values: Sequence[int],
        sample_weight: Array | None = None,
        context: Context | None = None,
    ) -> Iterator[int]:
        """Train once, pausing after some epochs in the very state that `fit` would end in.

        Parameters
        ----------
        X, y, sample_weight, context
            As in `fit`.
        values : sequence of int
            The epochs to pause after, in rising order.
        """
        from merbench.nn.weights import weights_of

        X, y, context = each(np.asarray, X), np.asarray(y), context or Context()
        seed = int(context.rng.integers(2**31))
        trainer = self._start(X, y, sample_weight, seed, context)
        self._shown = (X, y, {0: weights_of(self.network)}) if context.illustrated else None
        for value in values:
            while trainer.epochs_done < value:
                with self._hardware.session(seed + 1 + trainer.epochs_done):
                    loss = trainer.epoch()
                self._epoch = trainer.epochs_done
                # Two significant digits of the epoch keep a curve of thousands short.
                if self._epoch % 10 ** max(len(str(self._epoch)) - 2, 0) == 0:
                    context.log_metric(f"{self._curve_prefix}loss", loss, self._epoch)
                if self._shown and self._epoch in self.pca_epochs:
                    self._shown[2][self._epoch] = weights_of(self.network)
            yield value

    def pretrain(self, X: Rows, y: Array, context: Context | None = None) -> dict[str, Array]:
        """Train a fresh network on other data, for `pretrain_epochs`. This instance stays as it is.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
        y : (N,) array
            Their classes need not be those of the later training.
        context : Context, optional

        Returns
        -------
        dict of arrays
            For `start_from`. The layers that give class logits are left out.
        """
        from merbench.nn.weights import weights_of, weights_to_state

        other = copy.copy(self)
        other.epochs, other._pretrained, other._curve_prefix = self.pretrain_epochs or self.epochs, None, "pretrain_"
        # A subclass may prepare the rows in a fit() of its own, and that need not take a context.
        options: dict[str, Any] = {"context": context} if "context" in inspect.signature(other.fit).parameters else {}
        other.fit(X, y, **options)
        weights, of_classes = weights_of(other.network), other._tensors_of_classes()
        kept = {name: array for name, array in weights.items() if name not in of_classes}
        return shape_to_state(other._shape) | weights_to_state(kept)

    def start_from(self, state: Mapping[str, Array]) -> None:
        """Make each later `fit` start from a pretrained network, in place of `weights`. Class logits start fresh.

        Parameters
        ----------
        state : dict of arrays
            What `pretrain` returned.
        """
        self._pretrained = state

    def predict(self, X: Rows, context: Context | None = None) -> Array:
        """The class with the highest score, for each row.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
        context : Context, optional
            It gets the pictures, if the training's context was `illustrated`.
        """
        if context and self._shown:
            self._illustrate(X, context)
        return self._classes[self.predict_scores(X).argmax(axis=1)]

    def predict_scores(self, X: Rows) -> Array:
        """The softmax of the network's output.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
        """
        from scipy.special import softmax

        return softmax(self.outputs(X), axis=1)

    def outputs(self, X: Rows, network: nn.Module | None = None) -> Array:
        """The output of the trained network, or of a part of it.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
        network : nn.Module, optional
            The part. By default, the whole network.
        """
        from merbench.nn.training import outputs

        network, X = (self.network, self._as_trained(X)) if network is None else (network, each(np.asarray, X))
        with self._hardware.session():
            return outputs(network, X, self._hardware, self.batch_size)

    def embed(self, X: Rows) -> Array:
        """What goes into the last ``nn.Linear`` that the network calls, or its output if it calls none.

        Parameters
        ----------
        X : (N, ...) array, or dict of them

        Returns
        -------
        (N, d) array
        """
        from merbench.nn.probes import embeddings

        with self._hardware.session():
            return embeddings(self.network, self._as_trained(X), self._hardware, self.batch_size)

    def state(self) -> dict[str, Array]:
        """The trained network, as plain arrays."""
        from merbench.nn.weights import weights_of, weights_to_state

        return shape_to_state(self._shape) | {"classes": self._classes} | weights_to_state(weights_of(self.network))

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Become the trained classifier that was saved, on the CPU.

        Parameters
        ----------
        state : dict of arrays
            What `state` returned.
        """
        from merbench.nn.training import Hardware
        from merbench.nn.weights import set_weights, weights_from_state

        self._shape, self._classes, self._shown = shape_from_state(state), state["classes"], None
        self._hardware = Hardware(channels_last=self.channels_last)
        with self._hardware.session():
            network = self.build(copy.copy(self._shape), len(self._classes))
        set_weights(network, weights_from_state(state))
        self.network = self._hardware.place(network)

    def estimate_seconds(self, X: Rows, y: Array, context: Context) -> float:
        """The time of `fit`, from a few batches.

        Parameters
        ----------
        X, y, context
            As in `fit`.
        """
        rows = min(len(y), 3 * self.batch_size)
        trainer = self._start(take(X, slice(rows)), y[:rows], None, 0, context)
        with self._hardware.session():
            trainer.epoch()
            began = time.perf_counter()
            trainer.epoch()
        return (time.perf_counter() - began) * len(y) / rows * self.epochs

    def _start(self, X: Rows, y: Array, sample_weight: Array | None, seed: int, context: Context) -> Trainer:
        from merbench.nn import training

        if count(X) != len(y):
            raise ValueError(f"there are {count(X)} rows, and {len(y)} labels")
        self._classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self._shape, self._first_row = shape_of(X), each(np.copy, take(X, slice(1)))
        self._hardware = training.Hardware(context.device, "float32", self.channels_last)
        for label in self._classes[counts == 1]:
            context.note(f'the class "{pictures.class_name(context, label)}" has one training sample')
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        with self._hardware.session(seed):
            self.network = self._hardware.place(self.build(copy.copy(self._shape), len(self._classes)))
            if self.precision == "auto" and context.precision != "float32" and self.bfloat16:
                self._hardware = replace(self._hardware, precision=context.precision)
                context.note(f"trained in {context.precision}")
            # Lazy layers draw their weights in the first call, which `outputs` would make under the seed 0.
            training.outputs(self.network, self._first_row, self._hardware)
            if self.outputs(self._first_row).shape != (1, len(self._classes)):
                raise ValueError(f"the network must give {len(self._classes)} logits for each row, one for each class")
            self._set_initial_weights(context)
            self._hardware.place(self.network)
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

    def _set_initial_weights(self, context: Context) -> None:
        from merbench.nn.weights import load_weights, set_fitting_weights, weights_from_state

        if self._pretrained is not None:
            given = weights_from_state(self._pretrained)
            copied = set(set_fitting_weights(self.network, given))
            if not given:
                context.note("pretraining has no effect, since the network has only the layer of class logits")
            elif fresh := [name for name in given if name not in copied]:
                context.note(
                    f"pretraining, on rows of the shape {shape_from_state(self._pretrained)}, gave no fitting weights "
                    f"for {_first_few(fresh)}"
                )
        elif self.weights and (fresh := load_weights(self.network, self.weights)):
            context.note(f"{self.weights.name} has no fitting weights for {_first_few(fresh)}")

    def _tensors_of_classes(self) -> set[str]:
        """The names of the tensors whose shape follows the number of classes. A network may have several heads."""
        from merbench.nn.probes import last_layer
        from merbench.nn.training import outputs

        with self._hardware.session():
            wider = self._hardware.place(self.build(copy.copy(self._shape), len(self._classes) + 1))
            outputs(wider, self._first_row, self._hardware)  # Lazy layers have no shape before their first call.
            shapes = {name: tensor.shape for name, tensor in wider.state_dict().items()}
            changed = {name for name, tensor in self.network.state_dict().items() if tensor.shape != shapes.get(name)}
            # Nothing changes if build() has a fixed number of classes.
            return changed or last_layer(self.network, self._first_row, self._hardware)

    def _as_trained(self, X: Rows) -> Rows:
        """Named inputs are put in the order of the training, since a network may join them in that order."""
        shape: Shape = self._shape
        if not isinstance(shape, dict):
            return each(np.asarray, X)
        if not isinstance(X, Mapping) or X.keys() != shape.keys():
            given = list(X) if isinstance(X, Mapping) else "one array"
            raise InputError(f"the network was trained on the inputs {list(shape)}, and it is given {given}")
        return {name: np.asarray(X[name]) for name in shape}

    def _illustrate(self, test: Rows, context: Context) -> None:
        from merbench.nn.probes import feature_maps
        from merbench.nn.weights import set_weights, weights_of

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
            maps = feature_maps(self.network, X, self._hardware)
        if maps:
            shown = {name: list(planes[:16]) for name, planes in list(maps.items())[:16]}
            title = f"Feature maps of one {names[0]} training clip at epoch {self._epoch}"
            context.log_figure("feature-maps", pictures.image_grid(shown, title, signed=False))


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + ("…" if len(names) > 6 else "")
