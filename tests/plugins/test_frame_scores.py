import numpy as np
import pandas as pd
import pytest

from merbench import InputError, create
from merbench.tables import VideoName, VideoNames, kind_named

HEADER = "subject,video,onset,offset"


def videos(folder, table, arrays, **options):
    np.savez(folder / "scores.npz", **arrays)
    (folder / "events.csv").write_text(table)
    dataset = create("dataset", "frame-scores", path=folder / "scores.npz", table=folder / "events.csv", **options)
    return {video.id: video for video in dataset.videos()}


def test_every_array_is_a_video_with_its_events(tmp_path):
    table = f"{HEADER},apex,type,emotion\ns1,a,11,20,15,Micro-expression,fear\ns1,a,31,60,,mae,\ns1,b,,\n006,1,1,5,,me,"
    arrays = {"a": np.arange(70), "s1_b": np.ones((9, 1)), "6_1": np.ones(9), "S1_c": np.ones(9)}
    found = videos(tmp_path, table, arrays, count_from=1, fps=30)
    assert list(found) == ["s1/a", "s1/b", "006/1", "s1/c"]
    assert [(*own, own.apex, own.kind, own.label) for own in found["s1/a"].intervals] == [
        (10, 19, 14, "micro", "fear"),
        (30, 59, None, "macro", ""),
    ]
    assert {(own.form, own.label, own.fps, own.problem) for own in found.values()} == {("features", "video", 30, "")}
    assert (found["s1/a"].load().tolist(), found["s1/b"].load().shape) == (list(range(70)), (9,))
    assert (found["s1/c"].intervals, "doesn't list" in found["s1/c"].note) == ((), True)


@pytest.mark.parametrize(
    ("row", "array", "options", "message"),
    [
        ("20,10,", np.ones(50), {}, "line 4: the interval 20 to 10 ends before it starts"),
        ("10,,", np.ones(50), {}, "line 4: it has no offset"),
        ("0,5,", np.ones(50), {"count_from": 1}, "its onset is 0"),
        ("45,56,", np.ones(50), {"k": 6}, "past the video's last frame, 55"),
        ("45,55,", np.ones(50), {"k": 6}, ""),
        ("51,60,", np.ones(50), {}, "set `k`"),
        ("50,59,", np.ones(50), {}, ""),
        ("1,9,56", np.ones(49), {"k": 6}, "wrong length: 49 scores for 56 frames. With k = 6 it needs 50"),
        ("1,9,56", np.ones(57), {}, "wrong length: 57 scores for 56 frames"),
        ("1,9,\ns2,b,1,9,", np.ones(50), {}, "line 5: the interval 1 to 9 is listed twice"),
        ("1,9,", np.r_[np.ones(20), np.nan], {}, "nan at index 20"),
        ("1,9,", np.ones(0), {}, "is empty"),
        ("1,9,", np.ones((50, 2)), {}, "has the shape (50, 2)"),
        ("1,9,", np.array([{}] * 50), {}, "pickled"),
        ("1,9,", None, {}, "has no array for it"),
    ],
)
def test_a_fault_is_a_problem_of_its_own_video(tmp_path, row, array, options, message):
    table = f"{HEADER},frames\ns1,a,1,10\ns1,a,21,30\ns2,b,{row}"
    arrays = {"a": np.ones(50)} | ({} if array is None else {"b": array})
    found = videos(tmp_path, table, arrays, **options)
    assert (found["s1/a"].problem, bool(found["s2/b"].problem)) == ("", bool(message))
    assert message in found["s2/b"].problem
    assert ("s2/b" in videos(tmp_path, table, arrays, skip_missing=True, **options)) == (not message)


def test_the_column_frames_alone_shows_the_array_that_differs(tmp_path):
    table = f"{HEADER},frames\ns1,a,1,9,56\ns1,b,,,36\ns1,c,,,46"
    found = videos(tmp_path, table, {"a": np.ones(50), "b": np.ones(30), "c": np.ones(20)})
    assert [name for name, video in found.items() if "it needs 40" in video.problem] == ["s1/c"]


def test_names_that_say_too_little_are_refused(tmp_path):
    found = videos(tmp_path, f"{HEADER}\ns1,a,1,9\ns2,a,1,9", {"a": np.ones(20), "s10_x": np.ones(20)})
    assert "fits both s1/a and s2/a" in found["s1/a"].problem
    assert "whose video it is" in found["?/s10_x"].problem
    with pytest.raises(InputError, match="Its keys are: arr_0"):
        videos(tmp_path, f"{HEADER}\ns1,a,1,9", {"arr_0": np.ones(20)})
    with pytest.raises(InputError, match="interval-spotting"):
        create("dataset", "frame-scores", path=tmp_path / "scores.npz", table=tmp_path / "events.csv").samples()


def test_a_video_is_found_under_other_spellings():
    listed = ["006/1", "006/6", "007/1", "s15/0101", "1/EP01_1", "1/EP01_01", "/spNO.3_a"]
    names = VideoNames(VideoName(*name.split("/")) for name in listed)
    expected = {
        "/006_1": ["006/1"],
        "6/006_6": ["006/6"],
        "/15_0101.avi": ["s15/0101"],
        "15/101": ["s15/0101"],
        "sub01/ep01_01": ["1/EP01_01"],
        "3/A": ["spNO.3_a"],
        "/1": ["006/1", "007/1"],
        "/sub06": [],
        "8/1": [],
    }
    assert {name: list(map(str, names.find(VideoName(*name.split("/"))))) for name in expected} == expected
    assert list(map(kind_named, ["Micro - 1/2", "ME", "MaE", "macro_expression", "microphone", "1"])) == [
        *("micro", "micro", "macro", "macro", "", ""),
    ]


@pytest.mark.parametrize(("kind", "k", "counts"), [("micro", 6, (33, 57)), ("macro", 18, (88, 298))])
@pytest.mark.parametrize("exact", [False, True])
def test_sl_swins_real_scores_fit_the_labels(real_data, tmp_path, kind, k, counts, exact):
    folder = real_data / "spotting"
    names = ["subject", "video", "type", "onset", "apex", "offset"]
    table = pd.read_csv(folder / "mdmd" / "ME2_all_Info.txt", sep=" ", names=names, dtype=str)
    table = table[table["type"].str.startswith(kind)]
    if exact:
        frames = dict(map(str.split, (folder / "mdmd" / "ME2.txt").read_text().splitlines()))
        table = table.assign(frames=(table["subject"] + "_" + table["video"]).map(frames))
    table.to_csv(tmp_path / "events.csv", index=False)
    options = {"path": folder / "slswin" / f"casme_sq_{kind}.npz", "table": tmp_path / "events.csv", "count_from": 1}
    found = create("dataset", "frame-scores", k=k if exact else None, **options).videos()
    # Its authors published no macro scores for that video.
    assert [video.id for video in found if video.problem] == ["s23/0502"] * (kind == "macro")
    usable = [video for video in found if not video.problem]
    assert (len(usable), sum(len(video.intervals) for video in usable)) == counts
