"""The confusion matrix, which is drawn without matplotlib, because every row of a sweep gets one.

Pillow draws it in 7 ms. Matplotlib takes 30 ms, or 22 ms with a figure that is used again. A whole row of a quick sweep
takes 18 ms with this picture, so matplotlib would make such a sweep at least 80% slower.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from merbench.core.data.clips import Array
from merbench.core.data.lettering import fitted_apart
from merbench.report.shading import MAX_LABELLED_CLASSES, shade
from merbench.report.sketching import LARGE, SMALL, fitted_title, png_of, text_height, write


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
    side, size = cell * len(classes), LARGE if cell == 100 else SMALL
    width = max(left + side + 20, 470)
    title = fitted_title(title, width)
    down = fitted_apart(classes, (left - 16) / size, 3) if labelled else []
    across = fitted_apart(classes, (cell - 4) / size, 3) if labelled else []
    title_height = text_height(title, LARGE)
    heading_height = max((text_height(name, size) for name in across), default=0)
    top = title_height + heading_height + 52
    image = Image.new("RGB", (width, top + side + 20), "white")
    draw = ImageDraw.Draw(image)
    write(draw, title, (12, 10 + title_height / 2), LARGE, align=0)
    write(draw, "Predicted", (left + side / 2, title_height + 34), LARGE, colour="dimgrey")
    write(draw, "True", (left - 10, top - 12), LARGE, colour="dimgrey", align=1)
    for (true, predicted), share in np.ndenumerate(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)):
        x, y = left + predicted * cell, top + true * cell
        draw.rectangle((x, y, x + cell, y + cell), shade(share), "white" if labelled else None)
        if labelled:
            text, colour = f"{counts[true, predicted]}\n{share:.0%}", "white" if share > 0.55 else "black"
            write(draw, text, (x + cell / 2, y + cell / 2), size, colour=colour)
    for position, (row, column) in enumerate(zip(down, across, strict=True)):
        middle = (position + 0.5) * cell
        write(draw, row, (left - 10, top + middle), size, align=1)
        write(draw, column, (left + middle, top - 4 - text_height(column, size) / 2), size)
    return png_of(image)
