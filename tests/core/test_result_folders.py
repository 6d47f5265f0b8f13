"""No file is lost: the user's, another experiment's, or the last good run's."""

import errno
import shutil
from pathlib import Path

import pytest

import merbench
from merbench import InputError

from helpers import answers, constant_plugin, experiment, feature_table, texture, write_image

TOML = 'name = "e"\n[datasets.d]\nuse = "feature-table"\npath = "f.npz"\n[pipelines.{0}]\nclassifier = "{0}"\n'


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def table(tmp_path):
    return feature_table(tmp_path / "f.npz")


@pytest.mark.parametrize("name", ["run.json", "curves.csv", "by-task.csv", "report.html"])
def test_someone_elses_file_stops_the_run_before_it_starts(run, table, tmp_path, name):
    (tmp_path / "out" / "test").mkdir(parents=True)
    (tmp_path / "out" / "test" / name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=f"holds {name}, which merbench didn't write"):
        run(experiment(table, p={"classifier": "svm"}), "out")
    assert (tmp_path / "out" / "test" / name).read_text() == '{"mine": 1}'
    assert not (tmp_path / "out" / "cache" / "fold").exists()


def test_a_rerun_leaves_other_files_alone_and_refuses_an_edited_one(run, cli, table):
    spec = experiment(table, p={"adapter": "zscore", "classifier": "svm"})
    folder = run(spec, "out").folder
    (picture,) = folder.glob("figures/*/*/*.png")
    (folder / "figures" / "mine.png").write_text("mine")
    cli("report", folder)
    run(experiment(table, p={"classifier": "knn"}), "out")
    assert (picture.exists(), (folder / "figures" / "mine.png").exists()) == (False, True)
    (folder / "leaderboard.csv").write_text((folder / "leaderboard.csv").read_text() + "my remark\n")
    with pytest.raises(InputError, match=r"leaderboard\.csv"):
        run(spec, "out")


@pytest.mark.parametrize(
    "command", ["report out --html", "report out --markdown", "report out --latex", "fit e.toml --model"]
)
def test_no_command_replaces_a_file_that_it_is_pointed_to(run, cli, table, tmp_path, command):
    (tmp_path / "e.toml").write_text(TOML.format("knn"))
    (tmp_path / "paper").write_text("years of work")
    run(tmp_path / "e.toml", "out")
    assert cli(*command.split(), "paper").exit_code == 2
    assert (tmp_path / "paper").read_text() == "years of work"
    assert [cli(*command.split(), "new").exit_code for _ in range(2)] == [0, 0]


def test_a_picture_replaces_only_a_picture_of_merbenchs(cli, tmp_path):
    (tmp_path / "e.toml").write_text(
        '[datasets.d]\nuse = "synthetic"\nsubjects = 2\nclips = 3\nheight = 48\nwidth = 48'
    )
    preview = ["data", "e.toml", "--quick", "--preview", "--preview-clips", 1, "--out", "."]
    assert [cli(*preview).exit_code for _ in range(2)] == [0, 0]
    write_image(mine := tmp_path / "e" / "preview.png", texture())
    before = mine.read_bytes()
    assert "merbench didn't draw it" in cli(*preview).stderr
    assert "merbench didn't draw it" in cli("predict", "model", "video", "--picture", mine).stderr
    assert mine.read_bytes() == before


@pytest.mark.parametrize("call", ["write_bytes", "replace"])
@pytest.mark.parametrize("step", range(6))
def test_a_folder_is_replaced_whole_or_not_at_all(run, table, monkeypatch, call, step):
    old, new = run(experiment(table, p={"classifier": "majority"})), run(experiment(table, p={"classifier": "knn"}))
    calls, original = iter(range(99)), getattr(Path, call)

    def fail_once(path, argument):
        if next(calls) == step:
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(path, argument)

    with monkeypatch.context() as patch:
        patch.setattr(Path, call, fail_once)
        with pytest.raises(InputError, match="No space left"):
            merbench.Results(old.folder, *list(vars(new).values())[1:]).save("<!-- Written by merbench report -->")
    found, expected = merbench.load(old.folder), old if call == "write_bytes" else new
    assert (found.run, found.predictions.equals(expected.predictions)) == (expected.run, True)
    assert found.leaderboard["uf1"][0] == pytest.approx(expected.leaderboard["uf1"][0])
    assert [path.name for path in old.folder.glob(".*")] in ([], [".lock"])


@pytest.mark.parametrize("others", [{}, {"knn": {"classifier": "knn"}}], ids=["all rows", "one row"])
def test_a_rerun_after_a_typo_keeps_the_last_good_results(run, table, tmp_path, others):
    spec = experiment(table, mine={"classifier": "constant"}, **others)
    good = run(spec, "out", plugins=[constant_plugin(tmp_path / "p.py", 1)]).folder
    before = files(good)
    failed = run(spec, "out", plugins=[constant_plugin(tmp_path / "p.py", "typo")], failing=True)
    assert before.items() <= files(good).items()
    assert "NameError" in merbench.load(failed.folder).failures[0]["error"]
    assert merbench.load(failed.folder).leaderboard["pipeline"].tolist() == list(others)
    run(spec, "out", plugins=[constant_plugin(tmp_path / "p.py", 2)])
    assert (answers(merbench.load(good))["mine"], failed.folder.exists()) == ("c", False)


def test_two_files_with_one_name_are_refused_but_one_may_be_edited_or_moved(run, tmp_path):
    (project := tmp_path / "project").mkdir()
    feature_table(project / "f.npz")
    for classifier in ("svm", "knn"):
        (project / "a.toml").write_text(TOML.format(classifier))
        run(project / "a.toml", "project/out")
    shutil.copytree(project, moved := tmp_path / "moved")
    run(moved / "a.toml", "moved/out")
    shutil.copy(moved / "a.toml", moved / "b.toml")
    with pytest.raises(InputError, match=r"holds the results of .*moved.a\.toml, which has the same name"):
        run(moved / "b.toml", "moved/out")
    assert [path.parent.name for path in moved.glob("out/*/run.json")] == ["e"]


def test_other_data_or_other_pipelines_under_one_name_set_the_earlier_results_aside(run, table, tmp_path):
    other = feature_table(tmp_path / "g.npz", seed=1)
    specs = [
        experiment(table, a={"classifier": "svm"}),
        *(experiment(t, b={"classifier": "knn"}) for t in (table, other)),
    ]
    first, second, third = (run(spec, "out") for spec in specs)
    for name, results in {"test-1": first, "test-2": second, "test": third}.items():
        assert merbench.load(tmp_path / "out" / name).predictions.equals(results.predictions)


@pytest.mark.parametrize(
    "command",
    [
        "run e.toml --out", "fit e.toml --out", "fit e.toml --model", "score out/e/predictions.csv --out",
        "report out --html", "data demo --quick --preview --preview-clips 1 --out",
    ],
)  # fmt: skip
def test_a_place_that_cannot_be_written_gets_a_message(run, cli, table, tmp_path, command):
    (tmp_path / "e.toml").write_text(TOML.format("knn"))
    run(tmp_path / "e.toml", "out")
    result = cli(*command.split(), "e.toml/inside")
    assert (result.exit_code, "error: can't write" in result.stderr) == (2, True)


def test_a_file_system_without_locks_will_do(run, table, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    assert len(merbench.load(run(experiment(table, p={"classifier": "knn"})).folder).predictions) == 45
