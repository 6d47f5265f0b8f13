"""An experiment after every check that can be made before the work starts: its clips, its tasks and its rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import MethodError
from merbench.core.data.samples import Sample
from merbench.core.experiment.copies import Copies
from merbench.core.experiment.corpus import Corpus
from merbench.core.experiment.folds import Split, Task
from merbench.core.experiment.lineage import Lineage, starting_weights
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.selection_rules import inner_splits
from merbench.core.experiment.variants import Variant
from merbench.core.experiment.views import View
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ProtocolTraits, Traits
from merbench.core.targets.base import Target


@dataclass(frozen=True, eq=False)
class Row:
    """One line of the leaderboard."""

    variant: Variant
    task: Task

    @property
    def identity(self) -> dict[str, str]:
        variant = self.variant
        return {
            "pipeline": variant.pipeline,
            "variant": variant.name,
            "task": self.task.name,
            "selection": variant.selection,
        }


@dataclass
class Study:
    """`views` has the datasets' own content under an empty name, and each view that some input reads."""

    experiment: Experiment
    data: Corpus
    protocol: Stage[ProtocolTraits]
    target: Target
    views: dict[str, View]
    copies: Copies
    tasks: list[Task]
    variants: list[Variant]
    notes: list[str]
    left_out: dict[str, list[str]]
    _inner: dict[Split, list[Split]] = field(default_factory=dict)

    @property
    def samples(self) -> list[Sample]:
        return self.views[""].samples

    @cached_property
    def rows(self) -> list[Row]:
        return [Row(variant, task) for variant in self.variants for task in self.tasks]

    @cached_property
    def labels(self) -> Array:
        return np.array(list(map(self.target.label_of, self.samples)))

    @cached_property
    def synthetic(self) -> bool:
        return any(sample.synthetic for sample in self.samples)

    @cached_property
    def pretrains(self) -> bool:
        """Whether there is data to pretrain on."""
        return any(sample.role == "pretrain" for sample in self.samples)

    @cached_property
    def columns(self) -> dict[str, str]:
        """The scores that the leaderboard shows, and whether high or low is better. The first ranks the rows."""
        return dict(self.protocol.traits.columns or self.target.columns)

    @cached_property
    def stages(self) -> list[Stage[Traits]]:
        sources = self.data.sources.values()
        readers = [stage for source in sources for stage in (source.stage, *source.views.values(), *source.preprocess)]
        return [*readers, self.protocol, *dict.fromkeys(stage for own in self.variants for stage in own.stages())]

    @property
    def uses_device(self) -> bool:
        return any("device" in stage.traits.uses for stage in self.stages)

    def weights_of(self, row: Row) -> dict[Path, Lineage]:
        """The files of weights that a row's parameters name."""
        return starting_weights(row.variant.stages())

    def refusal(self, row: Row, weights: Mapping[Path, Lineage] | None = None) -> MethodError | None:
        """Why a row can't run: a plugin is broken, or its weights were trained on someone whom it tests."""
        for file, lineage in (self.weights_of(row) if weights is None else weights).items():
            for split in row.task.splits:
                if seen := lineage.overlap(self.samples, self.copies.marks, split.test.tolist()):
                    return MethodError(
                        f'{file} was trained on {seen}, and fold "{split.name}" tests on that. Start from a model of '
                        "other people. If these are other people with the same ids, give their dataset another name."
                    )
        return row.variant.broken

    def evidence(self, variant: Variant, split: Split) -> list[Split]:
        """The splits that a variant's selection rule may look at, in order to choose for one fold."""
        if variant.rule == "fixed":
            return []
        if variant.rule != "nested":
            return [split]
        if split not in self._inner:
            self._inner[split] = inner_splits(split, self.samples)
            for inner in self._inner[split]:
                self.copies.check(inner, self.samples)
        return self._inner[split]
