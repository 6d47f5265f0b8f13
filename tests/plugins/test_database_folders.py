"""The databases' less tidy folders, their video files, and the options that they share."""

import pytest

from merbench import InputError, create

import layouts
from helpers import BI_WOOF, experiment
from videos import number_of, write_numbered

CASME2 = "Subject,Filename,OnsetFrame,ApexFrame,OffsetFrame,Estimated Emotion\n"
CASME3 = "Subject,Filename,Onset,Apex,Offset,emotion\n"


def listed(name, path, **options):
    return create("dataset", name, path=path, **options).samples()


def folder_of(sample):
    return sample.content.args[0][0].parent


def test_every_clip_of_casme3_comes_from_its_own_numbered_folder(real_data, tmp_path):
    expected = layouts.casme3_numbered(real_data, tmp_path)
    samples = listed("casme3", tmp_path)
    assert [sample.problem for sample in samples] == [""] * 860
    assert list(map(folder_of, samples)) == expected


@pytest.mark.parametrize("afresh", [False, True])
def test_a_casme3_clip_without_a_folder_takes_no_other(tmp_path, afresh):
    spans = {"a": (20, 30), "a2": (29, 37), "a3": (80, 86)}
    for name in ("a", "a3"):
        onset, offset = spans[name]
        layouts.draw(
            tmp_path / "spNO.1" / name / "color", "{}.jpg", range(offset - onset + 1) if afresh else spans[name]
        )
    rows = [f"spNO.1,a,{onset},{onset + 2},{offset},happy" for onset, offset in reversed(spans.values())]
    (tmp_path / "sheet.csv").write_text(CASME3 + "\n".join(rows))
    third, second, first = listed("casme3", tmp_path)
    assert [folder_of(sample).parent.name for sample in (first, third)] == ["a", "a3"]
    assert (third.apex, "line 3: there is no folder" in second.problem) == (2 if afresh else 82, True)


def test_a_cut_folder_is_not_taken_for_a_whole_recording(tmp_path):
    layouts.draw(tmp_path / "spNO.1" / "a" / "color", "{}.jpg", range(20, 31))
    (tmp_path / "sheet.csv").write_text(CASME3 + "spNO.1,a,20,25,30,happy\nspNO.1,a,29,33,37,happy")
    first, second = listed("casme3", tmp_path)
    assert (len(first.load()), "holds the frames of spNO.1_a_20" in second.problem) == (11, True)


@pytest.mark.parametrize("has_its_own", [False, True])
def test_a_recording_of_casme_squared_belongs_to_the_folder_that_holds_it(tmp_path, has_its_own):
    lengths = {"s19/23_0502film": 40, "s23/23_0502film": 60} | ({"s19/19_0502film": 50} if has_its_own else {})
    for name, length in lengths.items():
        layouts.draw(tmp_path / "rawpic" / name, "img{:03}.jpg", range(1, length + 1))
    row = "{},happy1_1,30,34,38,12,positive,micro-expression,happiness\n"
    (tmp_path / "codes.csv").write_text(row.format(3) + row.format(7))
    videos = create("dataset", "casme-sq", path=tmp_path).videos()
    expected = [("s19/19_0502", 50, 1), ("s19/23_0502", 40, 0)] if has_its_own else [("s19/19_0502", 40, 1)]
    assert sorted((v.id, len(v.load()), len(v.intervals)) for v in videos) == [*expected, ("s23/23_0502", 60, 1)]
    assert [folder_of(sample).parent.name for sample in listed("casme-sq", tmp_path)] == ["s19", "s23"]


def test_no_folder_serves_two_clips(tmp_path):
    layouts.draw(tmp_path / "sub01" / "EP01_01", "img{}.jpg", range(3))
    (tmp_path / "sheet.csv").write_text(CASME2 + "1,EP01_01,0,1,2,disgust\n1,EP01_1,0,1,2,fear")
    assert all("would serve both" in sample.problem for sample in listed("casme2", tmp_path))
    layouts.draw(tmp_path / "sub01" / "EP01_1", "img{}.jpg", range(3))
    assert [folder_of(sample).name for sample in listed("casme2", tmp_path)] == ["EP01_01", "EP01_1"]


def test_the_clips_of_a_database_may_be_videos(tmp_path):
    """Each frame shows the number that the sheet gives it."""
    write_numbered(tmp_path / "sub01" / "EP01_01.avi", range(1, 61))
    write_numbered(tmp_path / "sub02" / "EP01_01" / "EP01_01.mp4", range(46, 57))
    write_numbered(tmp_path / "sub03" / "EP01_01.avi", range(1, 50))
    (tmp_path / "sheet.csv").write_text(CASME2 + "".join(f"{s},EP01_01,46,50,56,fear\n" for s in (1, 2, 3)))
    whole, cut, short = listed("casme2", tmp_path)
    for sample in (whole, cut):
        clip = sample.load()
        assert list(map(number_of, clip.frames)) == list(range(46, 57))
        assert (number_of(clip.frames[clip.times.tolist().index(sample.apex)]), clip.fps) == (50, 200)
    assert "has the frames 1 to 49" in short.problem
    layouts.draw(tmp_path / "sub01" / "EP01_01", "img{}.jpg", range(46, 57))
    with_frames = listed("casme2", tmp_path)
    assert (folder_of(with_frames[0]).name, [bool(s.problem) for s in with_frames]) == ("EP01_01", [False, True, True])


def test_long_recordings_and_smics_clips_may_be_videos(tmp_path):
    write_numbered(tmp_path / "sq" / "rawvideo" / "s15" / "15_0101film.avi", range(1, 41))
    (tmp_path / "sq" / "codes.csv").write_text("1,disgust1_1,10,14,20,4,negative,micro-expression,disgust")
    (video,) = create("dataset", "casme-sq", path=tmp_path / "sq").videos()
    assert (video.load().times.tolist(), video.intervals) == (list(map(number_of, video.load().frames)), ((10, 20),))
    assert number_of(listed("casme-sq", tmp_path / "sq")[0].load().frames[0]) == 10
    write_numbered(tmp_path / "three" / "spNO.1" / "a.avi", range(40))
    (tmp_path / "three" / "sheet.csv").write_text(CASME3 + "spNO.1,a,20,25,30,happy")
    assert number_of(listed("casme3", tmp_path / "three")[0].load().frames[0]) == 20
    write_numbered(tmp_path / "smic" / "HS" / "s1" / "s1_po_01.mp4", range(9))
    (sample,) = listed("smic", tmp_path / "smic")
    assert (sample.id, sample.label, len(sample.load())) == ("s01/s01_po_01", "positive", 9)


def test_a_sheet_may_have_any_headings_and_the_official_one_comes_first(tmp_path):
    layouts.draw(tmp_path / "sub01" / "EP01_01", "img{}.jpg", range(9))
    (tmp_path / "mine.csv").write_bytes(
        "人,Filename,Onset,Apex,Offset,気分\n1.0,EP01_01,2,3,4,Fear".encode("shift_jis")
    )
    (sample,) = listed("casme2", tmp_path, columns={"subject": "人", "label": "気分"}, encoding="shift_jis")
    assert (sample.id, sample.label, sample.apex) == ("sub01/EP01_01", "fear", 3)
    (tmp_path / "mine.csv").write_text("sub,clip,Onset,Apex,Offset,label\n1,EP01_01,2,3,4,fear")
    (tmp_path / "official.csv").write_text(CASME2 + "1,EP01_01,2,5,8,fear")
    assert listed("casme2", tmp_path)[0].apex == 5


def test_a_sheets_bad_rows_are_all_listed(tmp_path):
    layouts.draw(tmp_path / "sub01" / "EP01_01", "img{}.jpg", range(9))
    rows = ["1,EP01_01,2,3,4,fear", ",EP01_02,2,3,4,fear", "one,EP01_03,2,3,4,fear", "1,EP01_04,2,#REF!,4,fear"]
    (tmp_path / "sheet.csv").write_text(CASME2 + "\n".join(rows))
    problems = [sample.problem.partition("sheet.csv, ")[2][:24] for sample in listed("casme2", tmp_path)]
    assert problems == ["", "line 3: it has no subjec", 'line 4: "one" is no subj', "line 5: it has no apex. "]


@pytest.fixture
def smic(tmp_path):
    for name in ("s1_ne_01", "s1_po_01", "s2_ne_01"):
        layouts.draw(tmp_path / "HS" / name[:2] / name, "reg_image{}.bmp", range(100, 110))
    return tmp_path


@pytest.mark.parametrize(
    ("text", "count_from"),
    [
        ("clip,apex\ns1_ne_01,104\ns01_po_01,107.0\ns9_ne_01,5", None),
        ("Database;Sub;Filename;Apex Frame\nSMIC;s01;s1_ne_01;4\nSMIC;1;s1_po_01;7\ncasme2;1;EP01;9", 0),
        ("subject,clip,apex\n1,s1_ne_01,5\n1,s1_po_01,8\n2,s2_ne_01,/", 1),
    ],
)
def test_smic_takes_ones_own_apexes(smic, text, count_from):
    (smic / "apexes.csv").write_text(text)
    samples = listed("smic", smic, apexes=smic / "apexes.csv", apexes_from=count_from)
    assert [(s.apex, "gives no apex" in s.note) for s in samples] == [(104, False), (107, False), (None, True)]


def test_an_apex_that_does_not_fit_is_named(smic):
    path = smic / "apexes.csv"
    path.write_text("clip,apex\ns1_ne_01,4")
    assert "apexes.csv, line 2), and it has the frames 100 to 109" in listed("smic", smic, apexes=path)[0].problem
    path.write_text("clip,apex\ns1_ne_01,104\ns1_ne_01,105\ns1_pos_01,104")
    with pytest.raises(InputError, match=r'(?s)line 3: line 2 gives .*line 4: there is no clip "s1_pos_01"'):
        listed("smic", smic, apexes=path)


def test_people_joins_the_subjects_of_any_datasets(tmp_path, run):
    def folds(**options):
        datasets = {name: {"use": name, "path": str(tmp_path / name), **options} for name in ("casme", "casme2")}
        drawn = {"use": "synthetic", "subjects": 1, "clips": 2, "height": 24, "width": 20, "frames": 3}
        plan = experiment({}, p=BI_WOOF) | {"datasets": datasets | {"drawn": drawn | {"people": "nobody"}}}
        return set(run(plan).predictions["fold"])

    for name, header in (("casme", CASME2.replace("Frame", "F")), ("casme2", CASME2)):
        for subject in (1, 2):
            layouts.draw(tmp_path / name / f"sub0{subject}" / "EP01_01", "img{}.jpg", range(3))
        (tmp_path / name / "sheet.csv").write_text(header + "1,EP01_01,0,1,2,fear\n2,EP01_01,0,1,2,disgust")
    assert len(folds()) == 5
    assert folds(people="cas") == {"cas/sub01", "cas/sub02", "nobody/s01"}
