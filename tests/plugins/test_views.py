"""A view is the same dataset with another `path`, and the parameters that `view_parameters` gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from merbench import InputError, create

from helpers import write_image

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 6, 4)).round(3)
CLIPS = pd.DataFrame({"subject": list("aaabbb"), "clip": list("cdefgh"), "label": ["neg", "pos", "sur"] * 2})
ARRAYS = {name: CLIPS[name].to_numpy(str) for name in CLIPS}


def both(name, path, view, **options):
    original = create("dataset", name, path=path, **options)
    changed = create("dataset", name, **options | {"path": view} | original.view_parameters(view))
    return original.samples(), changed.samples()


def assert_same_clips(original, view):
    assert [sample.problem for sample in view] == [""] * 6
    by_id = {sample.id: sample for sample in view}
    assert [by_id[sample.id].label for sample in original] == CLIPS["label"].tolist()
    assert_allclose([by_id[sample.id].load() for sample in original], SECOND)


def with_features(clips, features, prefix="f"):
    return pd.concat([clips, pd.DataFrame(features).add_prefix(prefix)], axis=1)


@pytest.mark.parametrize("named", [False, True])
def test_a_folder_of_images_takes_the_originals_table_unless_it_has_one(tmp_path, named):
    for value, folder in enumerate(("first", "second")):
        for clip in "uv":
            write_image(tmp_path / folder / f"1_{clip}.png", np.full((4, 4, 3), value, np.uint8))
    table = tmp_path / ("list.csv" if named else "first/list.csv")
    table.write_text("subject,clip,label\n1,u,neg\n1,v,pos\n")
    arguments, options = ("flow-images", tmp_path / "first", tmp_path / "second"), {"table": table} if named else {}
    assert [(s.clip, s.load().p[0, 0]) for s in both(*arguments, **options)[1]] == [("u", 1), ("v", 1)]
    (tmp_path / "second" / "own.csv").write_text("subject,clip,label\n1,v,pos\n")
    assert [s.clip for s in both(*arguments, **options)[1]] == ["v"]


def test_the_second_megc_flow_has_all_442_clips(real_data):
    first, second = both("flow-images", real_data / "megc2019-flow", real_data / "megc2019-second-flow/onset-apex")
    assert len(first) == 442
    assert [(s.id, s.label, s.problem) for s in second] == [(s.id, s.label, "") for s in first]


@pytest.mark.parametrize("original", ["first.npz", "first.csv", "first.npy"])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("v.npy", lambda path: np.save(path, SECOND)),
        ("v.txt", lambda path: np.savetxt(path, SECOND)),
        ("v.npz", lambda path: np.savez(path, hog=SECOND, y=ARRAYS["label"])),
        ("v.npz", lambda path: np.savez(path, hog=SECOND[::-1], clip=ARRAYS["clip"][::-1])),
        ("v.npz", lambda path: np.savez(path, hog=SECOND[::-1], **{key: a[::-1] for key, a in ARRAYS.items()})),
        ("v.csv", lambda path: with_features(CLIPS[["clip"]], SECOND)[::-1].to_csv(path, index=False)),
        ("v.csv", lambda path: with_features(CLIPS, SECOND)[::-1].to_csv(path, index=False)),
    ],
)
def test_other_features_find_their_clips_by_name_or_by_order(tmp_path, original, name, write):
    np.savez(tmp_path / "first.npz", lbp=FIRST, **ARRAYS)
    with_features(CLIPS, FIRST).to_csv(tmp_path / "first.csv", index=False)
    np.save(tmp_path / "first.npy", FIRST)
    CLIPS.to_csv(tmp_path / "list.csv", index=False)
    options = {"first.npz": {"x": "lbp"}, "first.csv": {"x": "f*"}, "first.npy": {"table": tmp_path / "list.csv"}}
    write(tmp_path / name)
    assert_same_clips(*both("feature-table", tmp_path / original, tmp_path / name, **options[original]))


def test_features_whose_order_is_wrong_or_unclear_are_refused(tmp_path):
    first, view = tmp_path / "first.npz", tmp_path / "v.npz"
    np.savez(first, X=FIRST, **ARRAYS)
    np.savez(view, X=SECOND[::-1], y=ARRAYS["label"][::-1])
    with pytest.raises(InputError, match='row 1 has the label "sur", but'):
        both("feature-table", first, view)
    np.savez(view, X=SECOND[:5])
    with pytest.raises(InputError, match="has labels for 6"):
        both("feature-table", first, view)
    np.savez(view, X=SECOND)
    CLIPS[::-1].to_csv(tmp_path / "list.csv", index=False)
    with pytest.raises(InputError, match="list them in different orders"):
        both("feature-table", first, view, table=tmp_path / "list.csv")
