"""How a network is trained: the settings that an experiment can give, and the hooks that a subclass can override."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from merbench import Context, InputError
from merbench.nn.batches import Batch
from merbench.nn.rows import Rows, count
from merbench.nn.schedules import STRETCHED, Schedule, rate_factor
from merbench.nn.validation import Validation, table_or_none

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer
    from torch.optim.lr_scheduler import LRScheduler

_HOOKS = ("make_optimiser", "make_schedule", "training_step")


@dataclass(kw_only=True)
class Recipe:
    """The training half of `merbench.NetworkClassifier`, which explains the parameters."""

    # A subclass's own hooks may depend on the length of the training, so its values of `epochs` are trained apart.
    # It sets this to False if they use neither `epochs` nor `Batch.progress`.
    hooks_read_epochs: ClassVar[bool] = True

    epochs: PositiveInt = 100
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.0
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    schedule: Schedule = "constant"
    warmup_epochs: NonNegativeInt = 0
    step_epochs: PositiveInt = 30
    step_factor: Annotated[float, Field(gt=0, le=1)] = 0.1
    class_weight: Literal["none", "balanced"] | None = "none"
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    focal: Annotated[float, Field(ge=0, le=10)] = 0.0
    mirror: bool = False
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    mixup: Annotated[float, Field(ge=0, le=100)] = 0.0
    validation: Annotated[Validation | Literal["none"] | None, BeforeValidator(table_or_none)] = None

    # Which of its own methods were called, since a subclass may replace them.
    _called: frozenset[str] = field(default=frozenset(), init=False, repr=False, compare=False)
    # With several labels, how much each counts where it is absent, and where it is present.
    _label_weights: Any = field(default=(1.0, 1.0), init=False, repr=False, compare=False)

    @cached_property
    def staged(self) -> str | None:
        """One training serves several values of `epochs`, if a short one is the beginning of a long one."""
        has_own_hooks = any(getattr(type(self), name) is not getattr(Recipe, name) for name in _HOOKS)
        return None if self.schedule in STRETCHED or (has_own_hooks and self.hooks_read_epochs) else "epochs"

    @property
    def wants_mirror_images(self) -> bool:
        """Whether the runner is to add the mirror image of each training row."""
        return bool(self.mirror)

    @property
    def validation_subjects(self) -> int:
        """How many training subjects it holds out."""
        return self.validation["subjects"] if isinstance(self.validation, dict) else 0

    def criterion(self, logits: Tensor, y: Tensor) -> Tensor:
        """The cross-entropy of each row, with `label_smoothing` and `focal`. For several labels, it is the binary one.

        Parameters
        ----------
        logits : (N, classes) tensor
            The network's output.
        y : tensor
            The position of each row's class among the logits. For several labels, 0 or 1 for each logit.

        Returns
        -------
        (N,) tensor
            The loss of each row.
        """
        from merbench.nn import losses

        self._called |= {"criterion"}
        logits = logits.float()
        options = {"smoothing": self.label_smoothing, "focal": self.focal}
        if y.ndim == 1:
            return losses.cross_entropy(logits, y, **options)
        return losses.binary_cross_entropy(logits, y, logits.new_tensor(self._label_weights), **options)

    def loss(self, network: nn.Module, X: Any, y: Tensor) -> Tensor:
        """The loss of each row of a batch. Their mean will do only while all rows have the same weight.

        Parameters
        ----------
        network : nn.Module
            The network that is being trained.
        X : tensor or dict of tensors
            The rows of the batch.
        y : tensor
            The position of each row's class among the logits.

        Returns
        -------
        (N,) tensor
            The loss of each row.
        """
        return self.criterion(network(X), y)

    def training_step(self, network: nn.Module, batch: Batch) -> Tensor | dict[str, Tensor]:
        """The loss of each row of a batch, or several such losses by name, which are added up and each get a curve.

        Override it for a loss that needs more than `loss` gets. The trainer weights the rows and takes the step.

        Parameters
        ----------
        network : nn.Module
            The network that is being trained.
        batch : Batch
            The rows, with their labels, subjects and domains.
        """
        return self.loss(network, batch.X, batch.y)

    def make_optimiser(self, network: nn.Module) -> Optimizer:
        """The optimiser for a network. Its ``step`` gets a closure, so it may compute the gradient more than once.

        Parameters
        ----------
        network : nn.Module
            The network whose parameters it is to update.
        """
        from torch import optim

        kinds = {"adam": optim.Adam, "adamw": optim.AdamW, "sgd": partial(optim.SGD, momentum=self.momentum)}
        if self.optimiser not in kinds:  # A subclass may have declared the field with other choices.
            raise InputError(f'there is no optimiser "{self.optimiser}". For another, override make_optimiser().')
        self._called |= {"make_optimiser"}
        learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
        return kinds[self.optimiser](learnt, self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def make_schedule(self, optimiser: Optimizer, steps_per_epoch: int) -> LRScheduler | None:
        """The scheduler, which is stepped after every batch, or None for a constant rate.

        Parameters
        ----------
        optimiser : Optimizer
            What `make_optimiser` gave.
        steps_per_epoch : int
            The number of batches in one epoch.
        """
        from torch.optim.lr_scheduler import LambdaLR

        if self.schedule not in get_args(Schedule):
            raise InputError(f'there is no schedule "{self.schedule}". For another, override make_schedule().')
        self._called |= {"make_schedule"}
        if self.schedule == "constant" and not self.warmup_epochs:
            return None
        steps, warmup, period = (n * steps_per_epoch for n in (self.epochs, self.warmup_epochs, self.step_epochs))
        settings: dict[str, Any] = {"steps": steps, "warmup": warmup, "period": period, "decay": self.step_factor}
        return LambdaLR(optimiser, partial(rate_factor, schedule=self.schedule, **settings))

    def _check_augmentation(self, X: Rows, context: Context) -> None:
        if self.mirror and not (
            context.mirrored and context.subjects is not None and len(context.subjects) == count(X)
        ):
            raise InputError(
                "mirror: it isn't known what these planes mean, so they can't be mirrored. A run adds the mirror "
                "images, and says so in the context. A fit() of your own must pass on that context, and all rows in "
                "their order."
            )
        shapes = [own.shape[1:] for own in (X.values() if isinstance(X, Mapping) else [X])]
        if self.jitter and not any(len(shape) > 2 and self.jitter * max(shape[-2:]) > 0.5 for shape in shapes):
            raise InputError(
                f"jitter = {self.jitter} would move nothing in rows of the shape {' and '.join(map(str, shapes))}. It "
                "is a share of the side of a stack's planes, and moves them by whole pixels."
            )
