"""The nine components of a flow. Pillow draws them, since every run waits for this once for each of its flows."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from merbench import motion
from merbench.core.data.clips import Array, Flow
from merbench.report.sketching import LARGE, SMALL, fitted_title, png_of, text_height, write

_SYMBOLS: dict[motion.Component, str] = {
    "p": "p",
    "q": "q",
    "rho": "ρ",
    "theta": "θ",
    "strain": "ε",
    "exx": "εxx",
    "eyy": "εyy",
    "exy": "εxy",
    "eyx": "εyx",
}
# Sizes are in pixels.
_LONGER_SIDE, _MARGIN, _HEADING = 170, 12, 32
_GAP, _BAR, _SHORTEST_BAR, _NUMBERS = 8, 9, 60, 68


def components_picture(flow: Flow, title: str) -> bytes:
    """Draw the components of a `flow` as a PNG file, in three rows. Each has its own scale of colours."""
    shape = np.array(flow.field.shape[:2])
    height, width = np.maximum(np.rint(shape * _LONGER_SIDE / shape.max()), 1).astype(int).tolist()
    indent = max(_LONGER_SIDE // 2 - width, 0)
    across, down = indent + width + _GAP + _BAR + _NUMBERS, max(height, _SHORTEST_BAR) + _HEADING
    title = fitted_title(title, full_width := _MARGIN + 3 * across)
    top = _MARGIN + text_height(title, LARGE)
    image = Image.new("RGB", (full_width, top + 3 * down + _MARGIN), "white")
    draw = ImageDraw.Draw(image)
    write(draw, title, (full_width / 2, (_MARGIN + top) / 2), LARGE)
    for position, (name, symbol) in enumerate(_SYMBOLS.items()):
        x, y = _MARGIN + indent + position % 3 * across, top + position // 3 * down + _HEADING
        plane = motion.component(flow, name)
        low, high, colours = _scale(name, plane)
        write(draw, symbol, (x + width / 2, y - 12), LARGE)
        _paint(image, (plane - low) / (high - low), colours, (x, y), (width, height))
        left, length = x + width + _GAP, down - _HEADING
        _paint(image, np.linspace(1, 0, length)[:, None], colours, (left, y), (_BAR, length))
        for value, level in zip((high, (low + high) / 2, low), (y + 4, y + length / 2, y + length - 4), strict=True):
            write(draw, f"{value:.3g}".replace("-", "−"), (left + _BAR + 4, level), SMALL, align=0)
    return png_of(image)


def _scale(name: motion.Component, plane: Array) -> tuple[float, float, str]:
    """The lowest and the highest value that have a colour of their own, and the name of the colours."""
    if name == "theta":
        return -np.pi, np.pi, "twilight"
    limit = float(np.percentile(np.abs(plane), 99.5)) or 1
    return (0, limit, "magma") if name in ("rho", "strain") else (-limit, limit, "RdBu_r")


def _paint(image: Image.Image, shades: Array, colours: str, corner: tuple[int, int], size: tuple[int, int]) -> None:
    """Paste `shades` from 0 to 1, in a frame."""
    from matplotlib import colormaps

    (x, y), (width, height) = corner, size
    ImageDraw.Draw(image).rectangle((x - 1, y - 1, x + width, y + height), outline="black")
    image.paste(Image.fromarray(colormaps[colours](shades, bytes=True)).resize(size, Image.Resampling.BOX), corner)
