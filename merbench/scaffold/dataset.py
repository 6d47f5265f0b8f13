"""Textures with a spot that moves up or down."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from merbench import Clip, Lazy, Sample


def load_clip(subject: int, number: int, speed: float) -> Clip:
    """Runs in a worker. To read real files, pass their Paths and use merbench.media."""
    y, x = np.mgrid[:64, :48]
    phase = np.random.default_rng([subject, number]).uniform(0, 6)
    spot = np.exp(-((x - 24) ** 2 + (y - 32) ** 2) / 200)
    frames = [128 + 50 * np.sin((y - speed * t * spot) / 2 + phase) + 50 * np.sin(x / 2) for t in range(5)]
    return Clip(np.array(frames, np.uint8), fps=100)


@dataclass(frozen=True)
class NewMethod:
    """Textures with a spot that moves up or down.

    The fields are the options of its table in an experiment file. Add `path: Path` for a folder.

    Parameters
    ----------
    subjects : int
        The number of people. Each has six clips.
    """

    subjects: int = 4

    def samples(self) -> Iterator[Sample]:
        for subject in range(self.subjects):
            for number, (label, speed) in enumerate([("up", -0.3), ("down", 0.3)] * 3):
                content = Lazy("clip", load_clip, subject, number, speed)
                yield Sample(f"s{subject}", f"clip{number}", label, content, apex=4, synthetic=True)
