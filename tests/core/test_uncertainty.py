import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

from merbench.core.uncertainty import Tally, holm, holm_tests

from helpers import blobs, experiment, feature_table

SHARES = np.array([250, 109, 83]) / 442


def tally(people, labels, predictions):
    return Tally.of(pd.DataFrame({"person": people, "label": labels, "prediction": predictions, "seed": 0}))


def population(rng, sizes, methods=1):
    """People differ in their mix of classes, and in how well each method does on them."""
    people = np.arange(len(sizes)).repeat(sizes)
    labels = (rng.random((len(people), 1)) > rng.dirichlet(3 * SHARES, len(sizes)).cumsum(axis=1)[people]).sum(axis=1)
    ease = rng.normal(1.1, 0.6, len(sizes))
    skills = [1 / (1 + np.exp(-ease - rng.normal(0, 0.4, len(sizes)))) for _ in range(methods)]
    wrong = [(labels + rng.integers(1, 3, len(people))) % 3 for _ in skills]
    return (
        people,
        labels,
        *(np.where(rng.random(len(people)) < s[people], labels, w) for s, w in zip(skills, wrong, strict=True)),
    )


@pytest.fixture(scope="module")
def sizes(real_data):
    return (
        pd.read_csv(real_data / "megc2019-flow" / "combined_3class_gt.csv", header=None)
        .groupby([0, 1])
        .size()
        .to_numpy()
    )


def test_the_intervals_cover_the_truth(sizes):
    rng = np.random.default_rng(0)
    truth = f1_score(*population(rng, np.tile(sizes, 2000))[1:], average="macro")
    intervals = [tally(*population(rng, sizes)).intervals() for _ in range(1000)]
    coverage = np.mean([ends["uf1_low"] <= truth <= ends["uf1_high"] for ends in intervals])
    print(f"coverage {coverage:.1%}")
    assert 0.90 <= coverage <= 0.98


def test_the_paired_test_keeps_its_level_and_has_power(sizes):
    rng, rejected, found = np.random.default_rng(0), [], []
    for _ in range(1000):
        people, labels, a, b = population(rng, sizes, methods=2)
        rejected.append(tally(people, labels, a).p_value(tally(people, labels, b), 999) < 0.05)
        found.append(
            tally(people, labels, a).p_value(tally(people, labels, np.where(rng.random(442) < 0.5, 0, b)), 999) < 0.05
        )
    print(f"a true null is rejected in {np.mean(rejected):.1%}")
    assert np.mean(rejected) <= 0.07
    assert np.mean(found) > 0.8


def test_the_exact_test_is_scipys():
    people, labels, a, b = population(np.random.default_rng(1), [6] * 7, methods=2)

    def gap(first, second):
        return abs(
            np.subtract(*(f1_score(labels, np.where(side[people], b, a), average="macro") for side in (first, second)))
        )

    expected = stats.permutation_test(
        (np.zeros(7), np.ones(7)), gap, permutation_type="samples", alternative="greater"
    ).pvalue
    assert tally(people, labels, a).p_value(tally(people, labels, b)) == pytest.approx(expected)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_rejects_what_its_stepwise_rule_does(p):
    rejected = 0
    while rejected < len(p) and sorted(p)[rejected] * (len(p) - rejected) < 0.05:
        rejected += 1
    assert (holm(np.array(p)) < 0.05).tolist() == [rejected > 0 and value <= sorted(p)[rejected - 1] for value in p]


def test_a_clear_gap_survives_the_correction_for_a_large_sweep():
    people, labels, a = population(np.random.default_rng(0), [6] * 30)
    best = tally(people, labels, labels)
    assert holm_tests([(best, tally(people, labels, a))] + [(best, best)] * 700)[0] < 0.05


def test_the_leaderboard_has_intervals_spreads_and_ties(tmp_path, run):
    table = feature_table(tmp_path / "f.npz", *blobs(subjects=12))
    pipelines = {name: {"classifier": name} for name in ("svm", "softmax", "majority")} | {
        "forest": {"classifier": {"use": "random-forest", "trees": 2}}
    }
    results = run(experiment(table, **pipelines) | {"seeds": [0, 1, 2]})
    board = results.leaderboard.set_index("pipeline")
    assert ((board["uf1_low"] <= board["uf1"] + 1e-12) & (board["uf1"] <= board["uf1_high"] + 1e-12)).all()
    assert board.loc[["svm", "softmax", "majority"], "tied"].tolist() == [True, True, False]
    seeds = results.scores.query("pipeline == 'forest' and scope == 'all' and metric == 'uf1'")["value"]
    assert board.loc["forest", "uf1_std"] == pytest.approx(seeds.std()) != board.loc["svm", "uf1_std"] == 0


def test_without_subjects_the_clips_are_resampled():
    labels = np.arange(900) % 3
    ends = tally([""] * 900, labels, np.where(np.arange(900) % 10 < 8, labels, (labels + 1) % 3)).intervals()
    assert ends["uar_high"] - ends["uar_low"] == pytest.approx(2 * 1.96 * np.sqrt(0.8 * 0.2 / 900), rel=0.1)
