"""Frame pairs with their true flow, in the layout of the Middlebury benchmark."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from merbench import InputError, Lazy, Sample
from merbench.media import clip_from_images, is_image, read_flow


@dataclass(frozen=True)
class Middlebury:
    """Pairs of frames with their true flow, for the protocol "flow-error".

    Each SEQUENCE/flow10.flo goes with the images SEQUENCE/frame10 and frame11. The flow and the frames may lie in
    different subfolders, as they do when the two downloads are unpacked.

    Parameters
    ----------
    path : Path
        The folder that holds the sequences.
    """

    path: Path

    def samples(self) -> Iterator[Sample]:
        files = sorted(file for file in self.path.rglob("*") if not file.name.startswith("."))
        truths = [(file, int(m[1])) for file in files if (m := re.fullmatch(r"flow(\d+)\.flo", file.name.lower()))]
        if not truths:
            raise InputError(f"there is no flow10.flo under {self.path}. Give the folder that holds the sequences.")
        for truth, number in truths:
            frames = [_frame(files, truth, number + step) for step in (0, 1)]
            content = Lazy("clip", clip_from_images, frames, [0, 1], None)
            flow = Lazy("flow", read_flow, truth)
            yield Sample(truth.parent.name, truth.stem, "pair", content, apex=1, true_flow=flow)


def _frame(files: list[Path], truth: Path, number: int) -> Path:
    named = [file for file in files if is_image(file) and re.fullmatch(f"frame0*{number}", file.stem.lower())]
    found = [f for f in named if f.parent == truth.parent] or [f for f in named if f.parent.name == truth.parent.name]
    if len(found) != 1:
        problem = " and ".join(map(str, found)) + " both fit. Narrow `path`." if found else "there is none."
        raise InputError(f"{truth} needs {truth.parent.name}/frame{number}.png, and {problem}")
    return found[0]
