"""Action units in a user's own tables and arrays, and in the drawn faces."""

import numpy as np
import pandas as pd
import pytest

import merbench
from merbench import InputError, create
from merbench.action_units import CD6ME_UNITS, units_in

import layouts
from helpers import BI_WOOF, TINY, experiment, texture, write_image, write_plugin

UNITS = {"labels": "action-units"}
WRITTEN, LABELS = ["AU7+L4B", "4+17", "none", "12.0", "38"], ["4+7", "4+17", "none", "12", "none"]


def labels(name, path, **options):
    return [sample.problem or sample.label for sample in create("dataset", name, path=path, **options).samples()]


def table(path, /, **columns):
    pd.DataFrame({"subject": "s1", "clip": list("abcde")} | columns).to_csv(path, index=False)
    return path


def images(folder):
    for seed, clip in enumerate("abcde"):
        write_image(folder / f"s1_{clip}.png", np.dstack([texture(8, 8, seed=seed)] * 3))


@pytest.mark.parametrize("heading", ["action_units", "AU", "Action Units"])
def test_each_table_needs_only_a_column_of_action_units(tmp_path, heading):
    np.save(tmp_path / "flows.npy", np.zeros((5, 8, 8, 2)))
    path = table(tmp_path / "t.csv", path="flows.npy", f=np.arange(5) / 2, **{heading: WRITTEN})
    images(tmp_path)
    assert labels("manifest", path, **UNITS) == labels("flow-images", tmp_path, **UNITS) == LABELS
    samples = create("dataset", "feature-table", path=path, **UNITS).samples()
    assert [(s.label, s.units, s.columns) for s in samples] == [(label, CD6ME_UNITS, ("f",)) for label in LABELS]
    assert labels("manifest", path, units=[38, 4], **UNITS) == ["4", "4", "none", "none", "38"]


def test_class_codes_are_taken_for_action_units_only_on_request(tmp_path):
    path = table(tmp_path / "t.csv", label=[1, 2, 1, 2, 1], f=0.5)
    with pytest.raises(InputError, match="no header has the column action units"):
        labels("feature-table", path, **UNITS)
    for option in {"y": "label"}, {"columns": {"action_units": "label"}}:
        assert labels("feature-table", path, **option, **UNITS) == list("12121")


def test_action_units_are_never_features(tmp_path):
    path = table(tmp_path / "t.csv", label=list("xyxyx"), AU=["4", "7", "12", "4+7", "1"], f=0.5)
    for options in {}, UNITS:
        assert {s.columns for s in create("dataset", "feature-table", path=path, **options).samples()} == {("f",)}
    with pytest.raises(InputError, match='"au4" seems to say which clips show AU4'):
        labels("feature-table", table(path, AU=WRITTEN, AU4=[1, 1, 0, 0, 0], f=0.5), **UNITS)
    pd.DataFrame({"AU": ["4", "none", "4+12"] * 4, "frown": [1, 0, 1] * 4, "f": 0.5}).to_csv(path, index=False)
    with pytest.raises(InputError, match='"frown" seems to say which clips show AU4'):
        labels("feature-table", path, **UNITS)


def test_arrays_hold_texts_or_flags(tmp_path):
    path, X = tmp_path / "f.npz", np.eye(5, 3)
    np.savez(path, X=X, y=list("xyxyx"), action_units=WRITTEN)
    assert (labels("feature-table", path, **UNITS), labels("feature-table", path)) == (LABELS, list("xyxyx"))
    np.save(tmp_path / "bare.npy", X)
    assert (
        labels("feature-table", tmp_path / "bare.npy", table=table(tmp_path / "t.csv", AU=WRITTEN), **UNITS) == LABELS
    )
    np.savez(path, X=X, AU=[[1, 1], [0, 1], [0, 0], [1, 0], [0, 0]])
    assert labels("feature-table", path, units=[4, 7], **UNITS) == ["4+7", "7", "none", "4", "none"]
    with pytest.raises(InputError, match="a column for each of the 12"):
        labels("feature-table", path, **UNITS)


def test_a_sum_in_a_workbook_is_read_as_it_was_typed(tmp_path):
    pd.DataFrame({"AU": ["=+4+7", 12, "=1+2"], "f": 0.5}).to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    assert labels("feature-table", tmp_path / "t.xlsx", **UNITS) == ["4+7", "12", "1+2"]


def test_a_view_may_spell_the_same_units_otherwise(tmp_path):
    dataset = create("dataset", "feature-table", path=table(tmp_path / "t.csv", AU=WRITTEN, f=0.5), **UNITS).reader
    view = tmp_path / "view.npz"
    np.savez(view, X=np.eye(5), AU=LABELS)
    assert labels("feature-table", view, **dataset.view_parameters(view), **UNITS) == LABELS
    np.savez(view, X=np.eye(5), AU=LABELS[::-1])
    with pytest.raises(InputError, match="one order"):
        dataset.view_parameters(view)


def test_an_empty_cell_is_not_none_and_its_row_can_be_skipped(tmp_path):
    path = table(tmp_path / "t.csv", AU=["4", "", "smile", "none", "7"], f=0.5)
    found = labels("feature-table", path, **UNITS)
    assert found[1].startswith(f"{path}, line 3: the action units are missing")
    assert found[2].startswith(f'{path}, line 4: "smile" is no list')
    assert labels("feature-table", path, skip_missing=True, **UNITS) == ["4", "none", "7"]


@pytest.mark.parametrize("name", ["manifest", "flow-images", "feature-table", "synthetic"])
def test_units_without_their_labels_are_refused(tmp_path, name):
    with pytest.raises(InputError, match='set labels = "action-units"'):
        create("dataset", name, units=[4], **({} if name == "synthetic" else {"path": tmp_path}))


def test_a_second_table_gives_flow_images_their_units(tmp_path):
    images(tmp_path / "images")
    table(tmp_path / "images" / "list.csv", label=0)
    with pytest.raises(InputError, match="Name a second table"):
        labels("flow-images", tmp_path / "images", **UNITS)
    (tmp_path / "au.csv").write_text("subject,clip,coded\n01,b,4\n1,a,L12\n1,c,4\n1,c,7\n1,d,smile\n2,e,1")
    options = {"action_units": tmp_path / "au.csv", "columns": {"AU": "coded"}, **UNITS}
    dataset = create("dataset", "flow-images", path=tmp_path / "images", **options)
    a, b, c, d = dataset.samples()
    assert (a.label, b.label, list(dataset.left_out().values())) == ("12", "4", [["s1/e"]])
    assert "line 4 and line 5 both" in c.problem
    assert 'au.csv, line 6: "smile"' in d.problem


def test_278_real_flow_images_have_action_units(real_data):
    coded = real_data / "annotations" / "cd6me.DERIVED.csv"
    samples = create("dataset", "flow-images", path=real_data / "megc2019-flow", action_units=coded, **UNITS).samples()
    assert [sum(s.dataset == name and not s.problem for s in samples) for name in ("casme2", "samm")] == [145, 133]
    assert (len(samples), len({sample.person for sample in samples})) == (278, 24 + 28)
    rows = layouts.cd6me(real_data)
    flags = {(r["dataset"], int(r["subject"]), r["material"]): r for _, r in rows[189:604].iterrows()}
    for sample in samples:
        row = flags[sample.dataset, int(sample.subject.removeprefix("sub")), sample.clip]
        assert units_in(sample.label) == {unit for unit in CD6ME_UNITS if row[f"AU{unit}"]}


def test_the_drawn_units_can_be_read_from_the_true_flow():
    from sklearn.linear_model import Ridge
    from sklearn.metrics import f1_score

    samples = list(create("dataset", "synthetic", subjects=16, height=34, width=28, jitter=0, **UNITS).samples())
    X = np.array([sample.true_flow.load().field.ravel() for sample in samples])
    Y = np.array([[unit in units_in(sample.label) for unit in CD6ME_UNITS] for sample in samples], int)
    assert set(Y.sum(axis=1)) == {0, 1, 2, 3}
    guesses = Ridge(0.1).fit(X[:144], Y[:144]).predict(X[144:]) > 0.5
    assert f1_score(Y[144:], guesses, average="macro") > 2 * f1_score(Y, np.ones_like(Y), average="macro")
    still = create("dataset", "synthetic", subjects=16, height=34, width=28, jitter=0, units=[26], **UNITS).samples()
    is_still = [a.label == b.label == "none" for a, b in zip(samples, still, strict=True)]
    assert is_still == (~X.any(axis=1)).tolist()


def test_the_faces_cannot_show_every_unit():
    with pytest.raises(InputError, match="can't move AU38"):
        create("dataset", "synthetic", units=[4, 38], **UNITS)


@pytest.mark.parametrize(
    ("label", "units", "message"),
    [
        ("happy", (4, 7), "no set of action units"),
        ("4+12", (4, 7), "AU12, which is not among"),
        ("4", (7, 4), "rising order"),
        ("4", "47", "rising order"),
    ],
)
def test_a_plugins_label_must_fit_its_units(tmp_path, cli, label, units, message):
    body = f"class Mine:\n    def samples(self): return [Sample('s', 'c', {label!r}, np.ones(2), units={units!r})]"
    write_plugin(tmp_path / "mine.py", body, datasets={"mine": "Mine"})
    (tmp_path / "e.toml").write_text("datasets.d = 'mine'")
    result = cli("data", "e.toml", "--plugin", "mine.py")
    assert (result.exit_code, message in " ".join(result.output.split())) == (2, True), result.output


@pytest.mark.parametrize(("stage", "name"), [("flow", "flows"), ("features", "f.npz"), ("features", "f.csv")])
def test_an_export_reads_back_with_its_units(tmp_path, stage, name):
    options = {k: v for k, v in TINY.items() if k != "use"} | {"subjects": 2, "clips": 3, "units": [4, 14, 26], **UNITS}
    spec = experiment({"use": "synthetic", **options}, p=BI_WOOF)
    back = merbench.export(spec, stage=stage, to=tmp_path / name, out=tmp_path / "out", jobs=1, progress=False).dataset
    found = create("dataset", back.pop("use"), **back).samples()
    expected = [(s.label, s.units) for s in create("dataset", "synthetic", **options).samples()]
    assert [(s.label, s.units) for s in found] == expected
