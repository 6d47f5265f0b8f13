"""How often the intervals of F1 and STRS cover the truth, and how often two equal spotters are told apart.

python -m benchmarks.simulated_spotting
"""

import numpy as np

from merbench import Array
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import LEVEL, Tally
from merbench.core.targets.intervals import NamedIntervals

TRIALS = 400
TARGET = NamedIntervals(classes=("a", "b", "c"))
# Subjects, events for each, the share that is hit, and false alarms for each. The first is like CAS(ME)²'s micro.
SETTINGS = ((22, 2.6, 0.25, 8), (30, 5, 0.3, 8), (10, 8, 0.7, 2), (94, 9, 0.2, 15))


def events_of(rng: np.random.Generator, subjects: int, events: float) -> Array:
    """(subjects, classes). Some people show many more than others."""
    return rng.poisson(rng.gamma(1.5, events / 1.5, (subjects, 1)) * (0.55, 0.25, 0.2))


def counts_of(rng: np.random.Generator, events: Array, recall: float, alarms: float) -> Array:
    """What one spotter with a classifier gets, in the form of a `Tally`. It suits some people better than others."""
    hits = rng.binomial(events, rng.beta(4 * recall, 4 * (1 - recall), (len(events), 1)))
    named = rng.multinomial(hits, 0.45 * np.eye(3) + 0.55 * np.array([0.6, 0.2, 0.2]))
    false = rng.poisson(rng.gamma(2, alarms / 2, len(events)))
    spotting = np.column_stack([hits.sum(axis=1), events.sum(axis=1), hits.sum(axis=1) + false])
    analysis = np.stack([named.diagonal(axis1=1, axis2=2), hits, named.sum(axis=1)], axis=1)
    return np.dstack([spotting, analysis])[:, None].astype(float)


def main() -> None:
    rng = np.random.default_rng(0)
    for subjects, events, recall, alarms in SETTINGS:
        truth = TARGET.scores_of_counts(
            counts_of(rng, events_of(rng, 100_000, events), recall, alarms).sum(axis=(0, 1))
        )
        covered, apart = [], []
        for _ in range(TRIALS):
            shown = events_of(rng, subjects, events)
            rows = [Tally(counts_of(rng, shown, recall, alarms), target=TARGET) for _ in range(2)]
            ends = rows[0].intervals()
            covered.append([ends[f"{name}_low"] <= truth[name] <= ends[f"{name}_high"] for name in ("f1", "strs")])
            rows.sort(key=lambda row: -TARGET.scores_of_counts(row.counts.sum(axis=(0, 1)))["strs"])
            apart.append(differences(rows, draws=1000).to_leader[1] < LEVEL)
        f1, strs = np.mean(covered, axis=0)
        print(
            f"{subjects} subjects, F1 {truth['f1']:.2f}: covers F1 {f1:.0%} and STRS {strs:.0%}; "
            f"tells equals apart {np.mean(apart):.1%}"
        )


if __name__ == "__main__":
    main()
