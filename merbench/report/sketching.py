"""Text and files for the pictures that Pillow draws, because Matplotlib would take too long. Sizes are in pixels."""

from __future__ import annotations

import io
from itertools import groupby

from PIL import Image, ImageDraw

from merbench.core.data.lettering import fitted, font_for, pillow_font, usual_font

LARGE, SMALL = 14, 11
_LINE_SPACING = 1.3
_MAX_TITLE_LINES = 8


def fitted_title(title: str, width: int) -> str:
    """Break a `title` into lines of large letters that suit a picture of this `width`."""
    return "\n".join(fitted(line, (width - 24) / LARGE, _MAX_TITLE_LINES) for line in title.split("\n"))


def text_height(text: str, size: int) -> int:
    return round((text.count("\n") + 1) * size * _LINE_SPACING)


def write(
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
        x, baseline = place[0] - align * sum(lengths), place[1] - text_height(text, size) / 2 + size
        for (font, run), length in zip(runs, lengths, strict=True):
            draw.text((round(x), round(baseline + number * size * _LINE_SPACING)), run, colour, font, "ls")
            x += length


def png_of(image: Image.Image) -> bytes:
    image.save(png := io.BytesIO(), "png", compress_level=1)
    return png.getvalue()
