import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from merbench import InputError, create

X = np.random.default_rng(0).normal(size=(18, 4)).round(3)
CODES = np.arange(18) % 3
CLIPS = pd.DataFrame(
    {
        "Subject": [f"s{i // 6}" for i in range(18)],
        "Filename": [f"EP{i % 6}" for i in range(18)],
        "Emotion": np.array(["neg", "pos", "sur"])[CODES],
    }
)
FEATURES = pd.DataFrame(X).add_prefix("f")


def listed(path, **options):
    return create("dataset", "feature-table", path=path, **options).samples()


def assert_right(samples, rows=range(18)):
    assert [sample.problem for sample in samples] == [""] * len(rows)
    assert [[s.subject, s.clip, s.label] for s in samples] == CLIPS.iloc[rows].to_numpy().tolist()
    assert_allclose([sample.load() for sample in samples], X[rows])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("f.npy", lambda path: np.save(path, X)),
        ("f.npz", lambda path: np.savez(path, lbp=X)),
        ("f.mat", lambda path: savemat(path, {"feature": X.T, "blocks": 5})),
        ("f.txt", lambda path: np.savetxt(path, X)),
        ("f.csv", lambda path: np.savetxt(path, X, delimiter=",")),
        ("f.csv", lambda path: np.savetxt(path, X, delimiter=",", header="LBP features, run 2\n")),
        ("f.csv", lambda path: pd.concat([CLIPS["Subject"], pd.DataFrame(X)], axis=1).to_csv(path, index=False)),
        ("f.csv", lambda path: FEATURES.to_csv(path, sep=";", decimal=",", header=False, index=False)),
        ("f.csv", lambda path: pd.DataFrame(X).to_csv(path, index=False)),
        ("f.csv", lambda path: pd.DataFrame(X).to_csv(path)),
        ("f.xlsx", lambda path: FEATURES.assign(subject=CLIPS["Subject"]).to_excel(path)),
    ],
)
def test_features_in_one_file_and_labels_in_another(tmp_path, name, write):
    write(tmp_path / name)
    CLIPS.to_excel(tmp_path / "labels.xlsx")
    assert_right(listed(tmp_path / name, table=tmp_path / "labels.xlsx"))
    CLIPS[1:].to_excel(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match=r"18.*, but .*labels\.xlsx has labels for 17"):
        listed(tmp_path / name, table=tmp_path / "labels.xlsx")


def test_a_bare_list_of_labels_serves_too(tmp_path):
    np.savez(tmp_path / "f.npz", X=X, subject=CLIPS["Subject"].to_numpy(str))
    np.save(tmp_path / "y.npy", CODES)
    np.savetxt(tmp_path / "y.txt", CODES)
    pd.Series(CODES, name="label").to_csv(tmp_path / "y.csv", index=False)
    for name in ("y.npy", "y.txt", "y.csv"):
        samples = listed(tmp_path / "f.npz", table=tmp_path / name)
        assert [(s.subject, float(s.label)) for s in samples] == list(zip(CLIPS["Subject"], CODES, strict=True))


def test_two_files_are_matched_by_name_and_never_by_a_wrong_order(tmp_path):
    order = np.random.default_rng(1).permutation(18)[:12]
    CLIPS.to_csv(tmp_path / "labels.csv")
    both = pd.concat([CLIPS.iloc[:, :2], FEATURES], axis=1)
    both.iloc[order].to_csv(tmp_path / "f.csv")
    np.savez(tmp_path / "f.npz", X=X[order], **{name: both[name].to_numpy(str)[order] for name in CLIPS.columns[:2]})
    for name in ("f.csv", "f.npz"):
        assert_right(listed(tmp_path / name, table=tmp_path / "labels.csv"), order)
    both.replace({"EP5": "EP9"}).to_csv(tmp_path / "f.csv")
    assert "line 7: " in listed(tmp_path / "f.csv", table=tmp_path / "labels.csv")[5].problem
    both.drop(columns="Filename")[::-1].to_csv(tmp_path / "f.csv")
    with pytest.raises(InputError, match=r"f\.csv, line 2 is of s2, but .*labels\.csv, line 2 of s0"):
        listed(tmp_path / "f.csv", table=tmp_path / "labels.csv")


def test_real_features_take_their_labels_from_the_real_sheet(real_data):
    path = real_data / "casme2-lbptop" / "CASME2_feature_block55_P4.mat"
    sheet = real_data / "annotations" / "CASME2-coding-20140508.xlsx"
    samples = listed(path, table=sheet)
    assert [sample.label for sample in samples] == pd.read_excel(sheet)["Estimated Emotion"].tolist()
    assert len({sample.subject for sample in samples}) == 26
    assert_array_equal([sample.load() for sample in samples], loadmat(path)["feature"].T)


@pytest.mark.parametrize("x", [None, "*"])
@pytest.mark.parametrize("heading", ["label", "Class", "label_id", "EmotionCode", "Emotion.1", "subject_no", "target"])
def test_a_second_label_or_subject_column_is_no_feature(tmp_path, heading, x):
    pd.concat([CLIPS, FEATURES], axis=1).assign(**{heading: CODES}).to_csv(tmp_path / "f.csv")
    assert_right(listed(tmp_path / "f.csv", y="Emotion", x=x))
    with pytest.raises(InputError, match="can't be a feature"):
        listed(tmp_path / "f.csv", y="Emotion", x=["f0", heading])


@pytest.mark.parametrize(
    ("heading", "values"),
    [("y", 2 - CODES), ("code", CODES * 10), ("fold", np.arange(18) // 6), ("is_emotion_neg", (CODES == 0) * 1)],
)
def test_a_label_or_subject_in_disguise_is_named(tmp_path, heading, values):
    pd.concat([CLIPS, FEATURES], axis=1).assign(**{heading: values}).to_csv(tmp_path / "f.csv")
    with pytest.raises(InputError, match=f'the column "{heading.replace("_", "")}" .* name the features with `x`'):
        listed(tmp_path / "f.csv")
    assert_right(listed(tmp_path / "f.csv", x="f?"))


def test_a_column_of_remarks_is_passed_over_and_an_empty_one_is_not(tmp_path):
    table = pd.concat([CLIPS, FEATURES], axis=1)
    table.assign(Remarks=["blinks twice", "", "see EP2"] * 6).to_csv(tmp_path / "f.csv")
    assert_right(samples := listed(tmp_path / "f.csv"))
    assert "(Remarks)" in samples[0].note
    for cell in ("", "NA", "#DIV/0!"):
        table.assign(f4=cell).to_csv(tmp_path / "f.csv")
        with pytest.raises(InputError, match=f'line 2: f4 is "{cell}", not a number'):
            listed(tmp_path / "f.csv")


def test_every_bad_row_is_listed_in_one_pass(tmp_path, cli):
    table = pd.concat([CLIPS, FEATURES], axis=1).astype(str)
    table.loc[1, "f2"], table.loc[3, "f0"], table.loc[5, "Subject"], table.loc[6, "Emotion"] = "x", "nan", "", "nge"
    table.loc[8, "Emotion"] = "#N/A"
    table.to_csv(tmp_path / "f.csv")
    (tmp_path / "e.toml").write_text("[datasets.d]\nuse = 'feature-table'\npath = 'f.csv'\n")
    result = cli("data", "e.toml")
    for words in (
        '3: f2 is "x"',
        "5: the features hold NaN",
        "7: it has no subject",
        "8) differ",
        "10: it has no label",
    ):
        assert f"f.csv, line {words}" in result.output
    with (tmp_path / "e.toml").open("a") as file:
        file.write(result.output.rpartition("]: ")[2])
    assert (result.exit_code, cli("data", "e.toml").exit_code) == (2, 0)
