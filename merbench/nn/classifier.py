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
from pydantic import PositiveInt

from merbench import Array, Context, InputError, pictures
from merbench.nn.recipe import Recipe
from merbench.nn.rows import Rows, Shape, count, each, shape_from_state, shape_of, shape_to_state, take
from merbench.nn.schedules import STRETCHED
from merbench.nn.subclasses import check_names
from merbench.nn.validation import EarlyStopping, held_out

if TYPE_CHECKING:
    from torch import Tensor, nn

    from merbench.nn.hardware import Hardware
    from merbench.nn.illustrations import Illustrator
    from merbench.nn.training import Labels, Trainer


@dataclass(kw_only=True)
class NetworkClassifier(Recipe):
    """The base class that turns a PyTorch network into a classifier. Subclass it, and write `build`.

    A subclass that declares ``consumes = "inputs"`` takes several inputs. Each `X` is then a dict by input name, and so
    is the `shape` that `build` gets. The network always gets float32 tensors. To change the training itself, override
    `loss`, `training_step`, `make_optimiser` or `make_schedule`.

    The network is trained as these parameters say, and never sees a test label.

    Parameters
    ----------
    epochs : int
        The number of passes over the training rows. With `validation`, the most that there may be.
    batch_size : int
        The number of rows in one training step.
    learning_rate : float
        The size of the optimiser's steps. With a schedule, it is the highest value.
    weight_decay : float
        How strongly the weights are pulled towards 0. "adam" and "sgd" add it to the gradient, and "adamw" shrinks the
        weights directly.
    optimiser : "adam", "adamw" or "sgd"
        The rule that updates the weights: Adam, AdamW, or stochastic gradient descent.
    momentum : float
        The momentum of the optimiser "sgd". The others don't use it.
    schedule : "constant", "cosine", "step" or "one-cycle"
        How the learning rate changes, from batch to batch. "cosine" falls to 0, "step" falls in steps, and "one-cycle"
        first rises and then falls.
    warmup_epochs : int
        Over so many epochs the rate first rises. If it is 0, "one-cycle" rises over 30% of the training.
    step_epochs : int
        With schedule = "step", the number of epochs from one fall of the learning rate to the next.
    step_factor : float
        With schedule = "step", the factor by which each fall multiplies the learning rate.
    class_weight : "none" or "balanced"
        With "balanced", every class counts equally in the loss, or each action unit's presence as much as its absence.
    label_smoothing : float
        This share of each label is spread evenly over all classes.
    focal : float
        The γ of the focal loss, in which easy rows count less. 0 gives the cross-entropy, and 2 is usual.
    mirror : bool
        In each epoch, show a random half of the clips as their mirror images.
    jitter : float
        Move each row's planes at random, by up to this share of their side.
    mixup : float
        The α of mixup, which blends pairs of rows and their losses. 0 is none, and 0.2 is usual.
    validation : table, optional
        Early stopping, such as { subjects = 3, patience = 4 }. So many training subjects are held out, and the epoch
        with the lowest loss on them is taken. With `patience`, the training stops after so many epochs without a lower
        one.
    precision : "auto" or "float32"
        The type of number in the training. "auto" uses bfloat16, which is quicker, on a CPU that has it and if the
        network's class allows it.
    weights : Path, optional
        A file of initial weights: a merbench model, .safetensors, .npz or a .pt state dict. Tensors that match in name
        and shape are taken.
    pca_epochs : list of int
        The epochs at which the PCA picture shows the network's features, besides epoch 0 and the last. It changes no
        prediction.
    pretrain_epochs : int, optional
        The number of passes over the datasets with role = "pretrain". By default it is `epochs`.

    Attributes
    ----------
    network : nn.Module
        The trained network, after `fit`.
    subject_count, domain_count : int
        How many codes `Batch.subjects` and `Batch.domains` can have. `build` may use them for a head of its own.

    Examples
    --------
    >>> import numpy as np
    >>> from torch import nn
    >>> class MyNet(NetworkClassifier):
    ...     def build(self, shape, classes):
    ...         return nn.Linear(shape[0], classes)
    >>> X, y = np.array([[-1.0], [-2.0], [1.0], [2.0]]), np.array([0, 0, 1, 1])
    >>> MyNet(epochs=50, learning_rate=0.1).fit(X, y).predict(X).tolist()
    [0, 0, 1, 1]
    """

    consumes: ClassVar[str] = "stacks"
    # One network learns all action units. A subclass with a loss of its own must say so again, or gets a copy for each:
    # PyTorch's cross-entropy would silently take a row of 0 and 1 for a soft class.
    multilabel: ClassVar[bool] = True
    training_only: ClassVar[tuple[str, ...]] = ("weights",)
    check_parameters: ClassVar[dict[str, Any]] = {"epochs": 2}
    # Convolutions on a CPU are much quicker so, but the network must then use reshape() in place of view().
    channels_last: ClassVar[bool] = False
    # Set it only after comparing gradients. In bfloat16, oneDNN gives some convolutions of very small inputs (3-D over
    # two steps, strided 2-D over one pixel) a weight gradient of uninitialised memory.
    bfloat16: ClassVar[bool] = False

    precision: Literal["auto", "float32"] = "auto"
    weights: Path | None = None
    pca_epochs: tuple[PositiveInt, ...] = ()
    pretrain_epochs: PositiveInt | None = None

    network: nn.Module = field(init=False, repr=False, compare=False)
    subject_count: int = field(default=0, init=False, repr=False, compare=False)
    domain_count: int = field(default=0, init=False, repr=False, compare=False)
    _hardware: Hardware = field(init=False, repr=False, compare=False)
    _illustrator: Illustrator | None = field(default=None, init=False, repr=False, compare=False)
    _pretrained: Mapping[str, Array] | None = field(default=None, init=False, repr=False, compare=False)
    _several: bool = field(default=False, init=False, repr=False, compare=False)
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

    def convert_weights(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """The tensors of the file in `weights`, under this network's names. Override it to take others' checkpoints.

        Parameters
        ----------
        weights : dict of tensors
            As the file has them.
        """
        return weights

    def trainer(self, X: Any, trainer_for: Callable[..., Trainer], context: Context) -> Trainer:
        """Give the trainer whose passes `epochs` counts. Override it to train a part of the network first.

        Parameters
        ----------
        X : array or dict of arrays
            The training rows.
        trainer_for : callable
            ``trainer_for(part, rows)`` gives a trainer for a part of the network. It also takes another ``loss``.
        context : Context
            The fold's context, for notes and curves.
        """
        return trainer_for(self.network, X)

    def fit(self, X: Rows, y: Array, sample_weight: Array | None = None, context: Context | None = None) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The training rows. With several inputs, an array for each input's name.
        y : (N,) or (N, labels) array
            A class for each row, or 0 and 1 for each of several labels.
        sample_weight : (N,) array, optional
            How much each row counts in the loss. By default they count equally.
        context : Context, optional
            Gives the seed, the device and the rows' subjects, and gets the loss curve.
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
        check_names(self)
        if self.schedule in STRETCHED and list(values) != [self.epochs]:
            raise ValueError(f'the schedule "{self.schedule}" depends on epochs, so one training serves one value')
        X, y, context = each(np.asarray, X), np.asarray(y), context or Context()
        seed, labels = int(context.rng.integers(2**31)), self._labels(X, y, sample_weight, context)
        self._check_augmentation(X, context)
        trained: Array | slice = slice(None)
        if self.validation_subjects:
            trained, validated = held_out(y, self.validation_subjects, context)
        trainer = self._start(take(X, trained), labels.of(trained), seed, context)
        stopping = self._stopping(take(X, validated), labels.of(validated)) if self.validation_subjects else None
        self._illustrator = self._new_illustrator(X, y) if context.illustrated else None
        for value in values:
            if stopping:
                stopping.resume()
            while trainer.epochs_done < value and not (stopping and stopping.is_over):
                self._train_one_epoch(trainer, stopping, seed, context)
            self._epoch = stopping.best_epoch if stopping else trainer.epochs_done
            if stopping:
                stopping.pause()
                context.note_choice("epoch", self._epoch)
            yield value

    def pretrain(self, X: Rows, y: Array, context: Context | None = None) -> dict[str, Array]:
        """Train a fresh network on other data, for `pretrain_epochs`. This instance stays as it is.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The rows to pretrain on.
        y : (N,) array
            Their labels. Their classes need not be those of the later training.
        context : Context, optional
            As in `fit`.

        Returns
        -------
        dict of arrays
            For `start_from`. The layers that give class logits are left out.
        """
        from merbench.nn.starting import tensors_of_classes
        from merbench.nn.weights import weights_of, weights_to_state

        other = copy.copy(self)
        other.epochs, other._pretrained, other._curve_prefix = self.pretrain_epochs or self.epochs, None, "pretrain_"
        other.validation = None
        # A subclass may prepare the rows in a fit() of its own, and that need not take a context.
        options: dict[str, Any] = {"context": context} if "context" in inspect.signature(other.fit).parameters else {}
        other.fit(X, y, **options)
        with other._hardware.session():
            wider = other.build(copy.copy(other._shape), len(other._classes) + 1)
            of_classes = tensors_of_classes(other.network, wider, other._first_row, other._hardware)
        kept = {name: array for name, array in weights_of(other.network).items() if name not in of_classes}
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
        """The class with the highest score, for each row. For several labels, 1 where the logit is above 0.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The rows to classify, in the form of the training rows.
        context : Context, optional
            It gets the pictures, if the training's context was `illustrated`.
        """
        if context and self._illustrator:
            self._illustrator.draw(self._as_trained(X), self._epoch, context)
        scores = self.predict_scores(X)
        return (scores > 0.5).astype(np.int64) if self._several else self._classes[scores.argmax(axis=1)]

    def predict_scores(self, X: Rows) -> Array:
        """The softmax of the network's output or, for several labels, its sigmoid.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The rows to score, in the form of the training rows.

        Returns
        -------
        (N, classes) array
            A score from 0 to 1 for each row and class.
        """
        from scipy.special import expit, softmax

        return expit(self.outputs(X)) if self._several else softmax(self.outputs(X), axis=1)

    def outputs(self, X: Rows, network: nn.Module | None = None) -> Array:
        """The output of the trained network, or of a part of it.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The rows that go into the network.
        network : nn.Module, optional
            The part. By default, the whole network.
        """
        from merbench.nn.hardware import outputs

        network, X = (self.network, self._as_trained(X)) if network is None else (network, each(np.asarray, X))
        with self._hardware.session():
            return outputs(network, X, self._hardware, self.batch_size)

    def embed(self, X: Rows) -> Array:
        """What goes into the last ``nn.Linear`` that the network calls, or its output if it calls none.

        Parameters
        ----------
        X : (N, ...) array, or dict of them
            The rows, in the form of the training rows.

        Returns
        -------
        (N, d) array
            The features of each row.
        """
        from merbench.nn.probes import embeddings

        with self._hardware.session():
            return embeddings(self.network, self._as_trained(X), self._hardware, self.batch_size)

    def state(self) -> dict[str, Array]:
        """The trained network, as plain arrays."""
        from merbench.nn.weights import weights_of, weights_to_state

        sizes = {"classes": self._classes, "counts": np.array([self.subject_count, self.domain_count])}
        sizes["several"] = np.array(self._several)
        return shape_to_state(self._shape) | sizes | weights_to_state(weights_of(self.network))

    def load_state(self, state: Mapping[str, Array]) -> None:
        """Become the trained classifier that was saved, on the CPU.

        Parameters
        ----------
        state : dict of arrays
            What `state` returned.
        """
        from merbench.nn.hardware import Hardware
        from merbench.nn.weights import set_weights, weights_from_state

        self._shape, self._classes, self._illustrator = shape_from_state(state), state["classes"], None
        self.subject_count, self.domain_count = map(int, state.get("counts", (0, 0)))
        self._several = bool(state.get("several", False))
        self._hardware = Hardware(channels_last=self.channels_last)
        with self._hardware.session():
            network = self.build(copy.copy(self._shape), len(self._classes))
        set_weights(network, weights_from_state(state))
        self.network = self._hardware.place(network)

    def estimate_seconds(self, X: Rows, y: Array, context: Context) -> float:
        """The time of `fit`, from a few batches. With `validation` it may stop sooner.

        Parameters
        ----------
        X, y, context
            As in `fit`.
        """
        self._check_augmentation(X, context)
        rows = min(len(y), (6 if self.mirror else 3) * self.batch_size)
        trainer = self._start(take(X, slice(rows)), self._labels(X, y, None, context).of(slice(rows)), 0, context)
        with self._hardware.session():
            trainer.epoch()
            began = time.perf_counter()
            trainer.epoch()
        return (time.perf_counter() - began) * len(y) / rows * self.epochs

    def _labels(self, X: Rows, y: Array, sample_weight: Array | None, context: Context) -> Labels:
        """Also settles the classes, and the numbers of subjects and domains."""
        from merbench.nn.training import Labels

        if count(X) != len(y):
            raise ValueError(f"there are {count(X)} rows, and {len(y)} labels")
        self._several = y.ndim == 2
        if self._several:
            self._classes, codes = np.arange(y.shape[1]), y
        else:
            self._classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
            for label in self._classes[counts == (2 if self.mirror else 1)]:
                context.note(f'the class "{pictures.class_name(context, label)}" has one training sample')
        # A subclass's own fit() may have added or dropped rows.
        subjects, domains = (
            np.full(len(y), -1) if own is None or len(own) != len(y) else np.asarray(own)
            for own in (context.subjects, context.domains)
        )
        self.subject_count, self.domain_count = int(subjects.max()) + 1, int(domains.max()) + 1
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        return Labels(codes, subjects, domains, weights)

    def _start(self, X: Rows, labels: Labels, seed: int, context: Context) -> Trainer:
        from merbench.nn.hardware import Hardware, outputs
        from merbench.nn.starting import set_initial_weights
        from merbench.nn.training import Trainer

        self._shape, self._first_row = shape_of(X), each(np.copy, take(X, slice(1)))
        self._hardware = Hardware(context.device, "float32", self.channels_last)
        with self._hardware.session(seed):
            self.network = self._hardware.place(self.build(copy.copy(self._shape), len(self._classes)))
            if self.precision == "auto" and context.precision != "float32" and self.bfloat16:
                self._hardware = replace(self._hardware, precision=context.precision)
                context.note(f"trained in {context.precision}")
            # Lazy layers draw their weights in this first call, so it is made under the seed.
            self._check_logits(outputs(self.network, self._first_row, self._hardware))
            set_initial_weights(self.network, self._pretrained, self.weights, self.convert_weights, context)
            self._hardware.place(self.network)
            labels = replace(labels, weights=self._row_weights(labels))
            if self._several and self.class_weight == "balanced":
                counts = np.stack([len(labels.y) - labels.y.sum(axis=0), labels.y.sum(axis=0)])
                self._label_weights = len(labels.y) / 2 / np.maximum(counts, 1)
            return self.trainer(X, partial(Trainer, labels=labels, hardware=self._hardware, recipe=self), context)

    def _check_logits(self, first: Array) -> None:
        if first.shape != (1, len(self._classes)):
            raise ValueError(f"the network must give {len(self._classes)} logits for each row, one for each class")
        shares = first if first.min() >= 0 else np.exp(np.minimum(first, 1))
        if self._several and abs(shares.sum(dtype=np.float64) - 1) < 1e-6 and first.any():
            raise InputError("the network ends in a softmax, and several labels need plain logits. Remove that layer.")

    def _row_weights(self, labels: Labels) -> Array:
        balances = self.class_weight == "balanced" and not self._several
        return labels.weights / np.bincount(labels.y)[labels.y] if balances else labels.weights

    def _stopping(self, X: Rows, labels: Labels) -> EarlyStopping:
        """Its loss is the plain cross-entropy, with the rows weighted as in the training."""
        import torch

        plain = Recipe()
        plain._label_weights = self._label_weights

        def measure() -> float:
            losses = plain.criterion(torch.tensor(self.outputs(X)), torch.tensor(labels.y, dtype=torch.int64))
            return float(np.average(losses.numpy(), weights=np.maximum(self._row_weights(labels), 1e-12)))

        assert isinstance(self.validation, dict)
        return EarlyStopping(self.network, measure, self.validation.get("patience"))

    def _new_illustrator(self, X: Rows, y: Array) -> Illustrator:
        from merbench.nn.illustrations import Illustrator
        from merbench.nn.weights import weights_of

        real = slice(len(y) // 2 if self.mirror else None)
        start: dict[int, Mapping[str, Array]] = {0: weights_of(self.network)}
        return Illustrator(self.network, self._hardware, self.batch_size, take(X, real), y[real], start)

    def _train_one_epoch(self, trainer: Trainer, stopping: EarlyStopping | None, seed: int, context: Context) -> None:
        from merbench.nn.weights import weights_of

        with self._hardware.session(seed + 1 + trainer.epochs_done):
            values = {"loss": trainer.epoch(), **trainer.curves}
        epoch = trainer.epochs_done
        if stopping:
            context.log_metric("validation_loss", stopping.after_epoch(), epoch)
        # Two significant digits of the epoch keep a curve of thousands short.
        if epoch % 10 ** max(len(str(epoch)) - 2, 0) == 0:
            for name, value in values.items():
                context.log_metric(self._curve_prefix + name, value, epoch)
        if self._illustrator and epoch in self.pca_epochs:
            self._illustrator.snapshots[epoch] = weights_of(self.network)

    def _as_trained(self, X: Rows) -> Rows:
        """Named inputs are put in the order of the training, since a network may join them in that order."""
        shape: Shape = self._shape
        if not isinstance(shape, dict):
            return each(np.asarray, X)
        if not isinstance(X, Mapping) or X.keys() != shape.keys():
            given = list(X) if isinstance(X, Mapping) else "one array"
            raise InputError(f"the network was trained on the inputs {list(shape)}, and it is given {given}")
        return {name: np.asarray(X[name]) for name in shape}
