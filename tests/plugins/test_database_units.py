"""The action units of the named databases, and the newer databases, on their real sheets."""

from collections import Counter

import pandas as pd
import pytest

from merbench import InputError, create
from merbench.action_units import CD6ME_UNITS, units_in

import layouts

UNITS = {"labels": "action-units"}
CD6ME = {
    "casme": [23, 17, 70, 0, 1, 4, 40, 3, 9, 23, 14, 13],
    "casme2": [26, 22, 130, 2, 13, 39, 13, 16, 34, 27, 16, 25],
    "samm": [6, 18, 23, 10, 3, 46, 5, 6, 28, 13, 4, 6],
    "4dme": [46, 54, 102, 8, 25, 89, 1, 2, 53, 4, 6, 11],
    "mmew": [50, 41, 109, 70, 10, 47, 8, 38, 37, 17, 6, 11],
    "casme3": [153, 128, 274, 44, 8, 27, 50, 10, 15, 193, 6, 20],
}


@pytest.fixture(autouse=True)
def no_pixels(monkeypatch):
    """These tests list thousands of clips, and decode none."""
    monkeypatch.setattr(layouts, "texture", lambda *_, **__: None)
    monkeypatch.setattr(layouts, "write_image", lambda path, _: path.touch())


def kept(name, path, **options):
    samples = list(create("dataset", name, path=path, **options).samples())
    assert [sample.problem for sample in samples if sample.problem] == []
    return samples


def per_unit(samples):
    return [sum(unit in units_in(sample.label) for sample in samples) for unit in CD6ME_UNITS]


def classes(samples):
    return dict(Counter(sample.label for sample in samples))


def noted(samples, words):
    return [sample.clip for sample in samples if words in sample.note]


@pytest.mark.parametrize("name", CD6ME)
def test_cd6mes_texts_give_its_72_counts(real_data, tmp_path, name):
    own = {"4dme": "fourd", "casme3": "casme3a"}.get(name, name)
    rows = layouts.cd6me(real_data).query(f"dataset == {own!r}")
    rows.iloc[:, [0, 1, 2, 3, 4, 6]].rename(columns={"material": "Filename"}).to_csv(tmp_path / "s.csv", index=False)
    subject, clip, *frames = rows.iloc[0, :5]
    layouts.draw(tmp_path / subject / clip, "{}.jpg", frames)
    dataset = create("dataset", name, path=tmp_path, **UNITS)
    # All clips but one lack their frames, which leaves their labels as they are.
    samples, published = dataset.reader.samples(), dataset.published()
    assert per_unit(samples) == CD6ME[name] == [published[f"AU{unit}"] for unit in CD6ME_UNITS]
    assert (len(samples), len({sample.subject for sample in samples})) == (published["clips"], published["subjects"])


@pytest.mark.parametrize(
    ("year", "counts", "unknown"),
    [
        (20140508, [26, 21, 129, 2, 13, 38, 13, 17, 34, 27, 16, 25], 5),
        (20190701, [28, 25, 125, 5, 10, 38, 9, 18, 39, 22, 17, 26], 0),
    ],
)
def test_casme2(real_data, tmp_path, year, counts, unknown):
    samples = kept("casme2", layouts.casme2(real_data, tmp_path, year), **UNITS)
    assert (len(samples), per_unit(samples), len(noted(samples, '"?"'))) == (255, counts, unknown)


def test_samm_has_five_rows_set_by_hand(real_data, tmp_path):
    samples = kept("samm", layouts.samm(real_data, tmp_path), **UNITS)
    assert (per_unit(samples), noted(samples, "alternatives")) == (CD6ME["samm"], [])
    assert noted(samples, "by hand") == ["007_6_1", "007_6_5", "011_4_2", "014_5_2", "035_7_2"]
    assert classes(kept("samm", tmp_path, units=[17], **UNITS)) == {"17": 6, "none": 153}


def test_the_extract_of_mmew(real_data, tmp_path):
    samples = kept("mmew", layouts.mmew(real_data, tmp_path / "MMEW"), **UNITS)
    assert per_unit(samples) == [50, 41, 58, 70, 10, 43, 8, 38, 37, 10, 4, 11]


def test_the_databases_of_long_videos(real_data, tmp_path):
    assert per_unit(kept("samm-long", layouts.samm_long(real_data, tmp_path / "samm"), **UNITS)) == CD6ME["samm"]
    samples = kept("casme-sq", layouts.casme_sq(real_data, tmp_path / "casme"), expressions="all", **UNITS)
    assert (len(samples), samples[0].label, len(noted(samples, "NULL"))) == (357, "4+10+14+15", 11)


def test_casme3_in_action_units_and_in_three_four_and_seven_classes(real_data, tmp_path):
    layouts.casme3(real_data, tmp_path, per_clip=True)
    assert per_unit(kept("casme3", tmp_path, **UNITS)) == CD6ME["casme3"]
    three, four, seven = (classes(kept("casme3", tmp_path, labels=f"{n}-class")) for n in ("three", "four", "seven"))
    assert (three, four) == ({"negative": 457, "positive": 55, "surprise": 187}, three | {"others": 161})
    assert [(len(own), sum(own.values())) for own in (three, four, seven)] == [(3, 699), (4, 860), (7, 860)]


@pytest.mark.parametrize("per_clip", [True, False])
def test_part_c_of_casme3(real_data, tmp_path, per_clip):
    samples = kept("casme3-c", layouts.casme3_c(real_data, tmp_path, per_clip))
    assert classes(samples) == {"negative": 99, "surprise": 30, "others": 20, "positive": 16}
    assert (samples[1].id, samples[1].apex, samples[1].length) == ("01/01_2", None, 15)
    assert len(kept("casme3-c", tmp_path, labels="three-class")) == 145
    assert [sample.label for sample in kept("casme3-c", tmp_path, **UNITS)[:2]] == ["4+5", "2+7"]


def test_4dme(real_data, tmp_path):
    samples = kept("4dme", layouts.four_dme(real_data, tmp_path))
    assert (len(samples), sum("+" in sample.label for sample in samples), noted(samples, "swapped")) == (267, 40, [])
    assert classes(kept("4dme", tmp_path, labels="three-class")) == {"negative": 127, "positive": 34, "surprise": 29}
    table = pd.read_csv(tmp_path / "labels.csv")
    table.loc[[144, 145], ["AUs", "Emotion"]] = table.loc[[145, 144], ["AUs", "Emotion"]].to_numpy()
    table.to_csv(tmp_path / "labels.csv", index=False)
    assert [sample.label for sample in kept("4dme", tmp_path)] == [sample.label for sample in samples]
    samples = kept("4dme", tmp_path, **UNITS)
    assert [(s.clip, s.label) for s in samples if "CD6ME" in s.note] == [
        ("S49_001_01_1", "4+7"),
        ("S49_001_01_2", "4+7+12"),
        ("S57_002_01_1", "5+7+12"),
    ]


def test_dfme_has_its_published_split(real_data, tmp_path):
    train = kept("dfme", layouts.dfme(real_data, tmp_path), part="train")
    test = create("dataset", "dfme", path=tmp_path, part="test-a").samples()
    people = [{sample.person for sample in part} for part in (train, test)]
    assert (len(train), len(test), list(map(len, people)), people[0] & people[1]) == (1856, 474, [176, 42], set())
    assert [count for _, count in sorted(classes(train).items())] == [161, 100, 548, 265, 206, 278, 298]
    # The table at hand has no labels for the test part.
    assert all("474 clips, and no emotions" in sample.problem for sample in test)


def small_casme2(root, *cells):
    rows = [f"1,EP01_0{i},1,2,3,{cell}" for i, cell in enumerate(cells)]
    for i in range(len(cells)):
        layouts.draw(root / "sub01" / f"EP01_0{i}", "{}.jpg", (1, 2, 3))
    (root / "s.csv").write_text("\n".join(["Subject,Filename,Onset,Apex,Offset,Action Units", *rows]))
    return root


def test_a_bad_cell_is_a_problem_that_names_its_row(tmp_path):
    samples = create("dataset", "casme2", path=small_casme2(tmp_path, "4", "smile", ""), **UNITS).samples()
    assert [sample.problem.removeprefix(str(tmp_path / "s.csv")).partition(". ")[0] for sample in samples] == [
        "",
        ', line 3: "smile" is no list of action units',
        ", line 4: the action units are missing",
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("smic", UNITS, "SMIC has no action units"),
        ("smic-e", UNITS, "SMIC-E has no action units"),
        ("casme2", {"units": [4]}, 'set labels = "action-units"'),
        ("casme2", {"units": [4, 99], **UNITS}, '"99" is no action unit'),
        ("casme2", {"labels": "action-unit"}, "megc2018, action-units"),
        ("dfme", {"part": "test-b"}, 'named after "test-b"'),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        create("dataset", name, path=tmp_path, **options).samples()
