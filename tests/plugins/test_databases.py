import io
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from merbench import InputError, create

import layouts
from helpers import BI_WOOF, experiment, texture, write_image


def kept(name, path, **options):
    samples = create("dataset", name, path=path, **options).samples()
    assert [sample.problem for sample in samples if sample.problem] == []
    return samples


def classes(samples):
    return dict(Counter(sample.label for sample in samples))


def tables(**datasets):
    return "\n".join(f"[datasets.{name}]\nuse = '{name}'\n{options}" for name, options in datasets.items())


@pytest.fixture(scope="module")
def casme2(real_data, tmp_path_factory):
    return layouts.casme2(real_data, tmp_path_factory.mktemp("casme2"))


@pytest.mark.parametrize("year", [20140508, 20190701])
def test_the_composite_is_the_official_list(real_data, tmp_path, cli, year):
    layouts.casme2(real_data, tmp_path / "casme2", year)
    layouts.samm(real_data, tmp_path / "samm")
    layouts.smic(real_data, tmp_path / "smic")
    (tmp_path / "e.toml").write_text(
        tables(**{n: f"path = '{n}'\nlabels = 'megc2019'" for n in ("casme2", "samm", "smic")})
    )
    result = cli("data", "e.toml", "--csv")
    found = pd.read_csv(io.StringIO(result.stdout), dtype=str)
    official = pd.read_csv(real_data / "megc2019-flow" / "combined_3class_gt.csv", header=None, dtype=str)
    names = ("negative", "positive", "surprise")
    expected = [(d, s.zfill(3), c, names[int(label)]) for d, s, c, label in official.to_numpy()]
    assert sorted(found.iloc[:, :4].itertuples(index=False, name=None)) == sorted(expected)
    assert (result.exit_code, len(found), len(found.groupby(["dataset", "subject"]))) == (0, 442, 68)
    assert found.query("dataset != 'smic' and apex.isna()")["clip"].tolist() == ["028_4_1", "032_3_1"]
    assert "differs" not in cli("data", "e.toml", "--quick").output


@pytest.mark.parametrize(
    ("labels", "counts"),
    [
        (
            None,
            {"others": 99, "disgust": 63, "happiness": 32, "repression": 27, "surprise": 25, "sadness": 7, "fear": 2},
        ),
        ("zhang", {"negative": 90, "positive": 32, "surprise": 25}),
        ("cdmer", {"negative": 72, "positive": 32, "surprise": 25}),
        ("five-class", {"others": 99, "disgust": 63, "happiness": 32, "repression": 27, "surprise": 25}),
    ],
)
def test_the_schemes_of_casme2(casme2, labels, counts):
    assert classes(kept("casme2", casme2, labels=labels)) == counts


def test_objective_classes_come_from_their_own_sheet(casme2, real_data):
    with pytest.raises(InputError, match="objective_sheet"):
        kept("casme2", casme2, labels="objective")
    sheet = real_data / "annotations" / "CASME2-ObjectiveClasses.xlsx"
    found = classes(kept("casme2", casme2, labels="objective", objective_sheet=sheet))
    assert found == {"I": 25, "II": 15, "III": 99, "IV": 26, "V": 20, "VI": 1, "VII": 69}


def test_smic_e(real_data, tmp_path):
    layouts.smic_e(real_data, tmp_path)
    assert classes(kept("smic-e", tmp_path)) == {"negative": 66, "positive": 51, "surprise": 40}
    events = Counter(len(video.intervals) for video in create("dataset", "smic-e", path=tmp_path).videos())
    assert events == {1: 149, 2: 7, 3: 1}


def test_casme_squared(real_data, tmp_path):
    layouts.casme_sq(real_data, tmp_path)
    micro, every = kept("casme-sq", tmp_path), kept("casme-sq", tmp_path, expressions="all")
    assert (len(micro), len(every), sum("No offset" in sample.note for sample in every)) == (57, 357, 44)
    assert (micro[0].id, micro[0].apex, micro[0].load().times.tolist()) == ("s15/disgust2_3", 703, [699, 703, 707])
    videos = list(create("dataset", "casme-sq", path=tmp_path).videos())
    assert sum(len(video.intervals) for video in videos) == 57
    assert len(videos) == len(list(tmp_path.glob("rawpic/*/*")))
    assert not any(video.problem for video in videos)


def test_samm_long(real_data, tmp_path):
    layouts.samm_long(real_data, tmp_path)
    assert len(kept("samm-long", tmp_path)) == 159
    videos = list(create("dataset", "samm-long", path=tmp_path, expressions="all").videos())
    assert (len(videos), sum(len(video.intervals) for video in videos)) == (147, 502)


@pytest.mark.parametrize("per_clip", [True, False])
def test_casme3(real_data, tmp_path, per_clip):
    samples = create("dataset", "casme3", path=layouts.casme3(real_data, tmp_path, per_clip)).samples()
    assert (len(samples), len({sample.subject for sample in samples}), classes(samples)["others"]) == (860, 94, 161)
    assert [sample.clip for sample in samples if sample.problem] == ["spNO.216_d_3647"] * (not per_clip)
    assert sum(sample.apex is None and not sample.problem for sample in samples) >= 55


def test_mmew(real_data, tmp_path):
    samples = kept("mmew", layouts.mmew(real_data, tmp_path / "MMEW"))
    assert (len(samples), len({sample.subject for sample in samples})) == (234, 30)
    assert samples[0].load().times.tolist() == [1, 15, 31]


def test_smics_cameras_show_the_same_people(real_data, tmp_path):
    layouts.smic(real_data, tmp_path)
    (nir,) = kept("smic", tmp_path, camera="NIR")
    assert (nir.id, nir.person, nir.load().fps) == ("s11/s11_po_01", "smic/s11", 25)
    with pytest.raises(InputError, match='camera = "NIR"'):
        kept("smic", tmp_path / "SMIC_all_cropped" / "NIR")


def test_casme_with_an_xls_sheet(tmp_path):
    import xlwt

    book = xlwt.Workbook()
    page = book.add_sheet("A")
    rows = [
        ["Subject", "Filename", "OnsetF", "ApexF1", "ApexF2", "OffsetF", "AU", "Emotion"],
        [1, "EP01_12", 73, 75, "\\", 77, 4, "tense"],
    ]
    for (row, column), value in np.ndenumerate(np.array(rows, object)):
        page.write(row, column, value)
    book.save(tmp_path / "CASME-coded.xls")
    layouts.draw(tmp_path / "Cropped" / "sub01" / "EP01_12", "reg_EP01_12-{}.jpg", range(70, 80))
    (sample,) = kept("casme", tmp_path)
    assert (sample.id, sample.label, sample.apex, len(sample.load())) == ("sub01/EP01_12", "tense", 75, 5)


HEADER = "Subject,Filename,OnsetFrame,ApexFrame,OffsetFrame,Estimated Emotion\n"


@pytest.fixture
def small(tmp_path):
    """Six CASME II clips of the frames 8 to 12, inside a wrapping folder with the litter of three systems."""
    root = tmp_path / "数据 é"
    rows = [
        (subject, f"EP0{n}_01", emotion) for subject in (1, 2, 3) for n, emotion in enumerate(("disgust", "Happiness"))
    ]
    for subject, clip, _ in rows:
        folder = root / "wrapper" / "Cropped" / f"sub0{subject}" / clip
        for t in range(8, 13):
            write_image(folder / f"reg_img{t}.JPG", texture(40, 32, (t / 9, 0), seed=subject + 5 * int(clip[3])))
        for litter in ("Thumbs.db", ".DS_Store", "._reg_img9.JPG"):
            (folder / litter).write_text("litter")
    (root / "sheet.csv").write_text("CASME II\n\n" + HEADER + "".join(f"{s},{c},8,10,12,{e}\n" for s, c, e in rows))
    (root / "~$sheet.xlsx").write_text("lock")
    (tmp_path / "e.toml").write_text(tables(casme2=f"path = '{root}'"), encoding="utf-8")
    return root


def test_litter_and_wrapping_change_nothing(small):
    samples = kept("casme2", small)
    assert classes(samples) == {"disgust": 3, "happiness": 3}
    assert samples[0].load().times.tolist() == [8, 9, 10, 11, 12]


def test_every_problem_is_found_in_one_pass(small, cli):
    frames = small / "wrapper" / "Cropped"
    shutil.rmtree(frames / "sub01" / "EP00_01")
    cut = frames / "sub01" / "EP01_01" / "reg_img9.JPG"
    cut.write_bytes(cut.read_bytes()[:-200])
    write_image(frames / "sub02" / "EP00_01" / "reg_img11.JPG", texture(20, 20))
    (frames / "sub03" / "EP00_01" / "reg_img9.JPG").unlink()
    text = (small / "sheet.csv").read_text().replace("2,EP01_01,8,10,12,Happiness", "2,EP01_01,8,10,12,joy")
    (small / "sheet.csv").write_text(text.replace("3,EP01_01,8,10", "3,EP01_01,8,99"))
    result = cli("data", "e.toml")
    assert result.exit_code == 2
    for clip, words in {
        "sub01/EP00_01": "there is no folder", "sub01/EP01_01": "reg_img9.JPG is damaged",
        "sub02/EP00_01": "differ in size",
        "sub02/EP01_01": 'line 7: "joy"', "sub03/EP00_01": "are missing", "sub03/EP01_01": "spotted instead",
    }.items():  # fmt: skip
        assert any(clip in line and words in line for line in result.output.splitlines()), clip
    with (small.parent / "e.toml").open("a") as file:
        file.write("\n" + result.output.rpartition("]: ")[2])
    assert cli("data", "e.toml").exit_code == 0


def test_a_run_goes_on_without_a_clip_only_if_told_to_and_records_it(small, run):
    shutil.rmtree(small / "wrapper" / "Cropped" / "sub01" / "EP00_01")
    dataset = {"use": "casme2", "path": str(small)}
    with pytest.raises(InputError, match=r"sub01/EP00_01: .*line 4"):
        run(experiment(dataset, p=BI_WOOF))
    for consent in ({"skip_missing": True}, {"exclude": ["sub01/EP00_01"]}):
        results = run(experiment(dataset | consent, p=BI_WOOF))
        assert (len(results.predictions), list(results.run["left_out"].values())) == (5, [["data/sub01/EP00_01"]])
    with pytest.raises(InputError, match='Did you mean "sub01/EP00_01"'):
        run(experiment(dataset | {"exclude": ["sub01/EP00_1"]}, p=BI_WOOF))


def test_two_sheets_and_a_foreign_one_are_refused(small):
    shutil.copy(small / "sheet.csv", small / "copy.csv")
    with pytest.raises(InputError, match=r"copy.csv and .*sheet.csv could each be"):
        kept("casme2", small)
    (small / "copy.csv").write_text(HEADER + "1,S01-01-001,1,15,31,happiness\n")
    assert len(kept("casme2", small)) == 6
    with pytest.raises(InputError, match=r"line 2: .*another database"):
        kept("casme2", small, sheet=small / "copy.csv")


def test_raw_and_cropped_frames_are_never_mixed(small):
    layouts.draw(small / "RAW" / "sub01" / "EP00_01", "img{}.jpg", range(8, 13))
    assert kept("casme2", small)[0].load().frames[0].shape == (40, 32)
    raw = create("dataset", "casme2", path=small, cropped=False).samples()
    assert (raw[0].load().frames[0].shape, [bool(sample.problem) for sample in raw]) == ((24, 20), [False] + [True] * 5)


def test_frames_that_were_numbered_afresh_keep_their_apex(small):
    folder = small / "wrapper" / "Cropped" / "sub01" / "EP00_01"
    for t in range(8, 13):
        (folder / f"reg_img{t}.JPG").rename(folder / f"reg_img{t - 7}.JPG")
    sample = kept("casme2", small)[0]
    assert sample.load().times.tolist().index(sample.apex) == 2


def test_each_clip_gets_its_own_subjects_landmarks(small, tmp_path):
    for sample in kept("casme2", small):
        (tmp_path / "points" / sample.subject).mkdir(parents=True, exist_ok=True)
        np.savetxt(
            tmp_path / "points" / sample.subject / f"{sample.clip}.txt",
            np.linspace(0, 20, 136).reshape(68, 2) + int(sample.subject[3:]),
        )
    assert [s.load().landmarks[0, 0] for s in kept("casme2", small, landmarks=tmp_path / "points")] == [
        1,
        1,
        2,
        2,
        3,
        3,
    ]
    (tmp_path / "points" / "sub02" / "EP00_01.txt").unlink()
    assert (
        "no sub02/EP00_01"
        in create("dataset", "casme2", path=small, landmarks=tmp_path / "points").samples()[2].problem
    )


def test_input_past_the_limits_is_refused(small, cli, monkeypatch):
    write_image(small / "wrapper" / "Cropped" / "sub01" / "EP00_01" / "reg_img8.JPG", np.zeros((7000, 7000), np.uint8))
    assert "past the limit of 40,000,000 pixels" in cli("data", "e.toml").output
    layouts.draw(small / "long", "{}.png", range(10_001))
    (small / "m.csv").write_text("subject,label,path\ns,a,long\n")
    assert "past the limit of 10,000" in create("dataset", "manifest", path=small / "m.csv").samples()[0].problem
