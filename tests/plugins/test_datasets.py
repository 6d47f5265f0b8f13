import unicodedata

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from merbench import InputError, create

from helpers import BI_WOOF, experiment, texture, write_image, write_video
from videos import write_numbered


def listed(name, **options):
    return list(create("dataset", name, **options).samples())


def test_the_synthetic_flow_carries_the_onset_onto_the_apex():
    for sample in listed("synthetic", subjects=2, clips=3, noise=0, motion=2.5):
        frames, flow = sample.load().grey().frames, sample.true_flow.load()
        y, x = np.indices((170, 140), dtype=np.float32)
        restored = cv2.remap(frames[sample.apex], x + flow.p, y + flow.q, cv2.INTER_CUBIC)
        after, before = (
            np.abs(f.astype(float) - frames[0])[4:-4, 4:-4].mean() for f in (restored, frames[sample.apex])
        )
        assert after < 0.35 * before


def test_synthetic_classes_are_unbalanced_and_the_apex_may_be_anywhere():
    samples = listed("synthetic")
    shares = np.unique([sample.label for sample in samples], return_counts=True)[1] / len(samples)
    assert_allclose(shares, [0.5, 0.3, 0.2], atol=0.04)
    assert {sample.apex for sample in samples} >= {1, 11, 22}


def test_synthetic_cameras_differ_and_show_the_same_events():
    clips = {camera: listed("synthetic", camera=camera)[5] for camera in ("HS", "VIS", "NIR")}
    assert len({(sample.person, sample.label) for sample in clips.values()}) == 1
    shapes = [np.asarray(sample.load().frames).shape for sample in clips.values()]
    assert shapes == [(24, 170, 140, 3), (10, 170, 140, 3), (10, 170, 140)]


def test_frames_are_ordered_by_number_and_strays_are_ignored(tmp_path):
    for t in (8, 9, 10, 11, 12):
        write_image(tmp_path / "clips" / "é 1" / f"006_img{t}.PNG", np.full((4, 4), t, np.uint8))
    for stray in ("Thumbs.db", ".DS_Store", "._006_img8.PNG"):
        (tmp_path / "clips" / "é 1" / stray).write_text("x")
    (tmp_path / "m.csv").write_text("Subject;Emotion;Path;Onset;Apex;FPS\n006;sad;clips\\é 1;9;11;29,97", "utf-8")
    (sample,) = listed("manifest", path=tmp_path / "m.csv")
    clip = sample.load()
    assert (sample.subject, sample.apex, clip.fps) == ("006", 11, 29.97)
    assert np.asarray(clip.frames)[:, 0, 0].tolist() == clip.times.tolist() == [9, 10, 11, 12]


def test_intervals_of_a_video_are_its_own_frames_in_any_order(tmp_path):
    write_video(tmp_path / "v.mp4", [texture(32, 48, (t, 0)) for t in range(90)])
    capture = cv2.VideoCapture(str(tmp_path / "v.mp4"))
    whole = [capture.read()[1][..., ::-1] for _ in range(90)]
    (tmp_path / "m.csv").write_text("subject,label,path,onset,offset\na,x,v.mp4,3,9\na,y,v.mp4,47,")
    early, late = listed("manifest", path=tmp_path / "m.csv")
    assert (early.clip, late.clip, len(late.load()), late.load().fps) == ("v.mp4@3", "v.mp4@47", 43, 25)
    frames = late.load().frames
    for t in (40, 0, 5, 4, 42):
        assert_array_equal(frames[t], whole[47 + t])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("s9,x,gone,", "line 6: there is no .*gone"),
        ("s9,x,c0,7", "line 6: the clip would run from frame 7 to 2"),
        ("s9,x,m.csv,", "line 6: .*not a video"),
        ("s0,x,c0,", "listed more than once: data/s0/c0"),
        ("s9,x,c0,", "identical content"),
        ("s00,x,c4,", '"s0" .* and "s00" .* differ only in leading zeros'),
        ("s9,x,cut,", "data/s9/cut: .*1.jpg is damaged"),
        ("s9,x,mixed,", "data/s9/mixed: its frames differ in size"),
    ],
)
def test_a_bad_row_of_a_manifest_is_named(run, tmp_path, row, message):
    for i, name in enumerate(["c0", "c1", "c2", "c3", "c4", "cut", "mixed"]):
        for t in range(3):
            write_image(tmp_path / name / f"{t}.jpg", texture(20 + t * (name == "mixed"), 20, (t / 4, 0), seed=i))
    whole = (tmp_path / "cut" / "1.jpg").read_bytes()
    (tmp_path / "cut" / "1.jpg").write_bytes(whole[: len(whole) * 3 // 4])
    (tmp_path / "m.csv").write_text(f"subject,label,path,onset\ns0,x,c0,\ns0,y,c1,\ns1,x,c2,\ns1,y,c3,\n{row}")
    with pytest.raises(InputError, match=message):
        run(experiment({"use": "manifest", "path": str(tmp_path / "m.csv")}, p=BI_WOOF))


def test_letter_case_makes_no_new_class_or_subject(run, tmp_path):
    (tmp_path / "t.csv").write_text("subject,label,f\ns1,sad,1\nS1,Glad,2\ns1,SAD,1\ns2,sad,1\ns2,Glad,2")
    results = run(experiment({"use": "feature-table", "path": str(tmp_path / "t.csv")}, p={"classifier": "knn"}))
    assert results.predictions["subject"].tolist() == ["s1"] * 3 + ["s2"] * 2
    assert results.predictions["prediction"].tolist() == ["sad", "Glad", "sad", "sad", "Glad"]


def test_flow_images_are_found_by_meaning(tmp_path):
    image = np.dstack([np.full((5, 4), value, np.uint8) for value in (10, 20, 30)])
    write_image(tmp_path / "images" / "006_006_1_2 .png", image)
    (tmp_path / "list.csv").write_text("samm,6,006_1_2,0\n")
    (sample,) = listed("flow-images", path=tmp_path)
    flow = sample.load()
    assert (sample.id, flow.p[0, 0], flow.q[0, 0], flow.strain[0, 0]) == ("samm/6/006_1_2", 10, 20, 30)
    with pytest.raises(InputError, match='is "0", which the mapping lacks'):
        listed("flow-images", path=tmp_path, labels={"1": "positive"})
    (tmp_path / "list.csv").write_text("samm,6,006_1_2,0\nsamm,6,006_1_3,0\n")
    assert "line 2: there is no image 6_006_1_3" in listed("flow-images", path=tmp_path)[1].problem


@pytest.mark.parametrize("name", ["f.npz", "f.mat", "transposed.mat", "f.csv"])
def test_a_feature_table_reads_alike_in_every_format(tmp_path, name):
    X, y, who = np.array([[0.5, 2], [3, 4], [5, 6]]), np.array([1.0, 2, 1]), np.array(["006", "006", "10"])
    np.savez(tmp_path / "f.npz", fts=X, emotion=y, who=who)
    savemat(tmp_path / "f.mat", {"fts": X, "emotion": y[:, None], "who": who})
    savemat(tmp_path / "transposed.mat", {"fts": X.T, "emotion": y, "who": who.astype(object)})
    (tmp_path / "f.csv").write_text(";Who;fts1;fts2;Emotion\n0;006;0,5;2;1\n1;006;3;4;2\n2;10;5;6;1")
    samples = listed(
        "feature-table", path=tmp_path / name, x=None if name == "f.csv" else "fts", y="emotion", subject="who"
    )
    assert [(sample.subject, sample.label) for sample in samples] == [("006", "1"), ("006", "2"), ("10", "1")]
    assert_array_equal([sample.load() for sample in samples], X)


def test_pickled_features_are_refused(tmp_path):
    np.savez(tmp_path / "f.npz", X=np.eye(2), y=np.array(["a", None]))
    with pytest.raises(InputError, match="pickled objects"):
        listed("feature-table", path=tmp_path / "f.npz")


def test_feature_columns_in_another_order_are_refused_until_x_orders_them(tmp_path, run):
    (tmp_path / "s.csv").write_text("label,f,g\na,1,0\nb,0,1")
    (tmp_path / "t.csv").write_text("label,G,F\na,0,2\nb,2,0")

    def plan(**options):
        tables = {name: {"use": "feature-table", "path": str(tmp_path / f"{name}.csv"), **options} for name in "st"}
        return {"protocol": "cross-database", "datasets": tables, "pipelines": {"p": {"classifier": "knn"}}}

    with pytest.raises(InputError, match="different orders"):
        run(plan())
    assert run(plan(x=["f", "g"])).leaderboard["accuracy"].tolist() == [1, 1]


def data_command(cli, tmp_path, dataset, *options, top=""):
    (tmp_path / "e.toml").write_text(f"{top}\n[datasets.d]\n{dataset}\n", encoding="utf-8")
    return cli("data", "e.toml", "--quick", *options)


def test_every_bad_row_of_a_manifest_is_listed_in_one_pass(tmp_path, cli):
    write_numbered(tmp_path / "v.mp4", range(60))
    rows = ["s1,a,v.mp4,0,9", "s1,,v.mp4,10,19", ",a,v.mp4,20,29", "s1,a,gone,,", "s1,a,v.mp4,3O,39", "s2,a,v.mp4,5,14"]
    (tmp_path / "m.csv").write_text("\n".join(["subject,label,path,onset,offset", *rows, "s01,a,v.mp4,50,59"]))
    result = data_command(cli, tmp_path, "use = 'manifest'\npath = 'm.csv'")
    assert result.exit_code == 2
    for words in (
        "3: it has no label", "4: it has no subject", "5: there is no", '6: onset is "3O"', "7: it shares frames",
        "8) differ only in leading zeros",
    ):  # fmt: skip
        assert f"m.csv, line {words}" in result.output


@pytest.mark.parametrize("top", ["", "protocol = 'interval-spotting'"])
@pytest.mark.parametrize(("offsets", "named"), [((9, 29, 49), False), ((9, 29, 490), True), ((490,), True)])
def test_an_implausibly_long_clip_is_named(tmp_path, cli, top, offsets, named):
    write_numbered(tmp_path / "v.mp4", range(500))
    rows = [f"s1,a,v.mp4,{20 * i},{offset}" for i, offset in enumerate(offsets)]
    (tmp_path / "m.csv").write_text("\n".join(["subject,label,path,onset,offset", *rows]))
    output = data_command(cli, tmp_path, "use = 'manifest'\npath = 'm.csv'", top=top).output
    frames = offsets[-1] - 20 * (len(offsets) - 1) + 1
    assert (output.count(" frames, "), f"({frames} frames, {frames / 30:.1f} s)" in output) == (named, named)


def test_a_path_from_another_system_is_found(tmp_path):
    for t in range(2):
        write_image(tmp_path / "Clips" / unicodedata.normalize("NFD", "José") / f"{t}.png", texture(8, 8))
    (tmp_path / "m.csv").write_text("subject,label,path\ns,a,clips\\JOSÉ\\", encoding="utf-8")
    assert len(listed("manifest", path=tmp_path / "m.csv")[0].load()) == 2


def test_no_flow_image_serves_two_clips(tmp_path):
    write_image(tmp_path / "1_a.png", np.zeros((4, 4, 3), np.uint8))
    (tmp_path / "list.csv").write_text("one,1,a,0\ntwo,1,a,1\n")
    assert all("would serve both" in sample.problem for sample in listed("flow-images", path=tmp_path))
    (tmp_path / "1_a.png").unlink()
    for value, name in enumerate(("One", "Two")):
        write_image(tmp_path / name / "1_a.png", np.full((4, 4, 3), value, np.uint8))
    assert [sample.load().p[0, 0] for sample in listed("flow-images", path=tmp_path)] == [0, 1]


@pytest.mark.parametrize(
    ("exclude", "left"), [(["SMIC"], 145 + 133), (["smic", "casme2"], 133), (["casme2/sub01"], 442 - 3)]
)
def test_exclude_can_name_a_database_inside_a_composite(real_data, tmp_path, cli, exclude, left):
    dataset = f"use = 'flow-images'\npath = '{real_data / 'megc2019-flow'}'\nexclude = {exclude}"
    assert len(data_command(cli, tmp_path, dataset, "--csv").stdout.splitlines()) - 1 == left
