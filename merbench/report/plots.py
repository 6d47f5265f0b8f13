"""The pictures that are logged with each row."""

from __future__ import annotations

import csv
import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data import Array
from merbench.core.metrics import confusion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from merbench.core.outbox import Letter

MAX_LABELLED_CLASSES = 20


def pictures_of_row(letter: Letter) -> dict[str, bytes]:
    """PNG files by name."""
    if letter.tags["evaluates"] != "classifier":
        return {}
    lines = list(csv.DictReader(io.StringIO(letter.predictions)))
    classes, counts = confusion([line["label"] for line in lines], [line["prediction"] for line in lines])
    seeds = len({line["seed"] for line in lines})
    title = letter.name + (f", {seeds} seeds pooled" if seeds > 1 else "")
    return {"confusion-matrix.png": to_png(confusion_figure(classes, counts, title))}


def confusion_figure(classes: Sequence[str], counts: Array, title: str) -> Figure:
    """Each cell is shaded by its share of the true class, so that a small class shows as clearly as a large one."""
    from matplotlib.figure import Figure

    side = min(3.2 + 0.45 * len(classes), 12)
    figure = Figure(figsize=(side + 0.4, side), dpi=110, layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= MAX_LABELLED_CLASSES:
        names = [name if len(name) <= 24 else name[:23] + "…" for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for (true, predicted), share in np.ndenumerate(shares):
            text, colour = f"{counts[true, predicted]}\n{share:.0%}", "white" if share > 0.55 else "black"
            axes.text(predicted, true, text, ha="center", va="center", color=colour, fontsize=9)
    axes.set(xlabel="Predicted", ylabel="True")
    figure.suptitle(textwrap.fill(title, 52, max_lines=4), fontsize=10, parse_math=False)
    return figure


def to_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(png, format="png")
    return png.getvalue()
