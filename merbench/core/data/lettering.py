"""Makes any name fit into a picture, and finds a font that can draw it.

Widths are in ems. One em is the size of the font, and the width of a Chinese character.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.text import Text
    from PIL.ImageFont import FreeTypeFont

# The usual font has these, so text that has no others needs no search, and no import of Matplotlib.
_COMMON = re.compile(r"[\n -~¡-ſ†…→−]*")
_MEASURED_SIZE = 100


@cache
def usual_font() -> str:
    """Give the file of DejaVu Sans, which comes with Matplotlib."""
    spec = find_spec("matplotlib")
    assert spec
    assert spec.origin
    return str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf")


@cache
def font_for(character: str) -> str | None:
    """Give the file of a font that has the `character`, or None if no such font is installed."""
    if _COMMON.fullmatch(character) or ord(character) in _characters(usual_font()):
        return usual_font()
    return next((file for file in installed_fonts() if ord(character) in _characters(file)), None)


@cache
def installed_fonts() -> list[str]:
    """List the font files, with the plain ones first. Matplotlib's own list lacks those installed after it."""
    from matplotlib.font_manager import findSystemFonts

    def order(file: str) -> tuple[bool, bool, str]:
        name = Path(file).stem.lower()
        return bool(re.search("bold|black|light|thin|italic|oblique|mono", name)), "sans" not in name, file

    # A "last resort" font draws a box for every character.
    return sorted((file for file in findSystemFonts() if "lastresort" not in file.lower()), key=order)


@cache
def _characters(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
        return frozenset(font.get_charmap() if font.scalable else ())
    except (OSError, RuntimeError):  # A damaged font, or one of coloured bitmaps.
        return frozenset()


@cache
def pillow_font(file: str, size: int) -> FreeTypeFont:
    """Load the font in a `file`, at a `size` in pixels."""
    from PIL import ImageFont

    return ImageFont.truetype(file, size)


def legible(text: str) -> str:
    """Write the characters of a `text` that no font has as their numbers in Unicode, such as ``[U+5FAE 7B11]``."""
    if _COMMON.fullmatch(text):
        return text
    return "".join(
        "".join(run) if drawn else f"[U+{' '.join(f'{ord(character):04X}' for character in run)}]"
        for drawn, run in groupby(text, lambda character: font_for(character) is not None)
    )


def width(line: str) -> float:
    """Measure a `line` of `legible` text, in ems."""
    return sum(map(_width, line))


@cache
def _width(character: str) -> float:
    return pillow_font(font_for(character) or usual_font(), _MEASURED_SIZE).getlength(character) / _MEASURED_SIZE


def fitted(text: str, ems: float, lines: int = 1) -> str:
    """Make a text legible, and break it into lines. If it is still too long, its middle gives way to "…".

    The end is kept because marks stand there, and because the names of one sweep differ there.

    Parameters
    ----------
    text : str
    ems : float
        The width of a line.
    lines : int
        How many there may be.
    """
    text = legible(" ".join(unicodedata.normalize("NFC", text).split()))
    broken, kept = _broken(text, ems), len(text)
    while len(broken) > lines and kept > 1:
        kept = min(kept - 1, int(kept * (lines + 1) / len(broken)))
        broken = _broken(text[: kept // 2] + "…" + text[len(text) - (kept + 1) // 2 :], ems)
    return "\n".join(broken)


def fitted_apart(names: Sequence[str], ems: float, lines: int = 1) -> list[str]:
    """Give each of the `names` as `fitted` does. If two then look the same, all get a number in front."""
    short = [fitted(name, ems, lines) for name in names]
    if len(set(short)) == len(set(names)):
        return short
    return [fitted(f"{number}. {name}", ems, lines) for number, name in enumerate(names, 1)]


def _broken(text: str, ems: float) -> list[str]:
    """A word is broken only if it is longer than a line. A dagger stays with the word before it."""
    lines = [""]
    for word in re.split(" (?!†)", text):
        joined = f"{lines[-1]} {word}".lstrip()
        if width(joined) <= ems:
            lines[-1] = joined
        elif width(word) <= ems:
            lines.append(word)
        else:
            for character in joined[len(lines[-1]) :]:
                if lines[-1] and width(lines[-1] + character) > ems:
                    lines.append("")
                lines[-1] = (lines[-1] + character).lstrip()
    return [line.rstrip() for line in lines]


def choose_fonts(figure: Figure) -> None:
    """Give each text of a `figure` the fonts that it needs, and make it `legible`."""
    from matplotlib.text import Text
    from matplotlib.ticker import FixedFormatter

    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            # Drawing asks the axis for its labels again, so it is the axis that must learn the new ones.
            labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
            if not _COMMON.fullmatch("".join(labels)):
                axis.set_ticks(axis.get_majorticklocs())
                axis.set_major_formatter(FixedFormatter(list(map(legible, labels))))
                axis.get_majorticklabels()
    for text in figure.findobj(Text):
        if not _COMMON.fullmatch(text.get_text()):
            _choose_font(text)


def _choose_font(text: Text) -> None:
    text.set_text(legible(text.get_text()))
    files = dict.fromkeys(font_for(character) or usual_font() for character in text.get_text())
    text.set_fontfamily([*text.get_fontfamily(), *map(_family, files)])


@cache
def _family(file: str) -> str:
    from matplotlib.font_manager import fontManager
    from matplotlib.ft2font import FT2Font

    if all(known.fname != file for known in fontManager.ttflist):
        fontManager.addfont(file)
    return FT2Font(file).family_name
