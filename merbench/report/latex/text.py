"""Any text as LaTeX that compiles with pdfLaTeX's basic fonts, and an estimate of the room that it takes.

Widths are in points, for 8-point Computer Modern. They err on the wide side, and Times is narrower still.
"""

import math
import re
import unicodedata
from functools import lru_cache
from itertools import groupby

FONT_SIZE = 8
# Prints its first argument if a package for Chinese is loaded, and otherwise its second.
CHINESE_MACRO = (
    r"\providecommand{\mbchinese}[2]{\ifnum0\ifdefined\ctexset1\fi\ifdefined\xeCJKsetup1\fi"
    r"\ifdefined\ltjsetparameter1\fi>0 #1\else#2\fi}"
)

_SMALL_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi"
_GREEK = f"{_SMALL_GREEK} chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega mu".split()
_SYMBOLS = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "`": r"\`{}", "≈": r"$\approx$", "≥": r"$\geq$",
    "≤": r"$\leq$", "±": r"$\pm$", "–": "--", "—": "---", "×": r"$\times$", "²": "$^2$", "³": "$^3$", "ß": r"\ss{}",
    "ø": r"\o{}", "ł": r"\l{}", "†": r"$\dagger$", "→": r"$\rightarrow$", "…": r"\dots{}", "·": r"$\cdot$",
    "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}", "−": "$-$",
}  # fmt: skip
_SYMBOLS |= {mark: f"\\{mark}" for mark in "&%$#_{}"}
_SYMBOLS |= {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩµ", _GREEK, strict=True)}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_CHINESE = ("CJK", "IDEOGRAPHIC", "FULLWIDTH", "HIRAGANA", "KATAKANA")
# In ems. Any other character counts as 1.11, which is the width of W.
_EMS = {
    character: width
    for characters, width in (
        ("il.,:;!'[]|", 0.3), (" fj-", 0.36), ("trs()I", 0.42), ('0123456789acegoz*/?$"\\{}–`^~', 0.54),
        ("bdhknpquvxyJS_†", 0.6), ("BCEFLPTZw", 0.77), ("ADGHKNOQRUVXY+=<>±&@", 0.84), ("m#%M", 0.98),
    )
    for character in characters
}  # fmt: skip


def latex_text(value: str, longest: float = math.inf) -> str:
    """Escape a text. Characters that the basic fonts lack are written as code points, but see `CHINESE_MACRO`.

    Parameters
    ----------
    value : str
    longest : float
        A word that is wider than so many points gets places where a line may break.
    """
    parts = []
    for kind, run in _runs(value):
        if kind == "latin":
            words = (_with_breaks(_pieces(word, longest)) for word in run.split(" "))
            parts.append(" ".join(words))
        else:
            parts.append(rf"\mbchinese{{{run}}}{{{_code_points(run)}}}" if kind == "chinese" else _code_points(run))
    return ("" if math.isinf(longest) else r"\allowbreak{}").join(parts)


@lru_cache(maxsize=2**14)
def width_of(value: str) -> float:
    """Give the points that the text `value` takes in one line."""
    return _width(_printed(value))


def widest_piece(value: str, longest: float) -> float:
    """Give the points that a column needs for `latex_text` with the same `value` and `longest`."""
    return max(map(_width, _all_pieces(value, longest)), default=0)


def lines_of(value: str, width: float, longest: float) -> int:
    """Count the lines that `latex_text` with the same `value` and `longest` takes in a column of `width` points."""
    if width_of(value) <= width:
        return 1
    lines, used = 1, 0.0
    for piece in map(_width, _all_pieces(value, longest)):
        if used and used + piece > width:
            lines, used = lines + 1, 0
        used += piece + _width(" ")
    return lines


def _runs(value: str) -> list[tuple[str, str]]:
    text = unicodedata.normalize("NFC", " ".join(value.split()))
    visible = (character for character in text if character.isprintable() or not character.isascii())
    return [(kind, "".join(run)) for kind, run in groupby(visible, _kind)]


def _kind(character: str) -> str:
    if _letter(character):
        return "latin"
    return "chinese" if unicodedata.name(character, "").startswith(_CHINESE) else "other"


def _letter(character: str) -> str:
    """It is empty if the basic fonts lack the character."""
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return ""


def _with_breaks(pieces: list[str]) -> str:
    # TeX would join two hyphens into a dash, and two commas into a quotation mark.
    escaped = ("".join(map(_letter, re.sub(r"([-,])(?=[-,–—])", "\\1\0", piece))) for piece in pieces)
    return r"\allowbreak{}".join(escaped).replace("\0", "{}")


def _code_points(run: str) -> str:
    return "[U+" + " ".join(f"{ord(character):04X}" for character in run) + "]"


def _printed(value: str, between: str = "") -> str:
    """What pdfLaTeX shows. Code points are always wider than the characters that they stand for."""
    return between.join(run if kind == "latin" else _code_points(run) for kind, run in _runs(value))


def _width(text: str) -> float:
    return FONT_SIZE * sum(_EMS.get(character, 1.11) for character in text)


def _all_pieces(value: str, longest: float) -> list[str]:
    return [piece for word in _printed(value, " ").split() for piece in _pieces(word, longest)]


def _pieces(word: str, longest: float) -> list[str]:
    """Cut a long word after its punctuation or before an arrow, and anywhere if that is not enough."""
    if _width(word) <= longest and (math.isinf(longest) or "→" not in word):
        return [word]
    pieces = []
    for part in filter(None, re.split(r"(?<=[-_=/+(,])|(?<=\D\.)|(?=→)", word)):
        pieces.append("")
        for character in part:
            if pieces[-1] and _width(pieces[-1] + character) > longest:
                pieces.append("")
            pieces[-1] += character
    return pieces
