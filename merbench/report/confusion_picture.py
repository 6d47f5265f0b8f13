"""The one picture that is drawn without matplotlib, because every row of a sweep gets one.

Pillow draws it in 7 ms. Matplotlib takes 30 ms, or 22 ms with a figure that is used again. A whole row of a quick sweep
takes 18 ms with this picture, so matplotlib would make such a sweep at least 80% slower.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw

from merbench.core.data.clips import Array
from merbench.core.data.lettering import fitted, fitted_apart, font_for, pillow_font, usual_font
from merbench.report.shading import MAX_LABELLED_CLASSES, shade

# Sizes are in pixels.
_LARGE, _SMALL = 14, 11
_LINE_SPACING = 1.3
_MAX_TITLE_LINES = 8


def confusion_picture(classes: Sequence[str], counts: Array, title: str) -> bytes:
    """Draw a confusion matrix as a PNG file.

    Each cell is shaded by its share of the true class, so that a small class shows as clearly as a large one.

    Parameters
    ----------
    classes : strings
    counts : (classes, classes) array
        A row for each true class, and a column for each predicted one.
    title : str
    """
    labelled = len(classes) <= MAX_LABELLED_CLASSES
    cell, left = max(100 if len(classes) <= 7 else 56 if labelled else 800 // len(classes), 1), 150
    side, size = cell * len(classes), _LARGE if cell == 100 else _SMALL
    width = max(left + side + 20, 470)
    title = "\n".join(fitted(line, (width - 24) / _LARGE, _MAX_TITLE_LINES) for line in title.split("\n"))
    down = fitted_apart(classes, (left - 16) / size, 3) if labelled else []
    across = fitted_apart(classes, (cell - 4) / size, 3) if labelled else []
    title_height, heading_height = _height(title, _LARGE), max((_height(name, size) for name in across), default=0)
    top = title_height + heading_height + 52
    image = Image.new("RGB", (width, top + side + 20), "white")
    draw = ImageDraw.Draw(image)
    _write(draw, title, (12, 10 + title_height / 2), _LARGE, align=0)
    _write(draw, "Predicted", (left + side / 2, title_height + 34), _LARGE, colour="dimgrey")
    _write(draw, "True", (left - 10, top - 12), _LARGE, colour="dimgrey", align=1)
    for (true, predicted), share in np.ndenumerate(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)):
        x, y = left + predicted * cell, top + true * cell
        draw.rectangle((x, y, x + cell, y + cell), shade(share), "white" if labelled else None)
        if labelled:
            text, colour = f"{counts[true, predicted]}\n{share:.0%}", "white" if share > 0.55 else "black"
            _write(draw, text, (x + cell / 2, y + cell / 2), size, colour=colour)
    for position, (row, column) in enumerate(zip(down, across, strict=True)):
        middle = (position + 0.5) * cell
        _write(draw, row, (left - 10, top + middle), size, align=1)
        _write(draw, column, (left + middle, top - 4 - _height(column, size) / 2), size)
    png = io.BytesIO()
    image.save(png, "png", compress_level=1)
    return png.getvalue()


def _height(text: str, size: int) -> int:
    return round((text.count("\n") + 1) * size * _LINE_SPACING)


def _write(
    draw: ImageDraw.ImageDraw,
    text: str,
    place: tuple[float, float],
    size: int,
    *,
    colour: str = "black",
    align: float = 0.5,
) -> None:
    """Centred on the height of `place`. `align` is the share of each line that lies left of it."""
    for number, line in enumerate(text.split("\n")):
        # Pillow takes one font at a time.
        runs = [(pillow_font(file or usual_font(), size), "".join(run)) for file, run in groupby(line, font_for)]
        lengths = [font.getlength(run) for font, run in runs]
        x, baseline = place[0] - align * sum(lengths), place[1] - _height(text, size) / 2 + size
        for (font, run), length in zip(runs, lengths, strict=True):
            draw.text((round(x), round(baseline + number * size * _LINE_SPACING)), run, colour, font, "ls")
            x += length
