"""How often a ranking of equally good methods shows a difference, and how often a real gap is found.

Run it with ``python -m benchmarks.simulated_rankings``. The subjects' sizes are those of the MEGC 2019 composite.
"""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.measuring import real_data
from merbench import Array
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import LEVEL, Tally

SHARES = np.array([250, 109, 83]) / 442
RANKINGS = 2000
DRAWS = 2000


def composite_sizes() -> Array:
    table = pd.read_csv(real_data() / "megc2019-flow" / "combined_3class_gt.csv", header=None)
    return table.groupby([0, 1]).size().to_numpy()


def methods(rng: np.random.Generator, sizes: Array, skills: Array, seeds: int = 1, luck: float = 0.0) -> list[Tally]:
    """People differ in their mix of classes, in how hard they are, and in which method suits them.

    `skills` shift each method's log-odds of a right answer. `luck` is the spread of a seed's own shift, which all
    subjects share, as they do when one model answers for them all.
    """
    people = np.arange(len(sizes)).repeat(sizes)
    labels = np.zeros(0, int)
    while len(set(labels.tolist())) < 3:
        mixes = rng.dirichlet(3 * SHARES, len(sizes)).cumsum(axis=1)[people]
        labels = (rng.random((len(people), 1)) > mixes).sum(axis=1).clip(0, 2)
    shape = (len(skills), seeds, len(people))
    odds = rng.normal(1.1, 0.6, len(sizes)) + rng.normal(0, 0.4, (len(skills), 1, len(sizes)))
    odds = odds[..., people] + skills[:, None, None] + rng.normal(0, luck, (len(skills), seeds, 1))
    guesses = np.where(rng.random(shape) < expit(odds), labels, (labels + rng.integers(1, 3, shape)) % 3)
    true, predicted = np.broadcast_to(np.eye(3)[labels], (*shape, 3)), np.eye(3)[guesses]
    counts = np.add.reduceat(np.stack([true * predicted, true, predicted], axis=3), np.cumsum(sizes) - sizes, axis=2)
    return [Tally(own.swapaxes(0, 1), random=seeds > 1) for own in counts]


def uf1(tally: Tally) -> float:
    hits, true, predicted = np.moveaxis(tally.counts.sum(axis=0), 1, 0)
    return float((2 * hits / (true + predicted)).mean())


def shown_worse(tallies: list[Tally], draws: int = DRAWS) -> Array:
    """For each row as it was given, whether the ranking calls it worse than the leader."""
    order = np.argsort([-uf1(tally) for tally in tallies], kind="stable")
    return (differences([tallies[i] for i in order], draws=draws).to_leader < LEVEL)[np.argsort(order)]


def skill_for(gap: float, sizes: Array) -> float:
    def mean_gap(skill: float) -> float:
        better, worse = methods(np.random.default_rng(0), np.tile(sizes, 300), np.array([skill, 0]))
        return uf1(better) - uf1(worse) - gap

    return float(brentq(mean_gap, 0, 3, xtol=1e-3))


def main() -> None:
    rng, composite = np.random.default_rng(0), composite_sizes()

    def some(subjects: int) -> Array:
        return rng.choice(composite, subjects, replace=False)

    def beside_copies(subjects: int, rows: int) -> list[Tally]:
        one, other = methods(rng, some(subjects), np.zeros(2))
        return [one, *[other] * (rows - 1)]

    designs = {
        "independent rows": lambda subjects, rows: methods(rng, some(subjects), np.zeros(rows)),
        "one row beside copies of another": beside_copies,
        "three seeds, each lucky or not on all subjects": lambda subjects, rows: methods(
            rng, some(subjects), np.zeros(rows), 3, 0.4
        ),
    }
    for title, design in designs.items():
        print(f"Rankings that show a difference, of {RANKINGS}: {title}; 2, 10, 30 and 48 rows")
        for subjects in (8, 16, 68):
            rates = (
                np.mean([shown_worse(design(subjects, n)).any() for _ in range(RANKINGS)]) for n in (2, 10, 30, 48)
            )
            print(f"  {subjects:>2} subjects:", *(f"{rate:6.1%}" for rate in rates), flush=True)
    print("How often a given row is shown as worse than one better method, among 2, 10, 30 and 48 rows")
    for gap in (0.05, 0.10):
        skill = skill_for(gap, composite)
        all_skills = [np.r_[skill, np.zeros(rows - 1)] for rows in (2, 10, 30, 48)]
        rates = (np.mean([shown_worse(methods(rng, composite, s))[1:] for _ in range(RANKINGS)]) for s in all_skills)
        print(f"  a gap of {gap:.2f}:", *(f"{rate:6.1%}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
