"""The rules that keep test labels away from every stage."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from merbench import InputError, Sample
from merbench.core.experiment.folds import Split
from merbench.core.experiment.selection_rules import inner_splits

from helpers import BI_WOOF, TINY, blobs, experiment, feature_table, write_plugin


def flow_manifest(folder, relabel):
    """Noisy flow files of five subjects. `relabel` changes the labels of s0 alone."""
    folder.mkdir()
    rng, lines = np.random.default_rng(0), ["subject,clip,label,path"]
    for i in range(60):
        subject, code = f"s{i // 12}", i % 3
        field = rng.normal(size=(8, 8, 2))
        field[2 * code : 2 * code + 2, :, 1] += 0.6
        np.save(folder / f"{i}.npy", field)
        lines.append(f"{subject},c{i},{relabel(code) if subject == 's0' else code},{i}.npy")
    (folder / "clips.csv").write_text("\n".join(lines))
    return {"use": "manifest", "path": str(folder / "clips.csv")}


@pytest.mark.parametrize("relabel", [lambda code: (code + 1) % 3, lambda code: -1], ids=["rotated", "new class"])
@pytest.mark.parametrize(("select", "leaks"), [("nested", False), ("oracle-per-fold", True)])
def test_a_subjects_labels_reach_its_predictions_only_through_an_oracle(run, tmp_path, select, leaks, relabel):
    pipeline = {
        "augmenter": "mirror",
        "features": {"use": "flow-image", "size": 4, "normalise": "none"},
        "adapter": "standardise",
        "classifier": "knn",
        "tune": {"classifier.k": [1, 3, 9, 25], "features.size": [2, 4]},
        "select": select,
    }
    before, after = (
        run(experiment(flow_manifest(tmp_path / name, change), p=pipeline)).predictions
        for name, change in (("before", lambda code: code), ("after", relabel))
    )
    own = before["subject"] == "s0"
    assert (before["label"] != after["label"])[own].all()
    assert (before["prediction"] != after["prediction"])[own].any() == leaks
    # The other subjects train on the changed labels, which shows that the change took effect.
    assert (before["prediction"] != after["prediction"])[~own].any()


def test_each_selection_rule_agrees_with_a_plain_loop(run, tmp_path):
    X, y, subjects = blobs(subjects=6, spread=1.3)
    ks = [1, 3, 5, 7]
    y = np.where(y == "a", "a", "b")  # With two classes and an odd k, no vote is tied.

    def predict(k, train, test):
        return KNeighborsClassifier(k).fit(X[train], y[train]).predict(X[test])

    def pooled(k, pool):
        return np.concatenate([predict(k, pool & (subjects != s), subjects == s) for s in np.unique(subjects[pool])])

    def best(pool):
        return max(ks, key=lambda k: round(f1_score(y[pool], pooled(k, pool), average="macro"), 12))

    def best_for(s):
        return max(ks, key=lambda k: (predict(k, subjects != s, subjects == s) == y[subjects == s]).sum())

    # Five training subjects make the five inner folds one subject each.
    rules = {"nested": lambda s: best(subjects != s), "oracle": lambda s: best(y == y), "oracle-per-fold": best_for}
    pipelines = {rule: {"classifier": "knn", "tune": {"classifier.k": ks}, "select": rule} for rule in rules}
    results = run(experiment(feature_table(tmp_path / "f.npz", X, y, subjects), **pipelines))
    for rule, k_for in rules.items():
        rows = results.predictions[results.predictions["selection"] == rule]
        expected = np.concatenate([predict(k_for(s), subjects != s, subjects == s) for s in np.unique(subjects)])
        assert rows["prediction"].tolist() == expected.tolist()
        assert rows["chosen"].tolist() == [f"classifier.k={k}" for s in np.unique(subjects) for k in [k_for(s)] * 9]
    board = results.leaderboard
    assert board["selection"].iloc[0] == "nested"
    assert board["rank"].tolist()[:2] == [1, 1]


@pytest.mark.parametrize("known", [True, False])
def test_inner_folds_partition_the_training_side(known):
    X, y, subjects = blobs(subjects=12)
    samples = [Sample(s if known else None, str(i), y[i], X[i]) for i, s in enumerate(subjects)]
    outer = Split("outer", np.arange(9, len(X)), np.arange(9))
    inner = inner_splits(outer, samples)
    assert len(inner) == 5
    assert sorted(np.concatenate([split.test for split in inner])) == list(outer.train)
    for split in inner:
        assert sorted([*split.train, *split.test]) == list(outer.train)
        if known:
            assert not set(subjects[split.train]) & set(subjects[split.test])
        else:
            assert np.ptp(np.unique(y[split.test], return_counts=True)[1]) <= 1


def test_jobs_change_no_prediction(run):
    forest = {"classifier": {"use": "random-forest", "trees": 3}, "tune": {"classifier.max_depth": [1, 4]}}
    spec = experiment(TINY, svm=BI_WOOF, forest=BI_WOOF | forest | {"augmenter": "mirror"}) | {"seeds": [0, 1]}
    one, two = run(spec, jobs=1).predictions, run(spec, jobs=2).predictions
    pd.testing.assert_frame_equal(one, two)
    by_seed = one.query("pipeline == 'forest'").groupby("seed")["prediction"].agg(list)
    assert by_seed[0] != by_seed[1]


def test_a_classifier_that_draws_from_the_global_generator_is_seeded_too(run, tmp_path):
    body = """
    class Dice:
        def fit(self, X, y): pass
        def predict(self, X): return np.random.randint(3, size=len(X))
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"dice": "Dice"})
    spec = experiment(feature_table(tmp_path / "f.npz"), p={"classifier": "dice"}) | {"seeds": [0, 1]}
    first, second = (run(spec, plugins=[plugin]).predictions for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert first.query("seed == 0")["prediction"].tolist() != first.query("seed == 1")["prediction"].tolist()


def test_the_order_of_the_test_rows_gives_nothing_away(run, tmp_path):
    body = """
    class ByPosition:
        def fit(self, X, y): pass
        def predict(self, X): return np.arange(len(X)) * 3 // len(X)
    """
    plugin = write_plugin(tmp_path / "p.py", body, classifiers={"by-position": "ByPosition"})
    X, y, subjects = blobs(clips=60)
    table = feature_table(tmp_path / "f.npz", X, np.tile(np.sort(y[:60]), 5), subjects)
    assert run(experiment(table, p={"classifier": "by-position"}), plugins=[plugin]).leaderboard["accuracy"][0] < 0.45


def test_a_spotter_sees_no_apex_label_or_path(run, tmp_path):
    body = """
    class Nosy:
        def spot(self, clip):
            assert set(vars(clip)) == {"frames", "fps", "landmarks", "mask", "times", "apex", "stretches"}
            assert clip.apex is None and clip.frames[0].ndim == 2
            return 2
    """
    plugin = write_plugin(tmp_path / "p.py", body, spotters={"nosy": "Nosy"})
    assert len(run(experiment(TINY, p=BI_WOOF | {"spotter": "nosy"}), plugins=[plugin]).predictions) == 24


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ("[Fold('f', range(20), range(19, 30))]", "1 of its clips on both sides"),
        ("[Fold('f', range(20), range(20, 30))]", "data/s2 on both sides"),
        ("[Fold('f', range(9), [9]), Fold('g', range(9), [9])]", "tested in 2 folds"),
        ("[Fold('f', range(9), [-1])]", "positions from 0 to 44"),
        ("[Fold('f', [], [1])]", "empty training side"),
        ("[]", "no fold"),
    ],
)
def test_a_protocol_that_leaks_is_refused(run, tmp_path, folds, message):
    body = f"class Leaky:\n    def folds(self, samples): return {folds}"
    plugin = write_plugin(tmp_path / "p.py", body, protocols={"leaky": "Leaky"})
    with pytest.raises(InputError, match=rf'protocol "leaky" \(from p.py\).*{message}'):
        run(experiment(feature_table(tmp_path / "f.npz"), "leaky", p={"classifier": "svm"}), plugins=[plugin])


def test_one_file_as_both_source_and_target_is_refused(run, tmp_path):
    table = feature_table(tmp_path / "f.npz")
    spec = experiment(table, "cross-database", p={"classifier": "svm"}) | {"datasets": {"a": table, "b": table}}
    with pytest.raises(InputError, match="identical content"):
        run(spec)


def test_one_person_is_one_subject_across_cameras(run):
    cameras = {"vis": TINY | {"camera": "VIS"}, "nir": TINY | {"camera": "NIR"}, "others": TINY | {"seed": 1}}
    spec = experiment(TINY, p=BI_WOOF, z=BI_WOOF | {"adapter": ["l1", "zscore"]}) | {"datasets": cameras}
    assert run(spec, "out").predictions["fold"].nunique() == 8
    board = run(spec | {"protocol": "cross-database"}, "out").leaderboard
    assert board["task"].nunique() == 6
    assert set(board.query("shared_people")["task"]) == {"vis->nir", "nir->vis"}
    assert set(board.query("transductive")["pipeline"]) == {"z"}
