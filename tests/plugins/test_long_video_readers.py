"""The events that the readers give with their long videos."""

import shutil
from collections import Counter

import pandas as pd
import pytest

from merbench import InputError, create

import layouts

CASME3 = "Subject,Filename,Onset,Apex,Offset,emotion\n"
SAMM_SHEET, ALL_OF_CASME3 = "SAMM_Micro_FACS_Codes_v2.xlsx", "CAS(ME)3_part_A_v2.xls"


def videos(name, path, **options):
    return list(create("dataset", name, path=path, **options).videos())


def events(found):
    assert [video.problem for video in found if video.problem] == []
    return Counter((own.kind, own.label) for video in found for own in video.intervals)


def megc_labels(real_data, name):
    """The challenge's own list of (video, onset, offset, kind), and each video's frames."""
    folder = real_data / "spotting" / "mdmd"
    rows = map(str.split, (folder / f"{name}_all_Info.txt").read_text().splitlines())
    listed = {(f"{s}_{v}".lstrip("s"), float(onset), float(offset), kind[:5]) for s, v, kind, onset, _, offset in rows}
    return listed, {video: int(n) for video, n in map(str.split, (folder / f"{name}.txt").read_text().splitlines())}


def as_listed(found):
    return {(video.clip, *own, own.kind) for video in found for own in video.intervals}


def test_casme_squared_has_the_challenges_events(real_data, tmp_path):
    listed, frames = megc_labels(real_data, "ME2")
    layouts.sheet(real_data, "CASME_sq_code_final.xlsx", tmp_path)
    for video, last in frames.items():
        layouts.draw(tmp_path / video[:3] / video[1:], "img{}.jpg", (1, last))
    found = videos("casme-sq", tmp_path, expressions="all")
    assert (len(found), as_listed(found), {video.fps for video in found}) == (98, listed, {30})
    assert any("ends at its apex" in video.note for video in found)
    every, three = events(videos("casme-sq", tmp_path)), events(videos("casme-sq", tmp_path, labels="three-class"))
    assert (every.total(), three.total(), three["micro", ""]) == (57, 57, every["micro", "others"])


def test_samm_long_has_the_challenges_events_and_samms_emotions(real_data, tmp_path):
    listed, frames = megc_labels(real_data, "SAMM_MEGC")
    layouts.sheet(real_data, "SAMM_LongVideos_V2_Release.xlsx", tmp_path)
    for video, last in frames.items():
        layouts.draw(tmp_path / video, "{}.jpg", (1, last))
    assert events(videos("samm-long", tmp_path)) == {("micro", ""): 159}
    with pytest.raises(InputError, match="emotion_sheet = "):
        videos("samm-long", tmp_path, labels="megc2019")
    sheet = real_data / "annotations" / SAMM_SHEET
    found = videos("samm-long", tmp_path, expressions="all", labels="megc2019", emotion_sheet=sheet)
    classes = {"negative": 92, "positive": 26, "surprise": 15, "": 26}
    assert events(found) == {("micro", name): n for name, n in classes.items()} | {("macro", ""): 343}
    inside = {(v, min(max(first, 1), frames[v]), min(last, frames[v]), kind) for v, first, last, kind in listed}
    assert as_listed(found) == inside
    assert sorted(video.clip for video in found if "past the video" in video.note) == ["012_4", "020_6", "036_7"]
    shutil.copy(sheet, tmp_path)
    assert events(videos("samm-long", tmp_path))["micro", "anger"] == 57
    assert events(videos("samm-long", tmp_path, labels={"micro": "short"})) == {("micro", "short"): 159}


def test_smic_e_gives_a_clips_emotion_to_its_events(real_data, tmp_path):
    found = videos("smic-e", layouts.smic_e(real_data, tmp_path))
    assert Counter(video.intervals[0].label for video in found) == {"negative": 66, "positive": 51, "surprise": 40}
    assert (events(found).total(), {video.fps for video in found}) == (166, {100})


@pytest.mark.filterwarnings("ignore:The xlrd engine")
def test_casme3_from_either_of_its_sheets(real_data, tmp_path):
    full = real_data / "annotations" / ALL_OF_CASME3
    layouts.sheet(real_data, "cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx", tmp_path)
    table = pd.read_excel(full)
    lengths = table.groupby(["Subject", table["Filename"].str.lower()])["Offset"].max()
    for (subject, video), last in lengths.items():
        (folder := tmp_path / subject / video / "color").mkdir(parents=True)
        for number in (0, last):
            (folder / f"{number}.jpg").touch()
    micro = videos("casme3", tmp_path, labels="three-class")
    classes = {"negative": 457, "positive": 55, "surprise": 187, "": 161}
    assert (len(micro), events(micro)) == (len(lengths), {("micro", name): n for name, n in classes.items()})
    every = videos("casme3", tmp_path, labels="three-class", expressions="all", sheet=full)
    assert events(every) == events(micro) + Counter({("macro", ""): 3346})
    assert as_listed(micro) == {row for row in as_listed(every) if row[-1] == "micro"}


def test_an_impossible_event_is_named_with_the_ways_to_go_on(tmp_path):
    for video in ("part_A/spNO.1/a", "part_A/spNO.1/b", "part_B/spNO.2/a"):
        layouts.draw(tmp_path / video / "color", "{}.jpg", (0, 1, 50))
    (tmp_path / "sheet.csv").write_text(CASME3 + "spNO.1,a,5,7,9,sad\nspNO.1,a,30,25,20,sad\nspNO.1,a,45,48,51,sad")
    first, second = videos("casme3", tmp_path)
    for words in (
        "line 3: the interval 30 to 20 ends before",
        "line 4: the interval 45 to 51 ends past",
        "skip_events",
    ):
        assert words in first.problem
    assert (second.id, second.intervals, second.problem) == ("spNO.1/spNO.1_b", (), "")
    (first,) = videos("casme3", tmp_path, skip_events=True, exclude=second.id)
    assert (first.intervals, first.intervals[0].apex, "left out" in first.note) == (((5, 9),), 7, True)
    with pytest.raises(InputError, match="Expression type"):
        videos("casme3", tmp_path, expressions="all")


@pytest.mark.parametrize("folders", [["spNO.1_a_5"], ["spNO.1/a/color", "spNO.1/a2/color"]])
def test_a_release_of_clips_has_no_long_videos(tmp_path, folders):
    for folder in folders:
        layouts.draw(tmp_path / folder, "{}.jpg", (5, 9))
    (tmp_path / "sheet.csv").write_text(CASME3 + "spNO.1,a,5,7,9,sad")
    with pytest.raises(InputError, match="needs the whole recordings"):
        videos("casme3", tmp_path)


def test_part_c_of_casme3_has_a_video_for_each_subject(real_data, tmp_path):
    layouts.draw(layouts.casme3_c(real_data, tmp_path, per_clip=False) / "part_C" / "22" / "color", "{}.jpg", (0, 9))
    found = videos("casme3-c", tmp_path)
    assert (len(found), events(found).total(), events(found)["micro", "negative"]) == (31, 165, 99)


def test_a_manifest_gives_kinds_and_classes_if_it_has_them(tmp_path):
    layouts.draw(tmp_path / "v", "{}.jpg", range(40))

    def details(heading, *cells, **options):
        rows = [f"s1,v,{10 * i},{10 * i + 3},{10 * i + 8},{own}" for i, own in enumerate(cells)]
        (tmp_path / "m.csv").write_text("\n".join([f"subject,path,onset,apex,offset,{heading}", *rows]))
        (video,) = videos("manifest", tmp_path / "m.csv", fps=25, **options)
        return video.problem or [(own.apex, own.kind, own.label) for own in video.intervals]

    mapped = details("type,label", "ME,joy", "macro,", "micro,other", labels={"joy": "positive", "other": False})
    assert mapped == [(3, "micro", "positive"), (13, "macro", "")]
    assert details("type", "posed") == [(3, "", "")]
    assert 'line 3: its type is "mirco"' in details("type", "micro", "mirco")
