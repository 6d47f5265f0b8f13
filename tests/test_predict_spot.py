"""``merbench predict --spot``, from a video file to its events."""

import json
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import merbench
from merbench import Clip, InputError, Interval
from merbench.core.targets.matching import overlaps
from merbench.core.workflows.spot import Timeline
from merbench.media import frame_seconds
from merbench.plugins.dataset.scripted_video import Blink, Expression, ScriptedVideo, Turn
from merbench.report.timeline import TimedVideo, clock

import videos
from helpers import experiment, write_image

CHAIN = {"flow": "farneback", "features": "bi-woof", "classifier": "svm"}
SMILE, SURPRISE = (20, 32), (215, 227)
CUT, NO_FACE = 130, (160, 184)
FACE = ScriptedVideo(
    250, (Expression(*SMILE, "positive", 3), Blink(50, 57), Turn(80, 94), Expression(*SURPRISE, "surprise", 3))
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a model of clips, and a hand-held recording: a smile, a blink, a turn, a cut, no face, and surprise."""
    folder = tmp_path_factory.mktemp("spot")
    data = {"use": "synthetic", "subjects": 3, "clips": 10, "frames": 5, "motion": 2.5}
    merbench.fit(experiment(data, p=CHAIN), out=folder, jobs=1).save(folder / "clips.merbench")
    faces = list(FACE.clip().frames)
    faces[NO_FACE[0] : NO_FACE[1] + 1] = [None] * (NO_FACE[1] - NO_FACE[0] + 1)
    frames = chain(
        videos.filmed(faces[:CUT], videos.hand_held(CUT, shake=2)),
        videos.filmed(faces[CUT:], videos.hand_held(250 - CUT, (150, 124), shake=2)),
    )
    videos.write(folder / "007_1.mp4", frames)
    return folder


def test_only_the_expressions_are_reported_with_their_times(cli, folder, tmp_path):
    files = "--picture", tmp_path / "t.png", "--submission", tmp_path / "s.csv"
    result = cli("predict", folder / "clips.merbench", folder / "007_1.mp4", "--spot", "--json", *files)
    assert result.exit_code == 0, result.output
    (found,) = json.loads(result.stdout)
    events = pd.DataFrame(found["events"])
    assert events["type"].tolist() == ["micro", "micro"]
    assert overlaps([SMILE, SURPRISE], events[["onset", "offset"]].to_numpy()).diagonal().min() >= 0.5
    assert events["start"].tolist() == pytest.approx(events["onset"] / 30, abs=1e-3)
    assert [max(scores, key=scores.get) for scores in events["scores"]] == events["prediction"].tolist()
    ((first, last),) = [(part["onset"], part["offset"]) for part in found["skipped"]]
    assert NO_FACE[0] - 5 <= first <= NO_FACE[0]
    assert NO_FACE[1] <= last <= NO_FACE[1] + 5
    assert [cut["frame"] for cut in found["cuts"]] == [CUT]
    assert Image.open(tmp_path / "t.png").width > 1000
    lines = [f"007,007_1,{event['onset']},{event['offset']},{event['prediction']}" for event in found["events"]]
    assert (tmp_path / "s.csv").read_text().splitlines() == ["subject,video,onset,offset,emotion", *lines]


def test_each_event_has_the_class_that_its_clip_alone_gets(folder):
    """The detector frames a drawn face more widely than the training clips are, so this video comes cropped."""
    model, video = merbench.load_model(folder / "clips.merbench"), FACE.clip()
    events = model.spot(video, cropped=True).events
    assert [event.label for event in events] == ["positive", "surprise"]
    for event in events:
        alone = model.predict(Clip(video.frames[int(event.onset) : int(event.offset) + 1]), cropped=True)
        assert event.scores == pytest.approx(alone.scores)


def test_the_table_keeps_the_frame_numbers_of_a_part_and_a_threshold_can_be_set(cli, folder):
    command = "predict", folder / "clips.merbench", folder / "007_1.mp4", "--spot", "--onset", 170
    table = cli(*command).stdout
    assert "1 event in 2.6 s" in table
    assert "0:07." in table
    assert "no face could be followed: 0:05.67–" in table
    assert "0 events" in cli(*command, "--set", "threshold=0.5").stdout


def test_a_file_that_was_cut_short_says_so_and_gives_no_submission(cli, folder, tmp_path):
    whole = videos.write(tmp_path / "whole.avi", FACE.clip().frames[:60], codec="mpeg4", options={})
    (tmp_path / "part.avi").write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 4])
    command = "predict", folder / "clips.merbench", "--spot", "--cropped", "--submission", "s.csv"
    result = cli(*command, "part.avi")
    assert (result.exit_code, "the rest of the recording is missing" in result.stdout) == (2, True)
    assert not (tmp_path / "s.csv").exists()
    assert cli(*command, "whole.avi").exit_code == 0


def test_without_spot_a_recording_is_refused_and_one_expression_is_not(cli, folder):
    command = "predict", folder / "clips.merbench", folder / "007_1.mp4"
    refused = cli(*command)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "too long for one expression" in refused.stderr
    assert "--spot" in refused.stderr
    assert cli(*command, "--onset", SMILE[0], "--offset", SMILE[1]).exit_code == 0


def test_a_learnt_spotter_is_saved_with_its_chain(tmp_path):
    data = {"use": "synthetic-videos", "subjects": 3, "videos_each": 1, "seconds": 5, "motion": 3, "turns": 0}
    spotter = {"use": "softnet", "size": 64, "optimiser": "adam", "epochs": 2, "augment": False}
    plan = experiment(data, "spot-then-recognise", p=CHAIN | {"spotter": spotter})
    (fitted := merbench.fit(plan, out=tmp_path, jobs=1)).save(tmp_path / "m.merbench")
    model, video = merbench.load_model(tmp_path / "m.merbench"), Clip(FACE.clip().frames[:110], 30)
    (event,) = model.spot(video, cropped=True).events
    assert overlaps([SMILE], [event]) >= 0.5
    assert not model.spot(video, cropped=True, settings={"floor": event.strength + 0.01}).events
    assert event.scores.keys() == set(fitted.header["classes"])
    assert "trained at 30 frames a second" in model.spot(video.replace(fps=60), cropped=True).notes[0]
    with pytest.raises(InputError, match="is trained, so its epochs can't be set"):
        model.spot(video, settings={"epochs": 3})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "threshold=1"], "Add --spot"),
        (["--spot"], "needs the frame rate. Add --fps"),
        (["--spot", "--fps", 30], "no face"),
        (["--spot", "--fps", 30, "--spotter", "softnet"], "must be trained first"),
        (["--spot", "--fps", 30, "--spotter", "middle"], "finds an apex"),
        (["--spot", "--fps", 30, "--set", "treshold=1"], 'Did you mean "threshold"'),
        (["--spot", "--submission", "frames/0.png"], "isn't a submission"),
    ],
)
def test_what_cannot_be_spotted_is_named(cli, folder, tmp_path, options, message):
    for t in range(10):
        write_image(tmp_path / f"frames/{t}.png", np.zeros((48, 64), np.uint8))
    result = cli("predict", folder / "clips.merbench", "frames", *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_without_frame_rates_the_length_is_judged_by_frames(folder):
    model, face = merbench.load_model(folder / "clips.merbench"), ScriptedVideo(41).clip()
    assert model.predict(Clip(face.frames[:40]), cropped=True).label
    with pytest.raises(InputError, match="41 frames, and the model's longest training clip 5 frames"):
        model.predict(Clip(face.frames), cropped=True)


def test_times_are_those_of_a_video_whose_frame_rate_varies(tmp_path):
    shown = np.r_[np.arange(20), 20 + 3 * np.arange(20)]
    seconds = frame_seconds(videos.write_numbered(tmp_path / "phone.mp4", range(40), times=shown))
    video = TimedVideo("phone", Timeline([Interval(10, 30)], [], [], (0, 39), 15), seconds)
    (event,) = video.record()["events"]
    assert (event["start"], event["end"]) == (round(10 / 30, 3), round(50 / 30, 3))
    assert [clock(59.999), clock(65.4), clock(600, 0)] == ["1:00.00", "1:05.40", "10:00"]
