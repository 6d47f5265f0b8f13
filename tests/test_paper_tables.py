"""``merbench table``. Numbers are read back from each format, and held against scikit-learn or a plain loop."""

import csv
import io
import random
import re
import shutil
import statistics
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from markdown_it import MarkdownIt
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score

import merbench
from merbench import InputError
from merbench.cli import main
from merbench.core.results import tracking
from merbench.report import documents
from merbench.report.comparisons import comparisons, load_all
from merbench.report.latex import writer
from merbench.report.layouts.renaming import renamed
from merbench.report.layouts.table import Row, Table
from merbench.report.text_table import Cell, Heading, Section, TextTable

from helpers import blobs, feature_table, write_plugin

FORMATS = ("latex", "markdown", "csv")
ODD = "=cmd|'x'!A0 <b>a</b> 5% $x_1$ & \\end{tabular} *é* [y](z) `a` --"
CHINESE = "光流与双加权直方图的基线方法"
LONG = "a_very_long_name_without_any_space_" * 3
UF1, UAR = partial(f1_score, average="macro"), partial(recall_score, average="macro")
EMOTIONS = ["negative", "positive", "surprise"]
UNITS = [1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17]
PAIRS = [
    f"{source}->{target}" for source in ("CASME2", "HS", "VIS", "NIR") for target in ("CASME2", "HS", "VIS", "NIR")
]
TASKS = [task for task in PAIRS if len(set(task.split("->"))) == 2]
GROUPS = {"type-1": [t for t in TASKS if "CASME2" in t], "type-2": [t for t in TASKS if "CASME2" not in t]}
PLUGIN = """
class Noisy:
    def __init__(self, noise=0.5, scale=1, fails_on=0, random_state=None):
        self.noise, self.scale, self.fails_on, self.seed = noise, scale, fails_on, random_state
    def fit(self, X, y):
        if len(X) == self.fails_on:
            raise ValueError("on purpose")
    def predict(self, X):
        noise = np.random.default_rng(self.seed).normal(size=(len(X), 3))
        return (self.scale * X[:, :3] + self.noise * noise).argmax(axis=1)
"""


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def events(seed):
    """Long videos of two databases. Events lie far apart, so an interval can hit only one."""
    rng, lines = random.Random(seed), []
    for video in range(8):
        for i in range(6):
            onset, kind = (
                200 * i + rng.randrange(8),
                ("micro", "macro")[i % 2 if seed == 0 else rng.random() < 0.1 + 0.8 * (i % 2)],
            )
            emotion = EMOTIONS[(video + i + (seed > 0 and rng.random() < 0.3)) % 3]
            if seed == 0 or rng.random() < 0.9:
                lines.append((f"db{video // 4}", f"s{video // 2}", f"v{video}", onset, onset + 14, kind, emotion))
    return pd.DataFrame(lines, columns=["dataset", "subject", "video", "onset", "offset", "type", "emotion"])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """An ``--out`` folder with results for every layout."""
    data = tmp_path_factory.mktemp("tables")
    plugin = write_plugin(data / "noisy.py", PLUGIN, classifiers={"noisy": "Noisy"})

    def datasets(*names):
        return {n: feature_table(data / f"{i}.npz", *blobs(3, 6 + i, seed=i)) for i, n in enumerate(names)}

    def run(name, **plan):
        merbench.run({"name": name, **plan}, data / "out", jobs=1, plugins=[plugin], progress=False)

    def noisy(**parameters):
        return {"classifier": {"use": "noisy", **parameters}}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracking, "mirror", lambda *_: None)
        peeking = noisy() | {"tune": {"classifier.noise": [0, 0.1, 0.2, 0.3]}, "select": "oracle-per-fold"}
        pipelines = {ODD: noisy(noise=1), CHINESE: noisy(noise=2), LONG: noisy(noise=1), "peeking": peeking}
        run("loso", datasets=datasets("one", "数据_2"), seeds=[0, 1], pipelines=pipelines)
        grid = {"classifier.noise": [0.5, 2], "classifier.scale": [1, 2, 3]}
        pipelines = {
            "two": noisy() | {"sweep": grid},
            "three": noisy() | {"sweep": grid | {"classifier.fails_on": [0, 12]}},
            "p": noisy(noise=1) | {"sweep": {"classifier.scale": [1, 2]}},
            "q": noisy(noise=3) | {"sweep": {"classifier.scale": [1, 2]}},
        }
        run("sweep", datasets=datasets("one"), pipelines=pipelines)
        own = datasets("CASME2", "HS", "VIS", "NIR")
        own |= {name: own[name] | {"people": "smic"} for name in ("VIS", "NIR")}
        pipelines = {"plain": noisy(), "fails": noisy(fails_on=21), "adapted": noisy() | {"adapter": "zscore"}}
        run(
            "cross",
            datasets=own,
            protocol={"use": "cross-database", "tasks": GROUPS},
            seeds=[0, 1],
            pipelines=pipelines,
        )

    events(0).to_csv(data / "truth.csv", index=False)
    true = np.random.default_rng(0).random((40, len(UNITS))) < 0.3
    for seed, selection in enumerate(("fixed", "unknown", "oracle"), 1):
        guess = true ^ (np.random.default_rng(seed).random(true.shape) < 0.2)
        labels, guesses = (["+".join(map(str, np.compress(r, UNITS))) or "none" for r in m] for m in (true, guess))
        table = pd.DataFrame({"subject": np.arange(40) // 8, "label": labels, "prediction": guesses})
        table.to_csv(data / f"units{seed}.csv", index=False)
        events(seed).to_csv(data / f"spots{seed}.csv", index=False)
        for file, options in ((f"units{seed}.csv", []), (f"spots{seed}.csv", ["--truth", data / "truth.csv"])):
            done = command("score", data / file, *options, "--selection", selection, "--out", data / "out")
            assert done.exit_code == 0, done.output
    return data / "out"


def markdown_tables(text):
    page = BeautifulSoup(MarkdownIt().enable("table").render(text), "html.parser")
    return [[row.find_all(["th", "td"]) for row in table.find_all("tr")] for table in page.find_all("table")]


def number(text):
    return float(found[0]) if (found := re.search(r"\d+\.?\d*", text)) else np.nan


def numbers(text, format):
    """For each table, the numbers of each row. The panels of a LaTeX table are joined again."""
    if format == "markdown":
        return [[[number(c.text) for c in row[1:]] for row in t[1:] if not row[0].em] for t in markdown_tables(text)]
    if format == "csv":
        frame = pd.read_csv(io.StringIO(text))
        scores = [name for name in frame.loc[:, "note":].columns[1:] if not name.endswith(" std")]
        return [own[scores].to_numpy().tolist() for _, own in frame.groupby("table", sort=False)]
    tables = []
    for body in text.split(r"\caption")[1:]:
        panels = (panel.partition(r"\midrule")[2].splitlines() for panel in body.split(r"\toprule")[1:])
        cells = ([[number(c) for c in line.split(" & ")[1:]] for line in panel if " & " in line] for panel in panels)
        tables.append([np.concatenate(parts) for parts in zip(*cells, strict=True)])
    return tables


def assert_printed(results, format, expected, *, percent=False, decimals=4, **options):
    found = numbers(merbench.table(results, format=format, **options), format)
    scale, tolerance = (1, 1e-12) if format == "csv" else (100 if percent else 1, 0.5001 * 10**-decimals)
    np.testing.assert_allclose(np.array(found), scale * np.array(expected), rtol=0, atol=tolerance)


def by_seed(predictions, metric, **where):
    for column, value in where.items():
        predictions = predictions[predictions[column] == value]
    return [metric(own["label"].tolist(), own["prediction"].tolist()) for _, own in predictions.groupby("seed")]


def mean(predictions, metric, **where):
    return np.mean(by_seed(predictions, metric, **where) or np.nan)


def as_frame(results, *arguments, **options):
    return pd.read_csv(io.StringIO(merbench.table(results, *arguments, format="csv", **options))).set_index("name")


def test_megc_has_scikit_learns_scores(out):
    results, names = merbench.load(out / "loso"), [CHINESE, ODD, LONG, "peeking"]
    parts = [{}, {"dataset": "one"}, {"dataset": "数据_2"}]
    expected = [[mean(results.predictions, m, pipeline=n, **part) for part in parts for m in (UF1, UAR)] for n in names]
    for format in FORMATS:
        assert_printed(results, format, [expected], pipelines=names)


def test_the_spread_is_that_of_the_seeds_and_a_databases_interval_is_that_of_its_clips_alone(out):
    results = merbench.load(out / "loso")
    row, own = as_frame(results, intervals=True).loc[CHINESE], results.predictions.query("pipeline == @CHINESE")
    spread = statistics.stdev(by_seed(own, UAR, dataset="one"))
    assert row["one UAR std"] == pytest.approx(spread) != 0
    for group, clips in (("Full", own), ("one", own.query("dataset == 'one'"))):
        alone = merbench.score(clips)
        assert [row[f"{group} UF1 low"], row[f"{group} UF1 high"]] == pytest.approx(
            [alone["uf1_low"], alone["uf1_high"]]
        )
    cell = f"{row['one UAR']:.4f} ±{spread:.4f} ({row['one UAR low']:.2f}–{row['one UAR high']:.2f})"
    assert cell in merbench.table(results, format="markdown", intervals=True)
    assert "±" not in merbench.table(results, format="markdown", spread=False)


def test_ties_are_bold_and_a_row_chosen_on_test_data_is_not(out):
    text = merbench.table(out / "loso", format="markdown")
    ((_, first, second, third, title, peeking),) = markdown_tables(text)
    assert number(peeking[1].text) > number(first[1].text) == number(second[1].text) > number(third[1].text)
    assert [bool(row[1].strong) for row in (first, second, third, peeking)] == [True, True, False, False]
    assert (title[0].text, peeking[0].text) == ("Chosen on test data", "peeking †")
    assert "† chosen on test data" in text
    assert not re.search("[TPW] = |SYNTHETIC", text)
    assert "†" not in merbench.table(out / "loso", format="markdown", pipelines=LONG)
    assert r"\textbf" not in next(line for line in merbench.table(out / "loso").splitlines() if "peeking" in line)
    assert as_frame(out / "loso")["chosen_on_test_data"].tolist() == [False, False, False, True]


def test_tasks_have_scikit_learns_scores_and_a_failed_task_has_no_mean(out):
    results, names, expected = merbench.load(out / "cross"), ["fails", "adapted", "plain"], []
    for name in names:
        one, two = ([mean(results.predictions, UAR, pipeline=name, task=t) for t in own] for own in GROUPS.values())
        expected.append([*one, np.mean(one), *two, np.mean(two), np.mean(one + two)])
    assert np.isnan(expected).sum(axis=1).tolist() == [6, 0, 0]
    for format in FORMATS:
        assert_printed(results, format, [expected], percent=True, decimals=2, pipelines=names, scores="uar")
    seeds = np.mean([by_seed(results.predictions, UF1, pipeline="plain", task=task) for task in TASKS], axis=0)
    assert as_frame(results).loc["plain", "Mean std"] == pytest.approx(statistics.stdev(seeds)) != 0


def test_the_marks_of_tasks_are_explained_and_failures_go_to_stderr(out):
    printed = command("table", out / "cross", "--format", "markdown")
    ((header, *rows),) = markdown_tables(printed.stdout)
    assert [cell.text for cell in header if cell.text.endswith(" P")] == ["VIS→NIR P", "NIR→VIS P"]
    assert ([row[0].text for row in rows].count("adapted T"), rows[-1][0].text) == (1, "fails")
    assert [cell.text for cell in rows[-1]].count("failed") == 3
    assert re.findall("([TPW]) = ", printed.stdout) == ["T", "P"]
    assert printed.stdout == merbench.table(out / "cross", format="markdown")
    assert "fails failed" in printed.stderr


def test_the_report_starts_with_the_tasks_and_marks_each_row_chosen_on_test_data(out):
    found = comparisons(load_all([out / "loso", out / "cross"]))
    markdown, latex = documents.markdown(found), documents.latex(found)
    first = markdown_tables(markdown)[0]
    assert [cell.text for cell in first[0]][:2] == ["Method", "CASME2→HS"]
    assert "12 tasks" in latex.split(r"\caption")[1]
    assert ("| peeking † |" in markdown, r"peeking $\dagger$ &" in latex) == (True, True)


def test_an_ablation_has_scikit_learns_scores(out):
    results = merbench.load(out / "sweep")

    def score(metric, pipeline, **point):
        variant = ", ".join(f"classifier.{key}={value}" for key, value in point.items())
        return mean(results.predictions, metric, pipeline=pipeline, variant=variant)

    check = partial(assert_printed, results, layout="ablation")
    two = [[score(UF1, "two", noise=noise, scale=scale) for noise in (0.5, 2)] for scale in (1, 2, 3)]
    for format in FORMATS:
        check(format, [two], pipelines="two")
    check("markdown", [np.transpose(two)], pipelines="two", rows="classifier.noise")
    # One key alone has the scores across, or the pipelines if there are several.
    check("latex", [[[score(m, "p", scale=s) for m in (UF1, UAR, accuracy_score)] for s in (1, 2)]], pipelines="p")
    both = [[score(m, name, scale=s) for name in "qp" for m in (accuracy_score, UAR)] for s in (1, 2)]
    check("latex", [both], pipelines=["q", "p"], scores=["accuracy", "uar"])
    # A third key joins the rows. Its second value fails.
    three = [[score(UF1, "three", noise=n, scale=s, fails_on=f) for n in (0.5, 2)] for f in (0, 12) for s in (1, 2, 3)]
    assert np.isnan(three).sum() == 6
    check("markdown", [three], pipelines="three", columns="classifier.noise")
    scale, noise = np.unravel_index(np.argmax(two), (3, 2))
    note = merbench.table(results, "ablation", "markdown", pipelines="two").splitlines()[-1]
    assert f"(classifier.noise={(0.5, 2)[noise]}, classifier.scale={scale + 1})" in note
    assert "picked on test data" in note


def test_units_have_scikit_learns_scores(out):
    folders, expected = [out / f"units{seed}" for seed in (1, 2, 3)], []
    for folder in folders:
        own = merbench.load(folder).predictions
        sides = [[[str(u) in text.split("+") for u in UNITS] for text in own[c]] for c in ("label", "prediction")]
        expected.append([*f1_score(*sides, average=None), f1_score(*sides, average="macro")])
    for format in FORMATS:
        assert_printed(folders, format, [expected], percent=True, decimals=1, pipelines=[f.name for f in folders])
    assert "is not known for units2." in merbench.table(out, "units")


def slow_spotting(truth, spotted):
    scores, named = [], []
    for kinds in (["micro"], ["macro"], ["micro", "macro"]):
        true, own = ([e for e in table.itertuples() if e.type in kinds] for table in (truth, spotted))
        named = []
        for a in true:
            for b in own:
                first, second = set(range(a.onset, a.offset + 1)), set(range(b.onset, b.offset + 1))
                if (a.video, a.type) == (b.video, b.type) and len(first & second) / len(first | second) >= 0.5:
                    named.append((a.emotion, b.emotion))
        tp = len(named)
        scores += [tp, len(own) - tp, len(true) - tp, tp / len(own), tp / len(true), 2 * tp / (len(own) + len(true))]
    p, r = (m(*zip(*named, strict=True), labels=EMOTIONS, average="macro") for m in (precision_score, recall_score))
    return [*scores, 2 * p * r / (p + r), scores[-1] * 2 * p * r / (p + r)]


def test_spotting_has_the_counts_of_a_slow_loop(out):
    parts = ["dataset == 'db0'", "dataset == 'db1'", "onset >= 0"]
    expected = [[slow_spotting(events(0).query(p), events(seed).query(p)) for seed in (1, 2, 3)] for p in parts]
    folders = [out / f"spots{seed}" for seed in (1, 2, 3)]
    for format in FORMATS:
        assert_printed(folders, format, expected, pipelines=[folder.name for folder in folders])
    _, first, second, *_ = markdown_tables(merbench.table(folders, format="markdown"))[-1]
    false_alarms = [number(row[2].text) for row in (first, second)]
    assert [bool(row[2].strong) for row in (first, second)] == [n == min(false_alarms) for n in false_alarms]


def test_ststnets_log_stands_beside_its_published_row(real_data, tmp_path):
    command("score", real_data / "megc2019-flow" / "STSTNet_logfile.txt", "--out", tmp_path, "--name", "log")
    table = as_frame(tmp_path)
    columns = [f"{group} UF1" for group in ("Full", "SMIC", "CASME II", "SAMM")]
    assert table.loc["log", columns].tolist() == pytest.approx([0.7353, 0.6801, 0.8382, 0.6588], abs=5e-5)
    assert table.loc["STSTNet", columns].tolist() == [0.7353, 0.6801, 0.8382, 0.6588]
    text = merbench.table(tmp_path, format="markdown")
    assert ("| FeatRef (1) | **0.7838** |" in text, "| HTNet † (1) | 0.8603 |" in text) == (True, True)
    assert re.search(r"\n\(1\) .*Liong et al. 2019", text)
    assert as_frame(tmp_path, published=False).index.tolist() == ["log"]


def test_other_clips_get_a_table_of_their_own_and_a_copy_adds_nothing(out, tmp_path):
    shutil.copytree(out / "loso", tmp_path / "copy")
    printed = command("table", out, tmp_path, "--layout", "megc", "--format", "csv")
    assert sorted(pd.read_csv(io.StringIO(printed.stdout)).groupby("table").size()) == [4, 16]
    assert ("There are 2 tables" in printed.stderr, "doesn't fit cross" in printed.stderr) == (True, True)


def test_rows_of_one_name_from_folders_of_one_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "mirror", lambda *_: None)
    data = {name: feature_table(tmp_path / f"{name}.npz", *blobs(3, 6, seed=i)) for i, name in enumerate("ab")}
    for protocol, layout in (("loso", "megc"), ("cross-database", "tasks")):
        for machine, C in (("laptop", 1), ("cluster", 2)):
            plan = {"name": "x", "datasets": data, "protocol": protocol}
            plan["pipelines"] = {"svm": {"classifier": {"use": "svm", "C": C}}}
            merbench.run(plan, tmp_path / layout / machine / "runs", jobs=1, progress=False)
        found = as_frame(sorted((tmp_path / layout).glob("*/runs")), layout)
        assert sorted(found.index) == ["svm (cluster/runs/x)", "svm (laptop/runs/x)"]


def test_a_file_scored_by_two_rules_gives_the_tables_of_both(out, tmp_path):
    for overlap in ("0.5", "0.9"):
        options = ["--truth", out.parent / "truth.csv", "--overlap", overlap, "--out", tmp_path / overlap]
        assert command("score", out.parent / "spots1.csv", *options).exit_code == 0
    loose, strict = (as_frame(tmp_path / overlap).iloc[:, -1].tolist() for overlap in ("0.5", "0.9"))
    assert loose[0] > strict[0]
    assert as_frame([tmp_path / "0.5", tmp_path / "0.9"]).iloc[:, -1].tolist() == loose + strict


def test_a_runs_predictions_keep_their_marks_when_they_are_scored_again(out, tmp_path):
    assert command("score", out / "cross" / "predictions.csv", "--out", tmp_path).exit_code == 0
    before, after = (
        merbench.load(folder)
        .leaderboard.set_index(["pipeline", "task"])[["transductive", "shared_people"]]
        .sort_index()
        for folder in (out / "cross", tmp_path / "predictions")
    )
    assert before.any().all()
    pd.testing.assert_frame_equal(before, after)


@pytest.mark.parametrize("name", ["leaderboard.csv", "predictions.csv"])
@pytest.mark.parametrize("released", [False, True])
def test_a_half_copied_folder_is_refused(out, tmp_path, name, released):
    whole = Path(__file__).parent / "released" / "0.1.0" / "results" if released else out / "loso"
    file = shutil.copytree(whole, tmp_path / "copy") / name
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:-1]))
    for printed in (command(verb, file.parent) for verb in ("table", "report")):
        assert (printed.exit_code, printed.stdout, "cut short" in printed.stderr) == (2, "", True)


def test_results_that_a_failed_run_left_in_place_are_said_to_be_older(out, tmp_path, capsys):
    shutil.copytree(out / "loso", tmp_path / "loso")
    assert "later run" not in command("table", tmp_path).stderr
    shutil.copytree(out / "loso", tmp_path / "loso" / "incomplete")
    assert all("later run failed" in command(verb, tmp_path).stderr for verb in ("table", "report"))
    merbench.table(tmp_path)
    assert "later run failed" in capsys.readouterr().err


def test_one_point_of_a_sweep_has_its_warning_and_renaming_spares_the_captions_counts(out):
    assert "best point of a sweep" in merbench.table(out / "sweep", "megc", pipelines="p [classifier.scale=2]")
    assert "sweep" not in merbench.table(out / "loso")
    table = Table(
        "UF1 of mean", "two: the mean over 2 tasks, 2,002 clips", [], [Row("2", [], "fixed", "", 1)], [], False, []
    )
    (new,) = renamed([table], {"2": "small", "mean": "MEAN", "two": "Two"})
    assert (new.scores, new.subject) == ("UF1 of MEAN", "Two: the mean over 2 tasks, 2,002 clips")
    assert new.rows[0].name == "small"


def test_results_of_the_first_release_give_a_table():
    results = merbench.load(Path(__file__).parent / "released" / "0.1.0" / "results")
    names = results.leaderboard["pipeline"].tolist()
    expected = [[mean(results.predictions, metric, pipeline=name) for metric in (UF1, UAR)] for name in names]
    assert_printed(results.folder, "latex", [expected], pipelines=names)


def test_names_stay_text_and_can_be_replaced(out):
    results, names = merbench.load(out / "loso"), [ODD, CHINESE, LONG]
    (rows,) = markdown_tables(merbench.table(results, format="markdown", pipelines=names))
    assert [row[0].text for row in rows[1:]] == names
    _, *lines = csv.reader(io.StringIO(merbench.table(results, format="csv", pipelines=names)))
    assert [line[1] for line in lines] == [f"'{ODD}", CHINESE, LONG]
    latex = merbench.table(results).replace(r"\allowbreak{}", "")
    assert r"5\% \$x\_1\$ \& \textbackslash{}end\{tabular\}" in latex
    assert rf"\mbchinese{{{CHINESE}}}{{[U+5149 6D41 " in latex
    latin = merbench.table(results, rename={CHINESE: "Ours", "数据_2": "two"})
    assert (latin.isascii(), "Ours" in latin) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cross --layout megc", "Use --layout tasks."),
        ("sweep --layout units", "Use --layout megc or ablation."),
        ("sweep", "several layouts fit"),
        ("loso --pipeline peking", 'Did you mean "peeking"?'),
        ("loso --score war", 'no score "war"'),
        ("loso --rename nobody x", 'called "nobody"'),
        ("loso --decimals -1", "from 0 to 8"),
        ("sweep --rows classifier.nois", 'Did you mean "classifier.noise"?'),
        ("sweep --rows pipeline --columns pipeline", "two different keys"),
        ("sweep --layout megc --rows classifier.noise", "for the layout ablation"),
        ("nowhere", "there are no results"),
    ],
)
def test_bad_input_is_named(out, arguments, message):
    folder, *options = arguments.split()
    printed = command("table", out / folder, *options)
    assert (printed.exit_code, printed.stdout, message in printed.stderr) == (2, "", True), printed.stderr


def test_python_gets_the_same_errors(out):
    with pytest.raises(InputError, match='Did you mean "latex"'):
        merbench.table(out / "loso", format="LaTeX")
    with pytest.raises(InputError, match="can't show plain"):
        merbench.table([out / "loso", out / "cross"], "megc", pipelines=["peeking", "plain"])


def random_table(seed):
    """Of any size up to 50 columns or 150 rows, with the widest letters and characters of every sort."""
    rng = random.Random(seed)

    def name():
        letters = rng.choice(["WM@%m", "il. ", "[*]{}\\#$&^_~<>|\"'`-,", "光流é Жλ😀\u200f\x07", "abcdefgh ijk=_01"])
        return rng.choice("[*x") + "".join(rng.choices(letters, k=rng.choice([2, 8, 30, 70])))

    columns, rows = rng.choice([(2, 150), (5, 60), (9, 30), (25, 12), (50, 4)])
    after, groups = ("±0.0123", "(0.67–0.81)")[: rng.randrange(3)], [rng.choice(["", name()]) for _ in range(columns)]
    headings = [Heading(name(), groups[i // 3], marks=rng.choice(["", "P"])) for i in range(columns)]
    lines = [[Cell(name(), "†TW"), *[Cell("0.8888", "", True, after)] * columns] for _ in range(rows)]
    sections = [Section("", lines[:2]), Section("Chosen on test data", lines[2:])]
    return TextTable(name(), [Heading(name(), left=True), *headings], sections, [name(), name()])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_every_layout_fits_a_two_column_article(out, tmp_path):
    fragments = [
        merbench.table(out / "loso", intervals=True),
        merbench.table(out / "sweep", "megc"),
        merbench.table(out / "sweep", "ablation", intervals=True),
        merbench.table(out / "cross"),
        merbench.table(out / "cross", scores=["accuracy", "uar"], intervals=True),
        merbench.table(out.glob("units*"), intervals=True),
        merbench.table(out.glob("spots*"), intervals=True),
        *(writer.fragment([random_table(seed)], f"random{seed}") for seed in range(8)),
    ]
    assert all(text.startswith("% Needs \\usepackage{booktabs}\n") for text in fragments)
    assert [r"\begin{table*}" in text for text in (fragments[0], merbench.table(out / "sweep", "ablation"))] == [1, 0]
    body = "Text.\\clearpage\n".join(fragments)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn,a4paper]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}",
        encoding="utf-8",
    )
    options = ["-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode"]
    compiled = subprocess.run(["pdflatex", *options, "paper.tex"], cwd=tmp_path, capture_output=True, check=False)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert compiled.returncode == 0, log[-1000:]
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)
