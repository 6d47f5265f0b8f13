"""The one picture that is drawn without matplotlib, because every row of a sweep gets one.

Pillow draws it in 7 ms. Matplotlib takes 30 ms, or 22 ms with a figure that is used again. A whole row of a quick sweep
takes 18 ms with this picture, so matplotlib would make such a sweep at least 80% slower.
"""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from merbench.core.data.clips import Array
from merbench.report.shading import MAX_LABELLED_CLASSES, shade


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
