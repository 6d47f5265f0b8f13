"""Protocols over several databases, optional tables, and the notes on published counts."""

import numpy as np
import pandas as pd
import pytest

from merbench import InputError, Sample, create

import layouts
from helpers import blobs, experiment, feature_table

SVM = {"classifier": "svm"}
LODO = "leave-one-database-out"


def several(tmp_path, protocol=LODO, **options):
    datasets = {
        name: feature_table(tmp_path / f"{name}.npz", subjects=2, seed=i) | options for i, name in enumerate("ABC")
    }
    return experiment({}, protocol, p=SVM) | {"datasets": datasets}


def test_each_database_is_a_fold_of_one_row_whether_it_is_a_table_or_a_column(run, tmp_path):
    results = run(several(tmp_path))
    found = results.predictions
    assert (len(results.leaderboard), len(found), (found["fold"] == found["dataset"]).all()) == (1, 54, True)
    X, y, subject = map(np.concatenate, zip(*(blobs(subjects=2, seed=i) for i in range(3)), strict=True))
    np.savez(tmp_path / "all.npz", X=X, y=y, subject=subject, dataset=np.repeat(list("ABC"), 18))
    joined = run(experiment({"use": "feature-table", "path": str(tmp_path / "all.npz")}, LODO, p=SVM)).predictions
    assert joined[["fold", "prediction"]].equals(found[["fold", "prediction"]])
    crossed = run(several(tmp_path, {"use": "cross-database", "tasks": ["A+C->B"]})).predictions
    assert crossed["prediction"].tolist() == found.query("fold == 'B'")["prediction"].tolist()


@pytest.mark.parametrize("people", ["", "one-lab"])
def test_people_in_two_databases_mark_the_row(run, tmp_path, people):
    assert run(several(tmp_path, people=people)).leaderboard["shared_people"].tolist() == [bool(people)]


def test_a_class_of_one_database_alone_is_refused(run, tmp_path):
    spec = several(tmp_path)
    spec["datasets"]["B"]["labels"] = {"a": "a", "b": "b", "c": "rare"}
    with pytest.raises(InputError, match="only B has the class rare"):
        run(spec)


def test_protocols_take_any_combinations_of_action_units():
    def clip(name, number):
        return Sample(None, str(number), str(number), np.ones(1), dataset=name, domain=name, units=tuple(range(1, 21)))

    samples = [clip("AB"[number > 10], number) for number in range(1, 21)]
    for name, sizes in {LODO: [10, 10], "cross-database": [10, 10], "holdout": [6]}.items():
        assert [len(fold.test) for fold in create("protocol", name).folds(samples)] == sizes


def test_optional_tables_without_a_path_are_left_out_also_in_a_repeat(run, tmp_path):
    spec = several(tmp_path, optional=True)
    paths = {name: table.pop("path") for name, table in spec["datasets"].items()}
    results = run(spec, data={"A": paths["A"], "C": paths["C"]})
    again = run(results.folder / "run.json")
    for own in results, again:
        assert set(own.predictions["fold"]) == {"A", "C"}
        assert any("without a path are left out: B." in note for note in own.run["notes"])
    with pytest.raises(InputError, match='two databases or more, and there is only "A"'):
        run(spec, data={"A": paths["A"]})
    with pytest.raises(InputError, match="--data NAME=PATH for each that you have of A, B, C"):
        run(spec)
    with pytest.raises(InputError, match="nowhere"):
        run(spec, data=paths | {"B": tmp_path / "nowhere.npz"})


def test_dfmes_split_is_a_holdout_and_counts_that_differ_are_noted(run, tmp_path):
    for part, subjects in {"train": (1, 2), "test_data_A": (3,), "test_data_B": (4,)}.items():
        clips = [f"sub{subject:04}_0{i}" for subject in subjects for i in (1, 2)]
        for clip in clips:
            layouts.draw(tmp_path / "DFME" / part / clip, "{:05}.png", range(3))
        rows = {"Filename": clips, "Onset": 0, "Apex": 1, "Offset": 2, "Emotion": ["Fear", "Anger"] * len(subjects)}
        pd.DataFrame(rows | {"fps": 500}).to_csv(tmp_path / "DFME" / part / "labels.csv", index=False)
    datasets = {part: {"use": "dfme", "path": str(tmp_path / "DFME"), "part": part} for part in ("train", "test-a")}
    pipeline = {"flow": "lucas-kanade", "features": "flow-image", "classifier": "majority"}
    results = run(experiment({}, {"use": "holdout", "test": ["test-a"]}, p=pipeline) | {"datasets": datasets})
    assert results.predictions[["clip", "label"]].to_numpy().tolist() == [
        ["sub0003_01", "fear"],
        ["sub0003_02", "anger"],
    ]
    assert "test-a differs from the published counts in subjects (1, not 42)" in results.run["notes"]


def test_data_shows_each_unit_beside_its_published_count(real_data, tmp_path, cli):
    layouts.casme2(real_data, tmp_path / "casme2")
    (tmp_path / "e.toml").write_text("datasets.d = { use = 'casme2', path = 'casme2', labels = 'action-units' }")
    lines = [line.split() for line in cli("data", "e.toml", "--quick").output.splitlines()]
    assert ["AU1", "26", "26"] in lines
    assert [" ".join(line[:3]) for line in lines if line[-1:] == ["differs"]] == [
        *("clips 255 256", "AU2 21 22", "AU4 129 130", "AU7 38 39", "AU10 17 16")
    ]
