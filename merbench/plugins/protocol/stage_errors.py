"""Protocols that rank a spotter or a flow estimator on its own, against the annotated or the true value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from merbench import Flow, Fold, InputError, Lazy, Sample

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ApexError:
    """The distance from the annotated apex, in frames of the source. Clips without one are left out, and listed."""

    evaluates: ClassVar[str] = "spotter"
    columns: ClassVar[dict[str, str]] = {"apex_error": "low", "median_error": "low"}

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        if not (known := [i for i, sample in enumerate(samples) if sample.apex is not None]):
            raise InputError("apex-error needs annotated apexes, and no clip has one")
        yield Fold("all", [], known)

    def measure(self, sample: Sample, apex: float) -> dict[str, float]:
        assert sample.apex is not None
        return {"prediction": apex, "apex": float(sample.apex), "apex_error": abs(apex - sample.apex)}

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        return {"apex_error": predictions["apex_error"].mean(), "median_error": predictions["apex_error"].median()}


@dataclass(frozen=True)
class FlowError:
    """The mean distance from the true vector in pixels, where that is known, and the seconds for one pair on one core.

    Each pair counts alike. The time is that of the run that filled the cache.
    """

    evaluates: ClassVar[str] = "flow"
    columns: ClassVar[dict[str, str]] = {"endpoint_error": "low", "seconds": "low"}

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        if not (known := [i for i, sample in enumerate(samples) if sample.true_flow is not None]):
            raise InputError('flow-error needs the true flow, which the datasets "synthetic" and "middlebury" have')
        yield Fold("all", [], known)

    def measure(self, sample: Sample, flow: Flow) -> dict[str, float]:
        truth = np.asarray(sample.true_flow.load() if isinstance(sample.true_flow, Lazy) else sample.true_flow)
        if truth.shape != flow.shape:
            raise InputError(
                f"the true flow of {sample.id} has the shape {truth.shape}, and the estimate {flow.shape}. "
                "Remove the step that resizes or crops."
            )
        return {"endpoint_error": float(np.nanmean(np.linalg.norm(flow.field - truth, axis=2)))}

    def score(self, predictions: pd.DataFrame) -> dict[str, float]:
        return {column: predictions[column].mean() for column in self.columns}
