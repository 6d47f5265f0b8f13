"""Whole runs. Unless a case says otherwise, the time leaves out Python's start and MLflow's own."""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sklearn.svm import SVC

import merbench
from benchmarks.measuring import Finding, in_turn, ratio, real_data, timed
from benchmarks.published_adapters import cdmer_files
from merbench.core.results import tracking
from merbench.core.results.outbox import Outbox
from merbench.media import read_image

_SCRATCH = tempfile.TemporaryDirectory()
SCRATCH = Path(_SCRATCH.name)
_NUMBERS = itertools.count()
HELPERS = Path(__file__).with_name("trivial.py")
BI_WOOF = {"flow": "tvl1", "features": "bi-woof", "classifier": "svm"}


def _without_mlflow(out: Path, illustrator: tracking.Illustrator, *_: object) -> None:
    """Everything up to MLflow's door, the pictures included."""
    for path in Outbox(out).waiting():
        Outbox(out).hand_over(path, illustrator.row)


def cold(experiment: Any, jobs: int = 1, **options: Any) -> merbench.Results:
    tracking.mirror = _without_mlflow
    results = merbench.run(experiment, SCRATCH / f"out{next(_NUMBERS)}", jobs=jobs, progress=False, **options)
    assert not results.failures, results.failures[0]
    return results


def _plan(dataset: dict[str, Any], protocol: Any = "loso", **pipelines: Any) -> dict[str, Any]:
    return {"protocol": protocol, "datasets": {"data": dataset}, "pipelines": pipelines}


def warm_up() -> None:
    cold(_plan({"use": "synthetic", "subjects": 2, "clips": 4, "frames": 4}, p=BI_WOOF))


def _features(length: int) -> tuple[dict[str, Any], merbench.Array, merbench.Array, merbench.Array]:
    """The composite's subjects and labels, with histograms that differ a little by class and by subject."""
    samples = merbench.create("dataset", "flow-images", path=real_data() / "megc2019-flow").samples()
    y, people = np.array([int(s.label) for s in samples]), np.array([f"{s.dataset}-{s.subject}" for s in samples])
    rng, person = np.random.default_rng(0), np.unique(people, return_inverse=True)[1]
    X = rng.gamma(2, 0.01, (442, length)) + 0.01 * rng.random((68, length))[person] + 0.003 * rng.random((3, length))[y]
    np.savez(SCRATCH / "features.npz", X=X, y=y, subject=people)
    return {"use": "feature-table", "path": SCRATCH / "features.npz"}, X, y, people


def svm_folds() -> Iterator[Finding]:
    table, X, y, people = _features(15045)

    def plain() -> merbench.Array:
        folds = (people == person for person in dict.fromkeys(people))
        return np.concatenate([SVC(kernel="linear").fit(X[~test], y[~test]).predict(X[test]) for test in folds])

    warm_up()
    ours, results = min(
        (timed(partial(cold, _plan(table, p={"classifier": {"use": "svm", "C": 1}}))) for _ in range(3)),
        key=lambda pair: pair[0],
    )
    theirs, guesses = timed(plain)
    same = int((results.predictions["prediction"].astype(int) == guesses).sum())
    assert same >= 438, same
    yield ratio("68-fold linear SVM, 442 × 15,045", ours, theirs, 80, f"{same} of 442 predictions equal")


def dry_run() -> Iterator[Finding]:
    """The most rows that an experiment may have, with ten folds each."""
    sweep = {
        "features.blocks": list(range(1, 11)),
        "features.bins": list(range(2, 12)),
        "classifier.C": np.geomspace(0.01, 100, 1000).tolist(),
    }
    warm_up()
    tries = (
        timed(partial(merbench.dry_run, _plan({"use": "synthetic"}, p=BI_WOOF | {"sweep": sweep}), SCRATCH))
        for _ in range(2)
    )
    seconds, work = min(((seconds, plan.work) for seconds, plan in tries), key=lambda pair: pair[0])
    assert work == {"flows": (120, 0), "features": (12_000, 0), "fits": (1_000_000, 0)}, work
    yield Finding("a dry run of 100,000 rows", seconds, "s", most=15, details="a million fits")


def two_cores() -> Iterator[Finding]:
    """With the workers' start, on the demo's five flows at full size, for about as many clips as the composite has."""
    plan = {"extends": "demo", "datasets": {"data": {"use": "synthetic", "subjects": 36}}}
    warm_up()
    two, one, *results = in_turn(partial(cold, plan, 2), partial(cold, plan, 1), 2)
    assert results[0].predictions.equals(results[1].predictions)
    yield ratio("two cores against one", two, one, 1.7, "equal predictions")


def sweep() -> Iterator[Finding]:
    """Ten folds of 120 clips, as in the demo."""
    rng = np.random.default_rng(0)
    np.savez(SCRATCH / "small.npz", X=rng.random((120, 20)), y=np.arange(120) % 3, subject=np.arange(120) // 12)
    pipeline = {"classifier": "threshold", "sweep": {"classifier.at": np.linspace(0, 1, 1000).tolist()}}
    plan = _plan({"use": "feature-table", "path": SCRATCH / "small.npz"}, p=pipeline)
    warm_up()
    seconds, results = timed(partial(cold, plan, plugins=[HELPERS]))
    milliseconds = 1000 * seconds / len(results.leaderboard)
    yield Finding("a row of a 1,000-row sweep", milliseconds, "ms", most=50, details="10 fits a row")


def per_clip_stages(dataset: dict[str, Any], pipeline: dict[str, Any]) -> None:
    """Prints the time of a run in workers with one trivial fold, and then the peak memory of a worker in MB."""
    protocol = {"use": "holdout", "test": ["s1"]} if dataset["use"] == "manifest" else "holdout"
    plan = _plan(dataset, protocol, p=pipeline | {"classifier": "majority"})
    print(timed(partial(cold, plan, 2))[0], resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)


def _measured(dataset: dict[str, Any], pipeline: dict[str, Any]) -> list[float]:
    code = f"from benchmarks.runner import per_clip_stages; per_clip_stages({dataset!r}, {pipeline!r})"
    return [
        float(word)
        for word in subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, check=True).stdout.split()
    ]


def growth() -> Iterator[Finding]:
    pipeline = BI_WOOF | {"spotter": "divide-conquer"}
    small, large = (_measured({"use": "synthetic", "subjects": n, "clips": 10}, pipeline) for n in (6, 60))
    details = f"{small[0]:.1f} s for 60 clips, {large[0]:.1f} s for 600"
    yield Finding("ten times the clips: time", large[0] / small[0], "×", most=11, details=details)
    yield Finding(
        "ten times the clips: a worker's memory",
        large[1] / small[1],
        "×",
        most=1.05,
        details=f"{small[1]:.0f} and {large[1]:.0f} MB",
    )


def large_frames() -> Iterator[Finding]:
    """Overlapping clips of 40 frames, cut from one folder of 2040×1088 colour frames."""
    portrait = cv2.resize(read_image(real_data() / "faces" / "astronaut.png")[:272, :510, ::-1], (2040, 1088))
    (SCRATCH / "long").mkdir()
    for t in range(280):
        cv2.imwrite(str(SCRATCH / "long" / f"{t}.jpg"), np.roll(portrait, t, axis=1))
    for clips in (20, 200):
        # Clips of different people may share no frames, so all but the last are of one.
        rows = [f"s0,{'ab'[i % 2]},long,{i},{i + 39}" for i in range(clips - 1)] + ["s1,a,long,240,279"]
        (SCRATCH / "m.csv").write_text("\n".join(["subject,label,path,onset,offset", *rows]))
        _, memory = _measured(
            {"use": "manifest", "path": str(SCRATCH / "m.csv")}, BI_WOOF | {"preprocess": ["face-crop", "tim"]}
        )
        yield Finding(f"a worker on {clips} clips of 2040×1088", memory / 1024, "GB", most=1.5)


def flow_sequences() -> Iterator[Finding]:
    """A usual clip has about 30 frames. The flows of 300 frames of 340×280 take 217 MiB."""
    for features in ("osf", "fdm", "fhoof"):
        pipeline = {"flow": "lucas-kanade", "postflow": "median-centre", "features": features}
        faces = {"use": "synthetic", "subjects": 2, "clips": 2, "height": 340, "width": 280}
        usual, long = (_measured(faces | {"frames": frames}, pipeline)[1] for frames in (30, 300))
        yield Finding(
            f"{features} on 300 frames: a worker's growth",
            long - usual,
            "MiB",
            most=512,
            details=f"from {usual:.0f} MiB",
        )


def all_adapters() -> Iterator[Finding]:
    seconds, results = timed(partial(cold, "cdmer-features", data=cdmer_files(real_data())))
    yield Finding(
        "every adapter on the six real tasks", seconds / 60, "min", most=10, details=f"{len(results.leaderboard)} rows"
    )
    yield Finding("… its memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, "GB", most=2)


def start_up() -> Iterator[Finding]:
    """Whole commands, with Python's start and MLflow. The cold demo also compiles the kernels."""

    def command(*arguments: str) -> float:
        words, environment = (
            [sys.executable, "-m", "merbench", *arguments],
            os.environ | {"NUMBA_CACHE_DIR": str(SCRATCH)},
        )
        return timed(partial(subprocess.run, words, cwd=SCRATCH, env=environment, capture_output=True, check=True))[0]

    yield Finding("merbench run demo, cold", command("run"), "s", most=60)
    yield Finding("merbench run demo, repeated", command("run"), "s", most=6)
    yield Finding("merbench list", min(command("list") for _ in range(3)), "s", most=0.5)
