"""The metric of the MEGC spotting challenges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import Field

from merbench import Array, Fold, InputError, Sample

if TYPE_CHECKING:
    import pandas as pd


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    """Of two intervals that include their last frames."""
    shared = max(min(a[1], b[1]) - max(a[0], b[0]) + 1, 0)
    return shared / (a[1] - a[0] + b[1] - b[0] + 2 - shared)


@dataclass(frozen=True)
class IntervalSpotting:
    """A spotted interval is a hit if its IoU with a still unmatched event reaches `overlap`. Counts are pooled.

    It takes the dataset's whole videos, including those without any event.
    """

    evaluates: ClassVar[str] = "intervals"
    columns: ClassVar[dict[str, str]] = {"f1": "high", "precision": "high", "recall": "high"}

    overlap: Annotated[float, Field(gt=0, le=1)] = 0.5

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        if not any(sample.intervals for sample in samples):
            raise InputError("no video has an annotated event")
        yield Fold("all", [], range(len(samples)))

    def measure(self, sample: Sample, spotted: Array) -> dict[str, Any]:
        pairs = [(iou(a, b), i, j) for i, a in enumerate(spotted) for j, b in enumerate(sample.intervals)]
        matched: dict[int, int] = {}
        for overlap, i, j in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap >= self.overlap and i not in matched and j not in matched.values():
                matched[i] = j
        return {
            "prediction": " ".join(f"[{first:.10g}, {last:.10g}]" for first, last in spotted) or "none",
            "hits": len(matched),
            "spotted": len(spotted),
            "events": len(sample.intervals),
        }

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        hits, spotted, events = (predictions[column].sum() for column in ("hits", "spotted", "events"))
        return {"f1": 2 * hits / (spotted + events), "precision": hits / max(spotted, 1), "recall": hits / events}
