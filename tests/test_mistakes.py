"""The report's view of the mistakes, against plain loops over the stored predictions."""

import base64
import json
import re
import zlib
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import merbench
from merbench.report import mistake_view, page
from merbench.report.comparisons import comparisons

CLASSES, UNITS = ["left", "right", "<up>"], ["none", "1", "4", "1+4", "4+12"]
# The selection, the number of seeds and the share of random answers.
ROWS = {"good": ("fixed", 3, 0.5), "fair": ("nested", 2, 0.7), "poor": ("fixed", 1, 1), "peeks": ("oracle", 1, 0)}
HONEST = ["good", "fair", "poor"]


def events(rng, kind, true=None, noise=0):
    """Three events that lie far apart. A spotted one may be shifted by too much, left out or misnamed."""
    if true is None:
        return [[100 * n, 100 * n + 9, "micro", *[str(rng.choice(CLASSES))] * (kind == "named")] for n in (1, 2, 3)]
    spotted = []
    for first, last, *words in true:
        fault = rng.integers(4) if rng.random() < noise else 0
        words[1:] = [str(rng.choice(CLASSES))] if fault == 3 and kind == "named" else words[1:]
        spotted += [[first + 6 * (fault == 1), last + 6 * (fault == 1), *words]] * int(fault != 2)
    return spotted


def as_text(value):
    return value if isinstance(value, str) else " ".join(json.dumps(own, default=int) for own in value) or "none"


@pytest.fixture
def stored(cli, tmp_path):
    def stored(kind, rows=ROWS):
        rng, lines, on_videos = np.random.default_rng(1), [], kind in ("events", "named")
        options = UNITS if kind == "units" else CLASSES
        truth = [events(rng, kind) if on_videos else str(rng.choice(options)) for _ in range(36)]
        for name, (selection, seeds, noise) in (rows | {"blind": ("fixed", 1, None)}).items():
            for seed, (i, true) in ((seed, clip) for seed in range(seeds) for clip in enumerate(truth)):
                if noise is None:  # The commonest class of the training side changes with the fold.
                    said = [] if on_videos else options[i // 6 % 2]
                elif on_videos:
                    said = events(rng, kind, true, noise)
                else:
                    said = rng.choice(options) if rng.random() < noise else true
                lines.append((name, selection, seed, f"s{i // 6}", f"c{i}", as_text(true), as_text(said)))
        table = pd.DataFrame(lines, columns=["pipeline", "selection", "seed", "subject", "clip", "label", "prediction"])
        table.assign(dataset="d", fold=table["subject"]).to_csv(tmp_path / "p.csv", index=False)
        result = cli("score", "p.csv", "--out", "out")
        assert result.exit_code == 0, result.output
        results = merbench.load(tmp_path / "out" / "p")
        return results, BeautifulSoup(page.html(comparisons([results])), "html.parser").select_one(".mistakes")

    return stored


def answers_by_loop(results):
    """For each (item, subject, label) and row, what each seed said."""
    found = defaultdict(lambda: defaultdict(list))
    for line in results.predictions.itertuples():
        name, subject = f"d/{line.subject}/{line.clip}", f"d/{line.subject}"
        if not results.target.on_videos:
            found[name, subject, line.label][line.pipeline] += [
                "✓" if line.prediction == line.label else line.prediction
            ]
            continue
        true, spotted = ([*map(json.loads, re.findall(r"\[.*?\]", text))] for text in (line.label, line.prediction))
        for event in true:
            said = "missed"
            for own in spotted:
                shared = len(set(range(event[0], event[1] + 1)) & set(range(own[0], own[1] + 1)))
                if shared:
                    said = "near miss" if shared / (20 - shared) < 0.5 else "✓" if own[-1] == event[-1] else own[-1]
            found[f"{name} {event[0]}–{event[1]}", subject, event[-1]][line.pipeline].append(said)
    return found


def votes(by_row):
    shares = Counter()
    for row in HONEST:
        for said in by_row[row]:
            shares[said] += Fraction(1, len(by_row[row]) * len(HONEST))
    return shares


def cells(table):
    return [[cell.text.strip() for cell in line(["th", "td"])] for line in table("tr")]


def is_percent(text, share):
    return abs(int(re.search(r"(\d+)%", text)[1]) - 100 * share) <= 0.5 + 1e-9


@pytest.mark.parametrize("kind", ["classes", "units", "events", "named"])
def test_the_counts_are_those_of_a_plain_loop(stored, monkeypatch, kind):
    monkeypatch.setattr(mistake_view, "LISTED", 1000)
    results, view = stored(kind)
    answers = answers_by_loop(results)
    shares = {item: votes(by_row) for item, by_row in answers.items()}

    hard = {name: (label, own) for (name, _, label), own in shares.items() if own["✓"] < Fraction(1, 2)}
    listed = cells(view.select_one(".hardest tbody"))
    assert sorted(name for name, *_ in listed) == sorted(hard) != []
    assert (order := [hard[name][1]["✓"] for name, *_ in listed]) == sorted(order)
    for name, label, wrong, commonest in listed:
        own = hard[name][1]
        most = max(share for said, share in own.items() if said != "✓")
        assert (label, own[commonest.rpartition(" (")[0]]) == (hard[name][0], most)
        assert is_percent(wrong, 1 - own["✓"])
        assert is_percent(commonest, most)

    expected = defaultdict(list)
    for (_, subject, label), own in shares.items():
        wrong = {"All": 1 - own["✓"]}
        if kind == "units":
            for unit in ("1", "4", "12"):
                has = unit in label.split("+")
                share = sum(v for said, v in own.items() if said != "✓" and (unit in said.split("+")) != has)
                if has:
                    wrong[f"AU{unit}"] = share
                else:
                    expected["Found where absent", f"AU{unit}"].append(share)
        else:
            wrong[label] = wrong["All"]
        for line, (column, share) in ((line, pair) for line in ("Wrong", subject) for pair in wrong.items()):
            expected[line, column].append(share)
    shown = {}
    for columns, *lines in map(cells, view.select(".grid")):
        shown |= {
            (own[0], column): text for own in lines for column, text in zip(columns[1:], own[1:], strict=True) if text
        }
    assert shown.keys() == expected.keys()
    for key, own in expected.items():
        assert shown[key].endswith(f" of {len(own)}")
        assert is_percent(shown[key], sum(own) / len(own))

    best = [row for row in results.leaderboard["pipeline"] if row in HONEST][:2]
    assert [name.text for name in view.select(".side span")] == best
    groups = defaultdict(list)
    for (name, _, _), by_row in answers.items():
        groups[tuple(2 * by_row[row].count("✓") > len(by_row[row]) for row in best)].append(name)
    assert int(view.select_one(".both").text) == len(groups[True, True])
    by_name = {name: by_row for (name, _, _), by_row in answers.items()}
    for own, key in zip(view.select(".pair .items"), [(True, False), (False, True), (False, False)], strict=True):
        lines = cells(own.tbody)
        assert (int(own.h4.span.text), sorted(line[0] for line in lines)) == (len(groups[key]), sorted(groups[key]))
        for name, _, *texts in lines:
            for row, right, text in zip(best, key, texts, strict=True):
                others = Counter(said for said in by_name[name][row] if said != "✓")
                assert text == "✓" if right else others[text] == max(others.values())


def test_without_a_row_that_counts_no_clip_is_called_hard(stored):
    _, view = stored("classes", {"peeks": ("oracle", 1, 0.5)})
    assert not view.select(".hardest, .grid")
    assert [name.text for name in view.select(".side span")] == ["peeks †", "blind"]


def test_the_menus_hold_only_the_best_of_many_rows_and_keep_room_for_those_chosen_on_test_data(stored, monkeypatch):
    monkeypatch.setattr(mistake_view, "MAX_ANSWERS", 1)
    results, view = stored("classes", {f"row {n}": ("fixed", 1, 0.3) for n in range(14)} | {"peeks": ROWS["peeks"]})
    offered = json.loads(zlib.decompress(base64.b64decode(view["data-answers"])))["rows"]
    assert offered == [*results.leaderboard["pipeline"][:11], "peeks †"]
    assert "Over 14 rows" in view.text
