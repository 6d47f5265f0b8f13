"""What the cases share."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import merbench
from merbench import Array, Clip


@dataclass(frozen=True)
class Finding:
    """`value` must be at least `least` and at most `most`."""

    name: str
    value: float
    unit: str
    least: float = 0
    most: float = np.inf
    details: str = ""

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        must = f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}"
        verdict = "ok  " if self.met else "MISS"
        return f"{verdict} {self.name:<42} {self.value:>7.3g} {self.unit:<3} (must be {must})  {self.details}"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def in_turn(ours: Callable[[], Any], baseline: Callable[[], Any], rounds: int = 5) -> tuple[float, float, Any, Any]:
    """The best time of each, and their results. Alternating lets a change in the machine's load hit both alike."""
    times = [(timed(ours), timed(baseline)) for _ in range(rounds)]
    return min(a[0] for a, _ in times), min(b[0] for _, b in times), times[-1][0][1], times[-1][1][1]


def ratio(name: str, ours: float, baseline: float, must: float, agreement: str) -> Finding:
    return Finding(name, baseline / ours, "×", must, details=f"{ours:.3g} s against {baseline:.3g} s; {agreement}")


def real_data() -> Path:
    if not os.environ.get("MERBENCH_TEST_DATA"):
        sys.exit("This case needs MERBENCH_TEST_DATA; see docs/development.md")
    return Path(os.environ["MERBENCH_TEST_DATA"])


def face_clip(frames: int, height: int, width: int) -> Clip:
    sample = next(merbench.create("dataset", "synthetic", frames=frames, height=height, width=width).samples())
    clip = sample.load()
    return clip.replace(frames=np.asarray(clip.frames), apex=sample.apex)


def grey(clip: Clip) -> Array:
    return np.asarray(clip.grey().frames)
