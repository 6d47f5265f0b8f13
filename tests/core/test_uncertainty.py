import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score

import merbench
from benchmarks.simulated_rankings import methods, shown_worse, uf1
from merbench.core.evaluation.differences import differences
from merbench.core.evaluation.uncertainty import Tally

from helpers import blobs, constant_plugin, experiment, feature_table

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


@pytest.mark.parametrize(("subjects", "rows"), [(8, 2), (8, 10), (8, 48), (16, 30), (68, 20)])
def test_equally_good_methods_seldom_show_a_difference(subjects, rows):
    rng = np.random.default_rng(0)
    shown = [shown_worse(methods(rng, rng.integers(2, 14, subjects), np.zeros(rows)), 400).any() for _ in range(400)]
    assert np.mean(shown) <= 0.07


def test_one_method_beside_a_sweep_of_near_copies_does_not_either():
    rng = np.random.default_rng(0)
    pairs = (methods(rng, np.full(30, 6), np.zeros(2)) for _ in range(400))
    assert np.mean([shown_worse([one, *[other] * 20], 400).any() for one, other in pairs]) <= 0.07


def test_lucky_seeds_make_no_difference_and_widen_the_interval():
    rng = np.random.default_rng(0)
    truth = np.mean([uf1(one) for one in methods(rng, np.full(300, 6), np.zeros(200), 3, 0.6)])
    pairs = [methods(rng, np.full(60, 6), np.zeros(2), 3, 0.6) for _ in range(300)]
    assert np.mean([shown_worse(pair, 400).any() for pair in pairs]) <= 0.07
    intervals = [pair[0].intervals() for pair in pairs]
    assert np.mean([ends["uf1_low"] <= truth <= ends["uf1_high"] for ends in intervals]) >= 0.92


def test_a_real_gap_is_found_also_beside_a_hopeless_row():
    rng = np.random.default_rng(0)
    found = [shown_worse(methods(rng, np.full(68, 6), np.array([0.9, 0, -4])), 400) for _ in range(100)]
    assert np.mean(found, axis=0).tolist() == [0, pytest.approx(1, abs=0.1), 1]


@pytest.mark.parametrize("seed", range(4))
def test_two_rows_get_about_the_p_value_of_scipys_exact_swapping_test(seed):
    people, labels, a, b = population(np.random.default_rng(seed), [12] * 9, methods=2)

    def gap(first, second):
        scores = (f1_score(labels, np.where(side[people], b, a), average="macro") for side in (first, second))
        return abs(np.subtract(*scores))

    exact = stats.permutation_test((np.zeros(9), np.ones(9)), gap, permutation_type="samples", alternative="greater")
    rows = sorted((tally(people, labels, guesses) for guesses in (a, b)), key=uf1, reverse=True)
    assert differences(rows).to_leader[1] == pytest.approx(exact.pvalue, abs=0.03)


@given(st.integers(0, 10**6), st.integers(6, 20), st.integers(2, 8))
def test_the_table_of_pairs_agrees_with_the_leaderboard(seed, subjects, rows):
    rng = np.random.default_rng(seed)
    ranked = sorted(methods(rng, np.full(subjects, 8), rng.normal(size=rows)), key=uf1, reverse=True)
    found = differences(ranked, rows, 500)
    np.testing.assert_array_equal(found.pairs[0, 1:], found.to_leader[1:])
    assert (np.diff(found.to_leader[~np.isnan(found.to_leader)]) <= 0).all()


@pytest.mark.parametrize("rows", [2, 10, 700])
@pytest.mark.parametrize(("subjects", "p"), [(8, 2 / 256), (6, 2 / 64), (5, np.nan)])
def test_guessing_never_ties_with_a_perfect_classifier(subjects, p, rows):
    people, labels = np.arange(subjects).repeat(9), np.arange(9 * subjects) % 3
    found = differences([*[tally(people, labels, labels)] * (rows - 1), tally(people, labels, 0 * labels)])
    assert found.to_leader[-1] == pytest.approx(p, nan_ok=True)
    assert bool(found.untested[-1]) == (subjects == 5)


def test_a_gap_that_five_of_six_subjects_show_is_not_tested():
    people, labels = np.arange(6).repeat(9), np.r_[np.arange(45) % 3, [0] * 9]
    found = differences([tally(people, labels, labels), tally(people, labels, 0 * labels)])
    assert "fewer than 6 subjects" in found.untested[1]


def test_a_row_that_draws_needs_three_seeds_and_one_that_does_not_needs_none(run, cli, tmp_path):
    dice = constant_plugin(tmp_path / "dice.py", "np.random.randint(3)", name="dice")
    plain = constant_plugin(tmp_path / "plain.py", 1, name="plain")
    pipelines = {name: {"classifier": name} for name in ("svm", "dice", "plain")}
    spec = experiment(feature_table(tmp_path / "f.npz", subjects=12, spread=0.3), **pipelines)
    for seeds, verdict in (([0, 1], "<NA>"), ([0, 1, 2], "False")):
        results = run(spec | {"seeds": seeds}, f"out{len(seeds)}", plugins=[dice, plain])
        tied = merbench.load(results.folder).leaderboard.set_index("pipeline")["tied"]
        assert {name: str(value) for name, value in tied.items()} == {"svm": "True", "dice": verdict, "plain": "False"}
        cli("report", results.folder)
        assert ("not tested: the row depends on the seed" in (results.folder / "report.md").read_text()) == (
            len(seeds) == 2
        )


def test_nothing_is_tested_against_a_leader_with_one_seed(run, tmp_path):
    table = feature_table(tmp_path / "f.npz", subjects=12, spread=0.3)
    board = run(experiment(table, a={"classifier": "random-forest"}, b={"classifier": "majority"})).leaderboard
    assert board["tied"].isna().all()
    assert "the leader depends on the seed" in board["untested"][1]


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
