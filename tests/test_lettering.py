"""Long, odd and Chinese names in pictures."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from merbench import pictures
from merbench.core.data import lettering
from merbench.core.data.context import to_png
from merbench.report import plots
from merbench.report.confusion_picture import confusion_picture

LONG = "光流与双加权直方图 $x_1$ " + "a_very_long_name_WITHOUT_any_space_" * 4


@pytest.fixture(params=["installed", "missing"])
def fonts(request, monkeypatch):
    if request.param == "missing":
        monkeypatch.setattr(lettering, "font_for", lambda c: lettering.usual_font() if c < "\u3000" else None)
    elif not lettering.font_for("惊"):
        pytest.skip("no Chinese font is installed")


def bars(name):
    figure = Figure(figsize=(2, 1))
    figure.subplots().barh([name], [1])
    figure.subplots_adjust(left=0.7)
    return to_png(figure)


def titled(name):
    pictures.add_title(figure := Figure(figsize=(4, 1)), name)
    return to_png(figure)


# Matplotlib warns of each box that it draws.
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [bars, titled, lambda name: confusion_picture([name, "b"], np.eye(2, dtype=int), "")])
def test_two_chinese_names_of_one_length_look_different(fonts, draw):
    assert draw("惊讶") != draw("厌恶")


def test_characters_that_no_font_has_are_written_as_their_numbers():
    assert lettering.legible("a\U0010fff0\U0010fff1 é†") == "a[U+10FFF0 10FFF1] é†"


@given(st.text("aW_ 微[]†", max_size=200), st.floats(8, 40), st.integers(1, 4))
def test_fitted_text_keeps_within_its_lines_and_keeps_its_mark(text, ems, lines):
    shown = lettering.fitted(f"{text}x †", ems, lines).split("\n")
    assert len(shown) <= lines
    assert max(map(lettering.width, shown)) <= ems
    assert shown[-1].endswith("†")
    if "…" not in "".join(shown):
        assert "".join(shown).replace(" ", "") == lettering.legible(text).replace(" ", "") + "x†"


def test_names_that_differ_only_in_their_middle_are_told_apart():
    assert len(set(lettering.fitted_apart([f"{'a' * 40}{n}{'a' * 40}" for n in range(12)], 5))) == 12


@pytest.mark.parametrize("evaluates", ["classifier", "action-units"])
def test_a_rows_picture_has_its_marks_and_its_long_title_stays_inside(fonts, monkeypatch, evaluates):
    lines = f"pipeline,variant,task,selection,seed,label,prediction\n{LONG},k=1,loso,oracle-per-fold,0,{LONG},b\n"
    tags = {"evaluates": evaluates, "unknown_weights": "true", "transductive": "false"}
    title, titles = plots.Illustrator.title, []
    monkeypatch.setattr(plots.Illustrator, "title", lambda *given: titles.append(title(*given)) or titles[-1])
    pending = SimpleNamespace(tags=tags, predictions=lines, metrics=[("unit/AU1/f1", 0.5, 0)])
    (png,) = plots.Illustrator().row(pending).values()
    assert titles == [f"{LONG} [k=1] † W, loso\n† chosen on test data"]
    grey = np.array(Image.open(io.BytesIO(png)).convert("L"))
    assert min(grey[:2].min(), grey[:, :2].min(), grey[:, -2:].min()) == 255
