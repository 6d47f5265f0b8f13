"""One person or class is one, however it is spelt, in a run and in ``merbench score``."""

import csv
import io
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merbench import InputError
from merbench.core.data.identity import clips_digest, loose, name_key
from merbench.core.data.progress import Progress
from merbench.core.experiment.reading import read_experiment
from merbench.core.methods.registry import Registry
from merbench.core.workflows.inspect import Inspector
from merbench.scoring.scores import score

from helpers import experiment

REGISTRY = Registry()
SAME = [
    ("1", "1.0"), ("1", "1,0"), ("1", "1.000000000000000000e+00"), ("1200", "1.2E+03"), ("006", "'006"),
    ("006", '="006"'), ("s1", "S1"), ("s1", "ｓ１"), ("José", unicodedata.normalize("NFD", "José")), ("a b", "a\xa0 b"),
    ("a-1", "a–1"), ("O'Neil", "O’Neil"), ("ab", "a\u200bb"), ("张三", "张三\u3000"), ("TRUE", "True"),
    ("ab", "ab\0"),
]  # fmt: skip
UNSURE = [
    ("006", "6"), ("s01", "s1"), ("s_1", "s1"), ("a b", "a-b"), ("José", "Jose"), ("José", "JosÃ©"), ("1.10", "1.1"),
    ("1-2", "2-Jan"), ("1-2", "2026-01-02 00:00:00"), ("MAR1", "1-Mar"), ("s01", "sO1"), ("s1", "s1/"), ("s1", "s1."),
    ("s1", "s1 (1)"), ("s1", "s1 - Copy"), ("123456789012", "1.23457E+11"), ("1000", "1,000"),
    ("1", "1,000"), ("s1", "nan"),
]  # fmt: skip
UNSURE_SUBJECTS = [("sub01", "1"), ("s1", "subject 1")]
UNSURE_LABELS = [
    ("neg", "nge"), ("surprise", "suprise"), ("disgust", "digsust"), ("negative", "negetve"), ("others", "other"),
    ("happiness", "happy"), ("negative", "neg"), ("anger", "angry"), ("fear", "feat"),
]  # fmt: skip
DIFFERENT = [
    ("1", "-1"), ("1", "11"), ("1", "1000"), ("1_1", "11"), ("1.5", "15"), ("s1", "p1"), ("AU1", "AU2"), ("III", "VII"),
    ("micro", "macro"), ("positive", "negative"), ("happy", "unhappy"), ("Surprise", "Surprise+Positive"),
    ("高兴", "高傲"), ("x²", "x2"), ("+", "-"),
]  # fmt: skip


def gathered(**options):
    """The clips as a run would take them."""
    plan = read_experiment({"name": "e", "datasets": {"data": options | {"path": str(options["path"])}}})
    found = Inspector(plan, REGISTRY, options["path"].parent / "out", Progress()).inspect(quick=True).corpus
    found.raise_problems()
    return found.samples


def outcomes(tmp_path, column, usual, odd):
    """The names that a run and `score` find when one row of eight spells a name otherwise, or their messages."""
    other = "label" if column == "subject" else "subject"
    table = pd.DataFrame({column: [usual] * 5 + [odd] + ["zzz"] * 2, other: list("ab") * 4, "f": np.arange(8) / 7})
    table.to_csv(tmp_path / "f.csv", index=False, sep="\t")
    table.assign(prediction=table["label"]).to_csv(tmp_path / "p.csv", index=False, sep="\t")
    for read in (
        lambda: {getattr(sample, column) for sample in gathered(use="feature-table", path=tmp_path / "f.csv")},
        lambda: set(score(tmp_path / "p.csv")[0].predictions[column]),
    ):
        try:
            yield read() - {"zzz"}
        except InputError as error:
            yield str(error)


@pytest.mark.parametrize("column", ["subject", "label"])
@pytest.mark.parametrize(("usual", "odd"), SAME)
def test_spellings_that_surely_mean_the_same_are_merged(tmp_path, column, usual, odd):
    assert list(outcomes(tmp_path, column, usual, odd)) == [{usual}] * 2


@pytest.mark.parametrize(
    ("column", "usual", "odd"),
    [("subject", *pair) for pair in UNSURE + UNSURE_SUBJECTS] + [("label", *pair) for pair in UNSURE + UNSURE_LABELS],
)
def test_names_that_may_be_one_are_named_with_their_line(tmp_path, column, usual, odd):
    for message, file in zip(outcomes(tmp_path, column, usual, odd), ("f.csv", "p.csv"), strict=True):
        assert f"{tmp_path / file}, line 7)" in message
        assert f'"{odd.replace("1.23457E+11", "123457000000")}"' in message


@pytest.mark.parametrize("column", ["subject", "label"])
@pytest.mark.parametrize(("usual", "odd"), DIFFERENT)
def test_different_names_stay_different(tmp_path, column, usual, odd):
    assert list(outcomes(tmp_path, column, usual, odd)) == [{usual, odd}] * 2


def test_the_user_can_say_that_similar_names_are_distinct(tmp_path, run):
    names = zip(["s1"] * 4 + ["s01"] * 4, ["other", "others"] * 4, strict=True)
    (tmp_path / "f.csv").write_text(
        "subject,label,f\n" + "\n".join(f"{s},{y},{i / 9}" for i, (s, y) in enumerate(names))
    )
    dataset = {"use": "feature-table", "path": str(tmp_path / "f.csv")}
    with pytest.raises(InputError, match=r'(?s)distinct = \["others"\].*distinct = \["s01"\]'):
        run(experiment(dataset | {"skip_missing": True}, p={"classifier": "knn"}))
    results = run(experiment(dataset | {"distinct": ["s01", "others"]}, p={"classifier": "knn"}))
    assert results.predictions[["fold", "label"]].nunique().tolist() == [2, 2]
    assert score(results.folder / "predictions.csv")[0].scores["uf1"] == results.leaderboard["uf1"][0]


def test_options_find_a_name_under_any_spelling(tmp_path):
    (tmp_path / "f.csv").write_text("subject,label,f\n1,1.0,0.5\n1.0,2,1.5\n2,1,2.5\n3.0,2.0,3.5")
    samples = gathered(use="feature-table", path=tmp_path / "f.csv", exclude=["1", 3], labels={"1": "a", "2": "b"})
    assert [(sample.subject, sample.label) for sample in samples] == [("2", "a")]


def test_clean_names_keep_the_digest_that_stored_results_have():
    clips = [("CASME2", "sub01", "EP02_01f", "negative"), ("cas(me)²", "006", "spNO.1_a_020", "1")]
    assert list(map(loose, clips[1])) == ["cas(me)²", "6", "spno.1_a_20", "1"]
    assert clips_digest(clips) == "84f3c84586bcc717"


CLIPS = [
    (subject, f"clip {i}", label, i + 0.25)
    for i, (subject, label) in enumerate(
        zip(["1", "12", "s-3", "José"] * 3, ["happy", "2", "négatif"] * 4, strict=True)
    )
]
SURE_CHANGES = [
    str,
    str.upper,
    lambda name: f" {name}\xa0",
    lambda name: f"{name}.0" if name.isdigit() else name,
    lambda name: unicodedata.normalize("NFD", name),
    lambda name: name.replace("-", "–").replace("1", "１"),
]
UNSURE_CHANGES = [lambda name: name.replace("1", "01"), lambda name: name.replace("-", "_").replace("é", "e")]
HEADINGS = [
    ["subject", "Subject ID", "PARTICIPANT", "sub"],
    ["clip", "Clip_Name", "Filename"],
    ["label", "Emotion", "class", "Estimated Emotion"],
    ["f"],
]


@settings(max_examples=100)
@given(st.data(), st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252", "gb18030", "xlsx"]))
def test_a_respelt_reordered_and_re_encoded_table_gives_the_same_clips_or_a_message(tmp_path_factory, data, sure, form):
    changes = SURE_CHANGES + UNSURE_CHANGES * (not sure)
    # Excel's own encodings lack some characters.
    lacking = {"cp1252": "\u0301１", "gb18030": "\xa0"}.get(form, "")
    changes = [change for change in changes if set(lacking).isdisjoint(change("é1"))]
    respell = st.sampled_from(changes)
    local = {"José": "张三", "négatif": "消极"} if form == "gb18030" else {}
    rows = [[data.draw(respell)(local.get(s, s)), c, data.draw(respell)(local.get(y, y)), f] for s, c, y, f in CLIPS]
    rows = [[data.draw(st.sampled_from(own)) for own in HEADINGS], *data.draw(st.permutations(rows))]
    order = data.draw(st.permutations(range(4)))
    rows = [["Coded in May"], []] * data.draw(st.booleans()) + [[row[i] for i in order] for row in rows]
    path = tmp_path_factory.mktemp("respelt") / ("t.xlsx" if form == "xlsx" else "t.csv")
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=data.draw(st.sampled_from(",;\t"))).writerows(rows)
        path.write_bytes(text.getvalue().encode(form))
    try:
        samples = sorted(gathered(use="feature-table", path=path), key=lambda sample: sample.load()[0])
    except InputError as error:
        message = str(error)
    else:
        message = ""
        assert {name_key(s.label) for s in samples} == {name_key(local.get(y, y)) for _, _, y, _ in CLIPS} or not sure
        assert [(sample.clip, *sample.load()) for sample in samples] == [(clip, f) for _, clip, _, f in CLIPS]
        # Whichever spelling stands for a name, the clips must fall into the same people and classes.
        for found, position in (([s.person for s in samples], 0), ([s.label for s in samples], 2)):
            assert pd.factorize(np.array(found))[0].tolist() == pd.factorize(np.array(CLIPS)[:, position])[0].tolist()
    assert not message or (not sure and "If they are one, write them alike" in message)
