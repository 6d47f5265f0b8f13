"""The pictures that are logged with the rows."""

from __future__ import annotations

import csv
import io
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np

from merbench import motion, pictures
from merbench.core.context import to_png
from merbench.core.data import Array, Flow
from merbench.core.metrics import confusion

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

    from merbench.core.outbox import Letter

MAX_LABELLED_CLASSES = 20
_NINE = {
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


class Illustrator:
    """Returns PNG files."""

    def row(self, letter: Letter) -> dict[str, bytes]:
        if letter.tags["evaluates"] != "classifier":
            return {}
        lines = list(csv.DictReader(io.StringIO(letter.predictions)))
        classes, counts = confusion([line["label"] for line in lines], [line["prediction"] for line in lines])
        seeds = len({line["seed"] for line in lines})
        title = letter.name + (f", {seeds} seeds pooled" if seeds > 1 else "")
        return {"confusion-matrix.png": confusion_picture(classes, counts, title)}

    def flows(self, flows: Mapping[str, Flow], clip: str) -> bytes:
        rows = {plane: [getattr(flow, plane) for flow in flows.values()] for plane in "pq"}
        headings = [textwrap.fill(name, 18) for name in flows]
        return to_png(pictures.image_grid(rows, f"The flows of {clip}, in pixels", headings=headings, cell=1.5))

    def components(self, flow: Flow, title: str) -> bytes:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7.5, 7.2), dpi=90, layout="constrained")
        names: Sequence[motion.Component] = [name for name in get_args(motion.Component) if name in _NINE]
        for axes, name in zip(figure.subplots(3, 3).flat, names, strict=True):
            plane = motion.component(flow, name)
            limit = np.pi if name == "theta" else np.percentile(np.abs(plane), 99.5) or 1
            low, colours = {"rho": (0, "magma"), "strain": (0, "magma"), "theta": (-limit, "twilight")}.get(
                name, (-limit, "RdBu_r")
            )
            figure.colorbar(axes.imshow(plane, colours, vmin=low, vmax=limit), shrink=0.85)
            axes.set(title=_NINE[name], xticks=[], yticks=[])
        figure.suptitle(textwrap.fill(f"The nine components of {title}", 70), fontsize=11, parse_math=False)
        return to_png(figure)


def flow_colours(flow: Flow) -> tuple[Array, float]:
    """RGB, with the direction as hue and what the mask hides in grey, and the motion that gets the deepest colour."""
    from matplotlib.colors import hsv_to_rgb

    size = motion.component(flow, "rho")
    largest = float(np.percentile(size, 99.5))
    hue, shown = (
        motion.component(flow, "theta") / (2 * np.pi) % 1,
        np.ones(size.shape) if flow.mask is None else flow.mask,
    )
    return hsv_to_rgb(np.dstack([hue, np.minimum(size / (largest or 1), 1) * shown, 0.6 + 0.4 * shown])), largest


def shade(share: float) -> tuple[int, ...]:
    """From white to dark blue."""
    return tuple(
        round(light + share * (dark - light)) for light, dark in zip((247, 251, 255), (8, 60, 130), strict=True)
    )


def confusion_picture(classes: Sequence[str], counts: Array, title: str) -> bytes:
    """Each cell is shaded by its share of the true class, so that a small class shows as clearly as a large one.

    Every row of a sweep gets one, and Matplotlib would take longer to draw it than the row took to compute.
    """
    from PIL import Image, ImageDraw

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
def _font(size: int) -> FreeTypeFont:
    from PIL import ImageFont

    spec = find_spec("matplotlib")
    assert spec
    assert spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)
