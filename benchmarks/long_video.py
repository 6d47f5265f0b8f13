"""``merbench predict --spot`` on one minute and on ten: its speed, and its memory."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import merbench
from benchmarks.measuring import Finding, timed
from benchmarks.video import write

FPS = 30
# The whole command, with its start. A process of its own has a peak of its own.
COMMAND = """
import re, sys
from pathlib import Path
from merbench.cli import main
main(["predict", *sys.argv[1:], "--spot", "--json"], standalone_mode=False)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1], file=sys.stderr)
"""
CHAIN = {"flow": "tvl1", "features": "bi-woof", "classifier": "svm"}
MODELS = {
    "a model of clips": {"datasets": {"d": {"use": "synthetic", "subjects": 2}}, "pipelines": {"p": CHAIN}},
    "softnet": {
        "protocol": "spot-then-recognise",
        "datasets": {"d": {"use": "synthetic-videos", "subjects": 3, "seconds": 10}},
        "pipelines": {"p": CHAIN | {"spotter": "softnet"}},
    },
}


def spot_speed() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        videos = {
            minutes: write(folder / f"{minutes}.mp4", 60 * FPS * minutes, preset="veryfast") for minutes in (1, 10)
        }
        for title, experiment in MODELS.items():
            merbench.fit(experiment, out=folder).save(model := folder / "model.merbench")
            for minutes, video in videos.items():
                command = [sys.executable, "-c", COMMAND, str(model), str(video)]
                seconds, done = timed(partial(subprocess.run, command, capture_output=True, text=True, check=True))
                (found,) = json.loads(done.stdout)
                what, details = f"--spot, {title}, {minutes} min", f"{len(found['events'])} events"
                details += f", {sum(part['offset'] - part['onset'] + 1 for part in found['skipped'])} frames skipped"
                yield Finding(what, 60 * FPS * minutes / seconds, "fps", least=60, details=details)
                yield Finding(what, int(done.stderr.split()[-1]) * 1024 / 1e6, "MB", most=1000)
