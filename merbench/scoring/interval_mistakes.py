"""What the usual wrong ways of scoring intervals would claim. Each is found in published code."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array
from merbench.core.data.intervals import from_text
from merbench.core.targets.base import ScoreName
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.core.targets.matching import overlaps, same_kind

MISTAKES = {
    "many_to_one_f1": "one prediction matching several events, as F1",
    "strict_overlap_f1": "an overlap above the limit, and not at it, as F1",
    "event_videos_f1": "only the videos that have events, as F1",
    "predicted_subjects_f1": "skipping the subjects without predictions, as F1",
    "dummy_prediction_f1": "a dummy false positive in each video without predictions, as F1",
    "uf1_strs": "UF1 in place of the analysis F1, as STRS",
}


def common_mistakes(predictions: pd.DataFrame, target: Intervals) -> dict[ScoreName, float]:
    """Give each of the `MISTAKES` that applies to the `predictions` of one seed, and the hits of the first."""
    labels, guesses = predictions["label"].to_numpy(), predictions["prediction"].to_numpy()
    counts, columns = target.counts(labels, guesses), len(target.kinds) or 1
    # Each is (videos, kinds), since published code scores one kind at a time.
    hits, true, spotted = np.moveaxis(counts[..., :columns], 1, 0)
    reached = sum(_events_reached(label, guess, target.overlap) for label, guess in zip(labels, guesses, strict=True))
    strict = replace(target, overlap=math.nextafter(target.overlap, math.inf))
    wrong: dict[ScoreName, float] = {
        "many_to_one_tp": reached,
        "many_to_one_f1": _f1(np.array(reached), true, spotted),
        "strict_overlap_f1": strict.pooled(labels, guesses)["f1"],
        "event_videos_f1": _f1(hits, true, spotted[true > 0]),
        "dummy_prediction_f1": _f1(hits, true, np.maximum(spotted, 1)),
    }
    if ((people := predictions["person"]) != "").all():
        kept = people.isin(people[spotted.any(axis=1)]).to_numpy()
        wrong["predicted_subjects_f1"] = _f1(hits, true[kept], spotted)
    if isinstance(target, NamedIntervals):
        uf1 = np.mean([_f1(*of_class) for of_class in counts[..., columns:].sum(axis=0).T])
        wrong["uf1_strs"] = _f1(hits, true, spotted) * float(uf1)
    return wrong


def _events_reached(label: str, prediction: str, overlap: float) -> int:
    true, spotted = from_text(label), from_text(prediction)
    return int(((overlaps(true, spotted) >= overlap) & same_kind(true, spotted)).any(axis=1).sum())


def _f1(hits: Array, true: Array, spotted: Array) -> float:
    return float(2 * hits.sum() / max(true.sum() + spotted.sum(), 1))
