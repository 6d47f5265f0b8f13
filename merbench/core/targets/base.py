"""What the engine, the scorer and the reports may ask of a target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from merbench.core.data.clips import Array
from merbench.core.data.samples import Sample
from merbench.core.methods import contracts

if TYPE_CHECKING:
    import pandas as pd

# A score of the whole row, or (scope, name, score) for a part of it, such as ("class", "positive", "recall").
ScoreName = str | tuple[str, str, str]


class Target(ABC):
    """What is predicted.

    Attributes
    ----------
    name : str
        What a protocol writes as ``evaluates``, and what ``run.json`` holds.
    ranks_by : str
        The score that tuning raises, and whose gaps are tested.
    columns : dict
        The leaderboard's scores, as "high" or "low" for whichever is better, unless the protocol has its own.
    titles : dict
        How tables head the scores that are shares from 0 to 1.
    on_videos : bool
        Whether it takes a dataset's whole recordings in place of its clips.
    item : str
        What tables call one of those.
    """

    name: ClassVar[str]
    ranks_by: ClassVar[str]
    columns: ClassVar[Mapping[str, str]] = {}
    titles: ClassVar[Mapping[str, str]] = {}
    on_videos: ClassVar[bool] = False
    item: ClassVar[str] = "clip"

    def describe(self) -> dict[str, Any]:
        """Give what a run's or a model's file must hold of it."""
        return {"evaluates": self.name}

    def label_of(self, sample: Sample) -> str:
        """Give what is true of a sample, as ``predictions.csv`` has it."""
        return sample.label

    @abstractmethod
    def scores(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        """Score the predictions of one row and seed. A protocol's own scores are added to these."""


class MeasuredTarget(Target):
    """The output of one stage on each clip, which the protocol holds against the truth. Nothing is trained.

    Attributes
    ----------
    stage : str
        The key of a pipeline whose output that is.
    unused : tuple of str
        The other keys before it that have no bearing.
    scored : str
        What the protocol scores, for messages.
    """

    stage: ClassVar[str]
    unused: ClassVar[tuple[str, ...]] = ()
    scored: ClassVar[str]

    def scores(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        return {}

    def output(self, value: Any) -> Any:
        """Turn the stage's result into what the protocol's measure() gets."""
        return value

    def details(self, seconds: float) -> dict[str, float]:
        """Give further columns of a clip's prediction. `seconds` is the time that its flow took."""
        return {}

    @abstractmethod
    def example(self) -> Any:
        """Give an output with which a protocol can be checked."""


class FoldTarget(Target):
    """Answers that come from folds, and are counted for each subject. A label is always stored as text.

    So its rows can be tuned, and they get intervals and paired tests.

    Attributes
    ----------
    ranks_one_fold_by : str
        The score by which a single fold is judged.
    noun : str
        What its labels are called in messages.
    multilabel : bool
        Whether `y` has a column of 0 and 1 for each of the `label_names`, in place of one value for each clip.
    """

    ranks_one_fold_by: ClassVar[str]
    noun: ClassVar[str]
    multilabel: ClassVar[bool] = False

    @property
    def label_names(self) -> tuple[str, ...]:
        """Those that are the same in every fold. Classes are not, since they are those of the training side."""
        return ()

    def beside(self, labels: Array, predictions: Array) -> dict[str, Array]:
        """Give further columns of the predictions."""
        return {}

    @abstractmethod
    def encode_samples(self, samples: Sequence[Sample]) -> tuple[Array, tuple[str, ...]]:
        """Give the `y` that a fold learns from, and the name of each column of its scores."""

    @abstractmethod
    def decode(self, y: Array, classes: Sequence[str]) -> Array:
        """Give the labels that `y` stands for."""

    @abstractmethod
    def remarks(self, predictions: Array) -> list[str]:
        """Say what is suspicious about a row's predictions."""

    @abstractmethod
    def pooled(self, labels: Array, predictions: Array) -> dict[str, float]:
        """Give the scores of the whole, which is all that tuning needs."""

    @abstractmethod
    def counts(self, labels: Array, predictions: Array) -> Array:
        """Give (clips, 3, classes): whether each clip is a hit of each class, belongs to it, and is predicted as it."""

    @abstractmethod
    def scores_of_counts(self, counts: Array) -> dict[str, Array]:
        """Give the scores that get an interval, from sums of `counts` with any leading axes."""


class TrainedTarget(FoldTarget):
    """The labels of clips, which a classifier learns on one side of a fold and predicts on the other.

    Attributes
    ----------
    part : str
        The scope of the scores of each label.
    mistakes : dict
        What each of the `common_mistakes` is.
    """

    part: ClassVar[str]
    mistakes: ClassVar[Mapping[str, str]]

    def encode_samples(self, samples: Sequence[Sample]) -> tuple[Array, tuple[str, ...]]:
        return self.encode([sample.label for sample in samples])

    @property
    def sided_labels(self) -> list[str]:
        """Those that a clip's mirror image is known not to have."""
        return []

    def checked_scores(self, scores: Any, length: int, classes: int) -> Array:
        """Give a method's scores for `length` rows, or raise `InvalidOutput`."""
        return contracts.scores(scores, length, classes)

    def unseen(self, y: Array) -> list[str]:
        """Name the labels that are scored, and that none of those training rows has."""
        return []

    @abstractmethod
    def codes_of(self, labels: Sequence[str], classes: Sequence[str]) -> Array:
        """Encode predictions that are written as labels, or raise `InvalidOutput`."""

    @abstractmethod
    def encode(self, labels: Sequence[str]) -> tuple[Array, tuple[str, ...]]:
        """Give the `y` that a method learns from, and the name of each column of its scores."""

    @abstractmethod
    def checked(self, predictions: Any, length: int, y: Array) -> Array:
        """Give a method's predictions for `length` rows as codes, or raise `InvalidOutput`."""

    @abstractmethod
    def decide(self, scores: Array) -> Array:
        """Give the predictions that follow from scores."""

    @abstractmethod
    def unlearnable(self, labels: Sequence[str]) -> str:
        """Say why nothing can be learnt from those training labels, or give an empty text."""

    @abstractmethod
    def common_mistakes(self, predictions: pd.DataFrame) -> dict[ScoreName, float]:
        """Give what the usual wrong formulas would claim."""
