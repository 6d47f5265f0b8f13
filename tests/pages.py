"""Follows a page of the manual as its reader would: saves its files, types its commands, and compares what they print.

A block of ``sh`` holds commands, and one of ``text`` a part of what the commands before it print. Any other block is a
file. It has ``title="NAME"`` after its language, or its first line is ``# NAME`` or ``# Add to NAME``.
"""

import contextlib
import io
import re
import runpy
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Another processor may change the answer for a clip or two, and with it the order of close rows.
TOLERANCE = 0.03
_SCORE = re.compile(r"\d+\.\d+")


def blocks(page):
    """Each block's language, title and text."""
    return re.findall(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```', (ROOT / page).read_text(encoding="utf-8"))


def follow(page, cli, instead=None):
    """Returns what each command printed. `instead` has a function, or None, for each that can't be run as it is."""
    printed, latest = {}, ""
    for language, title, text in blocks(page):
        if language == "sh":
            latest = ""
            for line in text.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True)
                printed[" ".join(words)] = output = _type(words, cli, instead or {})
                latest += output
        elif language == "text":
            assert_shown(text, latest)
        else:
            adding, name = ("", title) if title else re.match(r"# (Add to )?(\S+)\n", text).groups()
            with Path(name).open("a" if adding else "w", encoding="utf-8") as file:
                file.write(text)
    return printed


def _type(words, cli, instead):
    if (line := " ".join(words)) in instead:
        return (instead[line] and instead[line]()) or ""
    if words[0] == "python":
        with contextlib.redirect_stdout(io.StringIO()) as output:
            runpy.run_path(words[1], run_name="__main__")
        return output.getvalue()
    assert words[0] == "merbench", f"{line} is neither run nor listed"
    redirected = ">" in words
    result = cli(*words[1 : -2 if redirected else None])
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if redirected:
        Path(words[-1]).write_text(result.stdout, encoding="utf-8")
    return result.output


def assert_shown(shown, printed):
    """Each line that is shown was printed, with the same words and about the same scores."""
    real = [_parts(line) for line in printed.splitlines()]
    for line in shown.splitlines():
        words, scores = _parts(line)
        assert any(
            words == other
            and all(abs(a - b) <= TOLERANCE * (100 if a > 1 else 1) for a, b in zip(scores, own, strict=True))
            for other, own in real
        ), f"the page shows\n{line}\nbut this was printed:\n{printed}"


def _parts(line):
    line = re.sub(r"^\s*[≈?]?\d+\s|─", "", line)
    return _SCORE.sub("#", line).split(), [float(score) for score in _SCORE.findall(line)]
