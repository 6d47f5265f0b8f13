"""The example of a network with three inputs, in each command."""

import json
from pathlib import Path

import numpy as np

import merbench

from helpers import write_image

PLUGIN = Path(__file__).parents[1] / "examples" / "three_inputs.py"
EXPERIMENT = PLUGIN.with_suffix(".toml")


def test_it_is_short_and_works_in_run_check_fit_and_predict(cli, tmp_path):
    assert len(PLUGIN.read_text().splitlines()) < 30
    assert cli("check", "classifier", "three-inputs", "--plugin", PLUGIN).stdout.endswith(
        "1 passed, 0 failed, 0 skipped\n"
    )
    assert cli("run", EXPERIMENT, "--plugin", PLUGIN, "--jobs", 1).exit_code == 0
    assert merbench.load("merbench-runs/three-inputs").leaderboard["uf1"][0] > 0.7
    assert cli("fit", EXPERIMENT, "--plugin", PLUGIN, "--jobs", 1, "--model", "m").exit_code == 0
    model = merbench.load_model("m", plugins=[PLUGIN])
    samples = list(merbench.create("dataset", "synthetic", subjects=2, frames=8, height=85, width=70, seed=9).samples())
    answers = [model.predict(sample.load(), cropped=True) for sample in samples]
    assert np.mean([answer.label == sample.label for answer, sample in zip(answers, samples, strict=True)]) > 0.7

    clip = samples[0].load()
    for t, frame in enumerate(clip.frames):
        write_image(tmp_path / "clip" / f"{t}.png", frame)
    np.save(tmp_path / "points.npy", clip.landmarks)
    arguments = ("predict", "m", "clip", "--cropped", "--json", "--plugin", PLUGIN)
    assert json.loads(cli(*arguments, "--landmarks", "points.npy").stdout)[0]["scores"] == answers[0].scores
    assert "--landmarks" in cli(*arguments).stderr
