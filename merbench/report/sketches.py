"""Pictures that every row of a sweep gets. Matplotlib would take longer to draw one than the row took to compute."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from merbench.core.data.clips import Array

MAX_LABELLED_CLASSES = 20
COLOURS = ("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf")


def shade(share: float) -> tuple[int, ...]:
    """From white to dark blue."""
    return tuple(
        round(light + share * (dark - light)) for light, dark in zip((247, 251, 255), (8, 60, 130), strict=True)
    )


def confusion_picture(classes: Sequence[str], counts: Array, title: str) -> bytes:
    """Each cell is shaded by its share of the true class, so that a small class shows as clearly as a large one."""
    labelled = len(classes) <= MAX_LABELLED_CLASSES
    cell, left, top = max(100 if len(classes) <= 7 else 56 if labelled else 800 // len(classes), 1), 150, 112
    side = cell * len(classes)
    image = Image.new("RGB", (max(left + side + 20, 470), top + side + 20), "white")
    draw, font = ImageDraw.Draw(image), _font(14 if cell == 100 else 11)
    draw.multiline_text((12, 10), textwrap.fill(title, image.width // 9, max_lines=3), "black", _font(14))
    draw.text((left + side / 2, top - 32), "Predicted", "dimgrey", _font(14), "mm")
    draw.text((left - 10, top - 12), "True", "dimgrey", _font(14), "rm")
    for (true, predicted), share in np.ndenumerate(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)):
        x, y = left + predicted * cell, top + true * cell
        draw.rectangle((x, y, x + cell, y + cell), shade(share), "white" if labelled else None)
        if labelled:
            text, colour = f"{counts[true, predicted]}\n{share:.0%}", "white" if share > 0.55 else "black"
            draw.multiline_text((x + cell / 2, y + cell / 2), text, colour, font, "mm", align="center")
    for position, name in enumerate(classes if labelled else ()):
        middle = (position + 0.5) * cell
        draw.text((left - 10, top + middle), _cut(name, 17), "black", font, "rm")
        draw.text((left + middle, top - 12), _cut(name, 11 if cell == 100 else 8), "black", font, "mm")
    return _png(image)


def domains_picture(views: Mapping[str, Array], source: Array, target: Array, title: str) -> bytes:
    """`views` hold the source's points and then the target's, whose labels `source` and `target` are."""
    side, labels = 380, np.concatenate([source, target]).tolist()
    colours = {label: COLOURS[i % len(COLOURS)] for i, label in enumerate(sorted(set(labels)))}
    image = Image.new("RGB", (len(views) * (side + 20) + 170, side + 80), "white")
    draw = ImageDraw.Draw(image)

    def mark(x: float, y: float, colour: str, *, of_source: bool) -> None:
        if of_source:
            draw.ellipse((x - 3, y - 3, x + 3, y + 3), colour)
        else:
            draw.line((x - 4, y, x + 4, y), colour, 2)
            draw.line((x, y - 4, x, y + 4), colour, 2)

    draw.text((20, 10), _cut(title, 110), "black", _font(14))
    for panel, (name, points) in enumerate(views.items()):
        left = 20 + panel * (side + 20)
        draw.text((left, 40), f"{name.capitalize()} adaptation: the first two principal axes", "dimgrey", _font(13))
        draw.rectangle((left, 60, left + side, 60 + side), outline="lightgrey")
        centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
        places = centred / (np.ptp(points, axis=0).max() or 1) * (side - 24) * (1, -1) + (
            left + side / 2,
            60 + side / 2,
        )
        for row, (x, y) in enumerate(places.tolist()):
            mark(x, y, colours[labels[row]], of_source=row < len(source))
    keys = [("source", "black", True), ("target", "black", False), *((n, c, True) for n, c in colours.items())]
    for line, (name, colour, of_source) in enumerate(keys[:18]):
        mark(image.width - 145, 70 + 21 * line, colour, of_source=of_source)
        draw.text((image.width - 133, 70 + 21 * line), _cut(name, 16), "black", _font(13), "lm")
    return _png(image)


def _png(image: Image.Image) -> bytes:
    png = io.BytesIO()
    image.save(png, "png", compress_level=1)
    return png.getvalue()


def _cut(name: str, length: int) -> str:
    name = " ".join(name.split())
    return name if len(name) <= length else name[: length - 1] + "…"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    spec = find_spec("matplotlib")
    assert spec
    assert spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)
