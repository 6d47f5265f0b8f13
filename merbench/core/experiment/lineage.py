"""Who a saved model was trained on, so that it never serves as the start for a fold that tests one of them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from merbench.core.cache.hints import WEIGHTS
from merbench.core.cache.keys import Stamp, stamp_of
from merbench.core.data.identity import loose
from merbench.core.data.model_files import read_header
from merbench.core.data.samples import Sample
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits

# The stages that could have learnt from labels. Weights for finding faces or flow hold none.
LEARNING_KINDS = ("spotter", "features", "augmenter", "adapter", "classifier")
_ANYONE = "?"


@dataclass(frozen=True)
class Lineage:
    """The people and the clips behind some weights. `unknown` says that there may be others."""

    people: frozenset[str] = frozenset()
    marks: frozenset[str] = frozenset()
    unknown: bool = False

    @classmethod
    def of_samples(cls, samples: Iterable[Sample], marks: Iterable[str]) -> Lineage:
        """For a model that is trained on those samples. `marks` are the digests of their content."""
        return cls(frozenset(name for sample in samples for name in _names(sample)), frozenset(marks) - {""})

    @classmethod
    def of_file(cls, file: Path, *, holds_weights: bool = False) -> Lineage:
        """For a file that a method uses. One that holds no weights has an empty lineage."""
        if (header := _header(file, stamp_of(file))) is None:
            return cls(unknown=holds_weights or file.suffix.lower() in WEIGHTS)
        known = header["trained_on"]
        return cls(frozenset(known["people"]), frozenset(known["marks"]), known["unknown"])

    def __or__(self, other: Lineage) -> Lineage:
        return Lineage(self.people | other.people, self.marks | other.marks, self.unknown or other.unknown)

    def describe(self) -> dict[str, Any]:
        """As a model's header holds it."""
        return {"people": sorted(self.people), "marks": sorted(self.marks), "unknown": self.unknown}

    def overlap(self, samples: Sequence[Sample], marks: Sequence[str], tested: Iterable[int]) -> str | None:
        """Say which of the tested samples the weights have seen, if any."""
        groups = {name.rpartition("/")[0] for name in self.people}
        for i in tested:
            if marks[i] in self.marks:
                return f"the content of {samples[i].id}"
            for name in _names(samples[i]):
                group, _, subject = name.rpartition("/")
                if subject != _ANYONE and name in self.people:
                    return f"the person {samples[i].person}"
                if f"{group}/{_ANYONE}" in self.people or (subject == _ANYONE and group in groups):
                    return f"the people of {group}, whose subjects are not told apart"
        return None


def starting_weights(stages: Iterable[Stage[Traits]]) -> dict[Path, Lineage]:
    """Find the files of weights that the stages' parameters name."""
    found = {}
    for stage in stages:
        for file in stage.files if stage.kind in LEARNING_KINDS else ():
            given = str(stage.settings.get("weights"))
            found[file] = Lineage.of_file(file, holds_weights=file.is_relative_to(given))
    return {file: lineage for file, lineage in found.items() if lineage != Lineage()}


def _names(sample: Sample) -> set[str]:
    """By the name of its table, and by what the clips are, since another experiment may call the table otherwise."""
    groups = {sample.people or sample.dataset, sample.source} - {""}
    return {loose(f"{group}/{_ANYONE if sample.subject is None else sample.subject}") for group in groups}


@lru_cache(maxsize=256)
def _header(file: Path, stamp: Stamp | None) -> dict[str, Any] | None:
    return read_header(file)
