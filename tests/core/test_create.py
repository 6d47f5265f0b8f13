"""`merbench.create` gives what a run gives."""

import copy

import numpy as np
import pytest

import merbench

import layouts
from helpers import TINY, blobs, experiment, feature_table


def test_the_composite_has_the_442_clips_of_a_run(real_data, tmp_path, run):
    tables = {
        name: {"path": getattr(layouts, name)(real_data, tmp_path / name), "labels": "megc2019"}
        for name in ("casme2", "samm", "smic")
    }
    datasets = {name: merbench.create("dataset", name, **options) for name, options in tables.items()}
    listed = [sample.id for dataset in datasets.values() for sample in dataset.samples()]
    left_out = [id for dataset in datasets.values() for ids in dataset.left_out().values() for id in ids]
    everything = [sample.id for dataset in datasets.values() for sample in dataset.reader.samples()]
    assert (len(listed), len(everything), sorted(listed + left_out)) == (442, 578, sorted(everything))
    assert [dataset.published()["clips"] for dataset in datasets.values()] == [145, 133, 164]

    spec = {"datasets": {name: {"use": name, **options} for name, options in tables.items()}}
    pipeline = {"features": {"use": "frames", "frames": 2, "size": 4}, "classifier": "majority"}
    used = run(spec | {"pipelines": {"p": pipeline}}).predictions
    assert sorted(used["subject"] + "/" + used["clip"]) == sorted(listed)


def test_the_options_of_a_table_work_as_in_a_run(tmp_path, run):
    X, y, subjects = blobs()
    y, subjects = y.astype("U9"), subjects.astype("U9")
    y[0], subjects[subjects == "s4"] = "A", "s03"
    table = feature_table(tmp_path / "f.npz", X, y, subjects)
    options = {"exclude": ["s1"], "people": "lab", "distinct": ["s03"]}
    dataset = merbench.create("dataset", "feature-table", path=table["path"], **options)
    used = run(experiment(table | options, p={"classifier": "majority"})).predictions
    assert {(s.subject, s.clip, s.label) for s in dataset.samples()} == set(
        zip(used["subject"], used["clip"], used["label"], strict=True)
    )
    assert {s.person for s in dataset.samples() if not s.problem} == {"lab/s0", "lab/s2", "lab/s3", "lab/s03"}
    assert dataset.left_out() == {"The experiment excludes them": [s.id for s in dataset.reader.samples()[9:18]]}
    doubted = merbench.create("dataset", "feature-table", path=table["path"]).samples()
    assert any("leading zeros" in sample.problem for sample in doubted)


def test_a_clip_that_cannot_be_used_says_so_until_it_is_skipped(tmp_path):
    layouts.draw(tmp_path / "here", "{}.png", range(3))
    (table := tmp_path / "m.csv").write_text("subject,clip,label,path\ns1,one,a,here\ns2,two,b,gone")
    samples = merbench.create("dataset", "manifest", path=table).samples()
    assert [(s.id, s.dataset, bool(s.problem)) for s in samples] == [("s1/one", "", False), ("s2/two", "", True)]
    skipping = merbench.create("dataset", "manifest", path=table, skip_missing=True)
    assert [sample.id for sample in copy.copy(skipping).samples()] == ["s1/one"]
    assert list(skipping.left_out().values()) == [["s2/two"]]


def test_long_videos_can_be_excluded():
    options = {key: value for key, value in TINY.items() if key != "use"}
    first, *others = np.unique([v.subject for v in merbench.create("dataset", "synthetic", **options).videos()])
    dataset = merbench.create("dataset", "synthetic", exclude=str(first), **options)
    assert sorted({video.subject for video in dataset.videos()}) == others
    assert list(dataset.left_out(videos=True).values()) == [
        [v.id for v in dataset.reader.videos() if v.subject == first]
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["nobody"]}, '^synthetic: exclude: no clip, subject or database "nobody"'),
        ({"skip_missing": "yes"}, '^synthetic: skip_missing = "yes": it should be'),
        ({"subject": 3}, '^synthetic: no parameter "subject". Did you mean "subjects"'),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(merbench.InputError, match=message):
        merbench.create("dataset", "synthetic", **options).samples()
