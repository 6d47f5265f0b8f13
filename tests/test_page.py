"""The report's page: its method × task table, its marks, and how a browser lays it out."""

import base64
import json
import math
import re
import shutil
import zlib
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import f1_score

import merbench
from merbench.core.results import tracking
from merbench.report import page, plots, published, terminal
from merbench.report.comparisons import comparisons, load_all
from merbench.report.curves import curve_svg
from merbench.report.grids import Cell, Grid
from merbench.report.task_tables import task_tables

from browser import CHROMIUM, chromium
from helpers import blobs, experiment, feature_table, write_plugin

PLUGINS = """
class Logs:
    def __init__(self, power: int = 1, spare: int = 0): self.power = power
    def fit(self, X, y, context):
        self.means = np.array([X[y == code].mean(axis=0) for code in range(y.max() + 1)])
        for step in range(3):
            context.log_metric("loss", 3 - step, step)
    def predict(self, X): return (np.abs(X[:, None] - self.means) ** self.power).sum(axis=2).argmin(axis=1)

class Fussy(Logs):
    def fit(self, X, y, context):
        assert len(X) != 18
        Logs.fit(self, X, y, context)
"""
LONG = "光流与双加权直方图的基线方法 </script><b>" + "a_very_long_name_without_any_space_" * 3
PEEKS = {"classifier": "logs", "tune": {"classifier.power": [1, 2]}, "select": "oracle"}
DATABASES = ["SMIC_VIS_cropped", "自发微表情数据库第二版", "a_database_with_a_long_name"]
TASKS = [f"{a}->{b}" for a, b in permutations(DATABASES, 2)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A cross-database run, in which "fussy" fails on two tasks, and one of LOSO with sweeps and nine classes."""
    folder = tmp_path_factory.mktemp("page")
    plugin = write_plugin(folder / "p.py", PLUGINS, classifiers={"logs": "Logs", "fussy": "Fussy"})
    tables = {name: feature_table(folder / f"{i}.npz", subjects=2 + i, seed=i) for i, name in enumerate(DATABASES)}
    across = {
        "name": "across",
        "datasets": tables,
        "protocol": {"use": "cross-database", "tasks": {"first": TASKS[:2], "rest": TASKS[2:]}},
        "pipelines": {LONG: {"classifier": "logs"}, "peeks": PEEKS | {"classifier": "fussy"}},
    }
    across["pipelines"]["fussy"] = {"classifier": "fussy"}
    y, rng = np.tile(np.arange(9), 6), np.random.default_rng(0)
    labels, subjects = np.char.add("a_class_with_a_long_name_", y.astype(str)), np.repeat(list("abcdef"), 9)
    within = experiment(
        None,
        **{LONG: {"classifier": "logs", "sweep": {"classifier.power": [1, 2]}}},
        peeks=PEEKS | {"adapter": "tca", "sweep": {"classifier.spare": [1, 2]}},
        knn={"classifier": "knn"},
    )
    X = 2 * np.eye(9)[y] + rng.normal(size=(54, 9))
    within["datasets"] = {
        name: feature_table(folder / f"{name}.npz", X[i::2], labels[i::2], np.char.add(name, subjects[i::2]))
        for i, name in enumerate("xy")
    }
    titles = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracking, "mirror", lambda *_: None)
        patch.setattr(plots.Illustrator, "domains", lambda *arguments: titles.append(arguments[-1]) or b"")
        results = [merbench.run(own, folder, plugins=[plugin], jobs=1, progress=False) for own in (across, within)]
    return *results, titles


def soup(results):
    return BeautifulSoup((results.folder / "report.html").read_text(encoding="utf-8"), "html.parser")


def test_the_table_of_tasks_comes_first_and_has_scikit_learns_scores(runs):
    results, shown = runs[0], {}
    report = soup(results)
    assert report.find("table").find_parent(class_="overview")
    for table in report.select(".overview > .scroll:not(.paper) table"):
        columns = [heading.text.strip().replace("→", "->") for heading in table.select("thead th")[1:]]
        for line in table.select("tbody tr"):
            name = re.sub(r"^\d+\. | †$", "", line.th.text)
            shown |= {(name, column): cell.text for column, cell in zip(columns, line("td"), strict=True)}
    expected = {}
    for name, rows in results.predictions.groupby("pipeline"):
        scores = {
            task: f1_score(own["label"], own["prediction"], average="macro") for task, own in rows.groupby("task")
        }
        expected |= {(name, task): f"{scores[task]:.3f}" if task in scores else "failed" for task in TASKS}
        for mean, tasks in {"mean": TASKS, "mean first": TASKS[:2], "mean rest": TASKS[2:]}.items():
            expected[name, mean] = f"{np.mean([scores[t] for t in tasks]):.3f}" if set(tasks) <= set(scores) else ""
    assert shown == expected
    assert (shown["fussy", TASKS[0]], shown["fussy", "mean"], shown["fussy", "mean rest"] > "") == ("failed", "", True)
    assert [task.has_attr("open") for task in report.select("details.task")] == [False] * len(TASKS)


def test_runs_share_a_table_only_if_their_tasks_are_the_same(run, tmp_path):
    def plan(names, seeds, **pipelines):
        X, y, subjects = blobs()
        labels = [np.random.default_rng(seed).permutation(y) for seed in seeds]
        tables = [
            feature_table(tmp_path / f"{s}.npz", X + s, own, subjects) for s, own in zip(seeds, labels, strict=True)
        ]
        return experiment(None, "cross-database", **pipelines) | {"datasets": dict(zip(names, tables, strict=True))}

    svm, knn = {"classifier": "svm"}, {"classifier": "knn"}
    first = run(plan("ab", (0, 1), p=svm), "first")
    run(plan("ab", (0, 1), p=knn), "second")
    run(plan("ab", (0, 2), p=svm), "other")
    shutil.copytree(first.folder, tmp_path / "copy" / "test")
    same, other = task_tables(comparisons(load_all(tmp_path / name for name in ("first", "second", "copy", "other"))))
    assert sorted(method.name for method in same.methods) == ["p (first/test)", "p (second/test)"]
    assert [method.name for method in other.methods] == ["p"]


def test_a_published_row_has_only_the_means_whose_tasks_it_has(runs, monkeypatch):
    row = {"name": "Theirs", "selection": "oracle", "citation": "A paper", "note": "", "by_dataset": {}}
    scores = iter([0.1, 0.9])
    monkeypatch.setattr(
        published, "matching", lambda *_: published.Published(rows=[row | {"uf1": s} for s in [next(scores, 0)] if s])
    )
    found = comparisons(runs[:1])
    (theirs,) = (method for method in task_tables(found)[0].methods if method.citation == "A paper")
    assert theirs.means["uf1"] == pytest.approx(
        {"mean first": 0.5, "mean rest": math.nan, "mean": math.nan}, nan_ok=True
    )
    overview = BeautifulSoup(page.html(found), "html.parser").select_one(".overview")
    assert ("(1) A paper" in overview.text, "Theirs" in overview.details.text) == (True, False)
    assert "failed" not in overview.find("th", string="Theirs †, published (1)").parent.text


def test_a_row_chosen_on_test_data_is_marked_wherever_it_is_named(runs, capsys):
    for results, marks in zip(runs[:2], ("†", "† T"), strict=True):
        report = soup(results)
        for settings in report("pre"):
            settings.clear()
        packed = [zlib.decompress(base64.b64decode(view["data-answers"])) for view in report.select(".mistakes")]
        text = str(report) + " ".join(name for own in packed for name in json.loads(own)["rows"])
        assert not re.findall(rf".{{30}}peeks(?!( \[[^]]*\])? {marks}).{{30}}", text, re.DOTALL)
        assert not re.findall(r"(knn|fussy|space_)( \[[^]]*\])? †", text)
        assert "† chosen on test data" in text
        terminal.show_results(results)
        printed = capsys.readouterr().out
        assert not re.findall(r"peeks(?!( \[[^]]*\])? †)", printed)
        assert ("peeks" in printed, "† chosen on test data" in printed) == (True, True)
    headings = {name.find_previous("h3").text for name in report(string=re.compile("peeks"))}
    assert headings >= {"By database", "By subject", "Confusion matrices", "Sweeps", "Training curves", "Settings"}
    assert any(heading.startswith("Pairwise tests") for heading in headings)
    assert all(cell.text.endswith("†") for cell in report.find("figcaption", string="peeks † T: UF1").parent("td"))
    assert [title.split(",")[0] for title in runs[2]] == [f"peeks [classifier.spare={n}] † T" for n in (1, 2)]


@pytest.mark.parametrize("columns", [1, 7, 40])
def test_a_split_grid_keeps_every_column_once_and_in_order(columns):
    names = [f"column {n}" for n in range(columns)]
    pieces = Grid("", "", "", names, [("row", [Cell(name) for name in names])]).pieces(60)
    assert [name for piece in pieces for name in piece.columns] == names
    assert [cell.text for piece in pieces for cell in piece.rows[0][1]] == names
    assert (len(pieces) > 1) == (columns == 40)


@pytest.mark.parametrize("values", [np.zeros(5), np.full(5, 1e9), np.r_[np.zeros(50_000), 1e-7, np.zeros(50_000)]])
def test_a_flat_or_long_curve_is_small_and_keeps_its_peak(values):
    svg = curve_svg(np.arange(len(values)), values)
    heights = {point.split(",")[1] for point in re.search('points="(.*?)"', svg)[1].split()}
    assert (len(heights), len(svg) < 8000) == (len(set(values)), True)


@pytest.fixture(scope="module")
def tab(runs, tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    # A protocol may have any number of scores.
    extra = {f"a_score_of_the_protocol_{n}": 0.5 for n in range(5)}
    run = runs[1].run | {"columns": runs[1].run["columns"] | dict.fromkeys(extra, "high")}
    wide = replace(runs[1], leaderboard=runs[1].leaderboard.assign(**extra), run=run)
    file = (folder := tmp_path_factory.mktemp("browser")) / "report.html"
    file.write_text(page.html(comparisons([runs[0], wide])), encoding="utf-8")
    with chromium(folder / "profile") as tab:
        tab.open(file)
        tab.value("all('details').forEach(part => part.open = true)")
        tab.wait_for("!document.querySelector('select[hidden]')")
        yield tab


# A4 is 703 pixels wide between its margins.
@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (1300, "screen"), (703, "print")])
def test_nothing_is_cut_off(tab, width, media):
    tab.show(width, media)
    assert tab.value("document.documentElement.scrollWidth") == width
    # A phone may scroll a grid, but not to reach the main score.
    boxes = "td, th, th div, pre, .scroll:has(.board)" + ", .scroll" * (width > 390)
    assert tab.value(f"all('{boxes}').filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)") == []
    ends = tab.value(
        "all('.board td:nth-child(3), .overview td:nth-child(2)').map(e => e.getBoundingClientRect().right)"
    )
    assert 0 < max(ends) <= width
    headings = tab.value(
        "all('.overview > .scroll thead th').filter(e => e.offsetWidth).map(e => e.textContent.trim())"
    )
    assert [heading.replace("→", "->") for heading in headings if "→" in heading] == TASKS * 2
    assert headings.count("Method") == (4 if media == "print" else 2)


@pytest.mark.parametrize(("media", "scheme"), [("screen", "light"), ("screen", "dark"), ("print", "dark")])
def test_text_stands_out_from_the_strongest_shade(tab, media, scheme):
    """By the contrast ratio of WCAG 2."""
    tab.show(1300, media, scheme)
    colours = tab.value(
        "(s => [s.color, s.backgroundColor, s.getPropertyValue('--blue')])(getComputedStyle(document.body))"
    )
    rgb = np.array([re.findall(r"\d+", colour) for colour in colours], dtype=float) / 255
    text, paper, blue = np.where(rgb < 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]
    assert (paper < text) == ((media, scheme) == ("screen", "dark"))
    assert (max(text, blue) + 0.05) / (min(text, blue) + 0.05) >= 4.5


def test_the_reader_chooses_the_two_rows_that_are_compared(tab, runs):
    chosen = ["peeks [classifier.spare=2] † T", f"{LONG} [classifier.power=1]"]
    shown = tab.value(f"""(view => {{
        all('select', view).forEach((menu, i) => {{ menu.value = {json.dumps(chosen)}[i]; menu.onchange(); }});
        all('button', view).forEach(button => button.click());
        return all('tbody', view).map(body => [...body.rows].map(row => [...row.cells].map(cell => cell.textContent)));
    }})(all('.pair').at(-1))""")
    a, b = (runs[1].predictions.query(f"variant == 'classifier.{point}'") for point in ("spare=2", "power=1"))
    expected = {(True, False): [], (False, True): [], (False, False): [], (True, True): []}
    for one, other in zip(a.itertuples(), b.itertuples(), strict=True):
        said = ["✓" if own.prediction == own.label else own.prediction for own in (one, other)]
        expected[said[0] == "✓", said[1] == "✓"].append([f"{one.dataset}/{one.subject}/{one.clip}", one.label, *said])
    assert list(map(sorted, shown)) == list(map(sorted, expected.values()))[:3]
    assert max(map(len, shown)) > page.LISTED
