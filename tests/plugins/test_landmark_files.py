"""Each frame's points are moved by a tenth of its number, so the points of a clip say which frame they came from."""

import numpy as np
import pytest
from scipy.io import savemat

from merbench import InputError, create, landmark_files
from merbench.landmarks import mean_shape
from merbench.media import read_any

import layouts
from helpers import write_image
from videos import write_numbered

SHAPE = mean_shape(12, 10)
WHOLE, CLIP = range(90, 110), range(97, 103)
HEADER = "Subject,Filename,OnsetFrame,ApexFrame,OffsetFrame,Estimated Emotion\n"


def points(frame):
    return SHAPE + frame % 50 / 10


def frame_of(sample):
    assert not sample.problem
    return round((sample.load().landmarks - SHAPE).mean() * 10)


def wide(path, frames, numbers=None, timestamp=None):
    """With a `timestamp`, as OpenFace writes it."""
    openface = timestamp is not None
    names = ["frame"] * (numbers is not None) + ["timestamp", "success"] * openface
    lines = [names + [f"{axis}_{i}" for axis in "xy" for i in range(68)]]
    for i, frame in enumerate(frames):
        start = ([] if numbers is None else [numbers[i]]) + ([i * timestamp, 1] if openface else [])
        lines.append([*start, *points(frame).T.ravel()])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(", ".join(map(str, line)) for line in lines))


def long(path, frames, start):
    rows = [f"{n},{x},{y}" for n, frame in enumerate(frames, start) for x, y in points(frame)]
    path.write_text("\n".join(["Frame,X,Y", *rows]))


def each_frame(folder, frames, numbers):
    folder.mkdir(parents=True)
    for frame, number in zip(frames, numbers, strict=True):
        np.savetxt(folder / f"img{number}.pts", points(frame) + 1)


def clip_with(tmp_path, name):
    layouts.draw(tmp_path / "c", "img{}.png", WHOLE)
    (tmp_path / "m.csv").write_text(f"subject,label,path,onset,offset,landmarks\ns,x,c,97,102,{name}")
    return create("dataset", "manifest", path=tmp_path / "m.csv").samples()[0]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("p.csv", lambda path: wide(path, WHOLE, range(20))),
        ("p.csv", lambda path: wide(path, WHOLE, range(1, 21))),
        ("p.csv", lambda path: wide(path, WHOLE, WHOLE)),
        ("p.csv", lambda path: wide(path, WHOLE[::-1], WHOLE[::-1])),
        ("p.csv", lambda path: wide(path, WHOLE[3:], WHOLE[3:])),
        ("p.csv", lambda path: wide(path, WHOLE)),
        ("p.csv", lambda path: wide(path, CLIP)),
        ("p.csv", lambda path: wide(path, CLIP, range(6))),
        ("p.csv", lambda path: wide(path, CLIP, range(8, 14))),
        # As many rows as the clip has frames, but of the whole recording.
        ("p.csv", lambda path: wide(path, [90, 93, 97, 99, 104, 109], [0, 3, 7, 9, 14, 19])),
        ("p.csv", lambda path: wide(path, WHOLE[:-1], range(1, 20), timestamp=0.01)),
        ("p.csv", lambda path: wide(path, sorted(WHOLE, key=str), range(1, 21), timestamp=0)),
        ("p.csv", lambda path: long(path, WHOLE, 0)),
        ("p.csv", lambda path: long(path, WHOLE, 1)),
        ("p.npy", lambda path: np.save(path, [points(frame) for frame in WHOLE])),
        ("p.mat", lambda path: savemat(path, {"points": points(97) + 1})),
        ("p", lambda path: each_frame(path, WHOLE, WHOLE)),
        ("p", lambda path: each_frame(path, WHOLE, range(1, 21))),
        ("p", lambda path: each_frame(path, [97], [97])),
    ],
)
def test_the_points_are_those_of_the_clips_first_frame(tmp_path, name, write):
    write(tmp_path / name)
    assert frame_of(clip_with(tmp_path, name)) == 47


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: wide(path, WHOLE[1:], range(1, 20)), "unclear how they are counted"),
        (lambda path: wide(path, WHOLE[1:]), "has points for 19 frames"),
        (lambda path: wide(path, [90, 96, 98, 109], [90, 96, 98, 109]), "no row for frame 97"),
        (lambda path: wide(path, [*WHOLE, *WHOLE], [*WHOLE, *WHOLE]), "2 rows for frame 97"),
    ],
)
def test_a_frame_is_never_guessed(tmp_path, write, message):
    write(tmp_path / "p.csv")
    with pytest.raises(InputError, match=message):
        clip_with(tmp_path, "p.csv").load()


def test_a_long_file_is_parsed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    write_numbered(tmp_path / "v.mp4", range(40))
    rows = [f"s,x,v.mp4,{onset},{onset + 3},p.csv" for onset in (0, 10, 30)]
    (tmp_path / "m.csv").write_text("\n".join(["subject,label,path,onset,offset,landmarks", *rows]))
    parsed, read = [], landmark_files.read_sheets
    monkeypatch.setattr(landmark_files, "read_sheets", lambda path: parsed.append(path) or read(path))
    for shift in (0, 5):
        wide(tmp_path / "p.csv", range(shift, shift + 40), range(1, 41), timestamp=0.03)
        samples = create("dataset", "manifest", path=tmp_path / "m.csv").samples()
        assert list(map(frame_of, samples)) == [shift, shift + 10, shift + 30]
    assert len(parsed) == 2


def two_people(tmp_path, files):
    """Both have a clip EP01_01."""
    for subject in (1, 2):
        layouts.draw(tmp_path / "db" / f"sub0{subject}" / "EP01_01", "img{}.jpg", range(3))
    (tmp_path / "db" / "sheet.csv").write_text(HEADER + "1,EP01_01,0,1,2,disgust\n2,EP01_01,0,1,2,disgust")
    for name, frame in files.items():
        wide(tmp_path / "points" / name, [frame])
    return create("dataset", "casme2", path=tmp_path / "db", landmarks=tmp_path / "points").samples()


@pytest.mark.parametrize(
    "pattern", ["sub0{}/EP01_01.csv", "s{}/processed/EP01_01.csv", "68/{}/ep01_01.csv", "{}_EP01_01.csv"]
)
def test_each_person_gets_their_own_file(tmp_path, pattern):
    assert list(map(frame_of, two_people(tmp_path, {pattern.format(n): n for n in (1, 2)}))) == [1, 2]


def test_no_person_gets_the_file_of_another(tmp_path):
    first, second = two_people(tmp_path / "a", {"sub01/processed/EP01_01.csv": 1})
    assert (frame_of(first), "there is no sub02/EP01_01" in second.problem) == (1, True)
    assert all("would serve both" in sample.problem for sample in two_people(tmp_path / "b", {"EP01_01.csv": 1}))


@pytest.mark.parametrize("rows", [slice(None), slice(3, 7), slice(3, 4)], ids=["video", "clip", "frame"])
def test_a_clip_for_a_model_gets_the_points_of_its_onset(tmp_path, rows):
    for t in range(9):
        write_image(tmp_path / "frames" / f"img{t + 20}.png", np.full((60, 60), t, np.uint8))
    points = np.random.default_rng(0).uniform(10, 50, (9, 68, 2))
    np.save(tmp_path / "points.npy", points[rows])
    clip = read_any(tmp_path / "frames", "clip", 23, 26, landmarks=tmp_path / "points.npy")
    assert clip.frames[0].max() == 3
    np.testing.assert_allclose(clip.landmarks, points[3], rtol=1e-6)
