"""Action units as sheets and spreadsheets write them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merbench import InputError
from merbench.action_units import CD6ME_UNITS, FACS_UNITS, checked_units, label_of, parse, read_coding

import layouts


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("4+7", {4, 7}),
        ("L12+12R", {12}),
        ("A/L12 + T18+B23", {12, 18, 23}),
        ("10A/B+4(B/C)", {4, 10}),
        ("7B+ ref(43)", {7, 43}),
        ("AUR1+2+ L4+45", {1, 2, 4, 45}),
        ("AU4+12(offset)", {4, 12}),
        ("R14+17+soft focus", {14, 17}),
        ("L1,10,11,38,", {1, 10, 11, 38}),
        ("4，11", {4, 11}),
        ("4,5", {4, 5}),
        ("1,2", {1, 2}),
        ("AU04 AU07", {4, 7}),
        ("[4.0, 7.0]", {4, 7}),
        ("['AU4', 'AU7']", {4, 7}),
        ("4E+12", {4, 12}),
        ("10.0", {10}),
        ("10,0", {10}),
        ("1.20E+01", {12}),
        ("+4", {4}),
        ("=4+7", {4, 7}),
        ("'4+7", {4, 7}),
        ("None", set()),
        ("0", set()),
    ],
)
def test_plain_texts_need_no_note(text, units):
    assert (parse(text), read_coding(text).notes) == (units, ())


@pytest.mark.parametrize(
    ("text", "units", "note"),
    [
        ("?", set(), "count as none"),
        ("12B ?", {12}, "unsure"),
        ("(R6 or R12)+R15", {6, 12, 15}, "alternatives"),
        ("14or23", {14, 23}, "alternatives"),
        ("4+(23/24)", {4, 23, 24}, "alternatives"),
        ("AU4(k)+7(k)+4+24", {24}, "(k)"),
    ],
)
def test_a_choice_is_noted(text, units, note):
    coding = read_coding(text)
    assert (coding.units, [note in own for own in coding.notes]) == (units, [True])


@pytest.mark.parametrize(
    "text",
    [
        *("", " ", "happy", "4+happy", "4+", "4++7", "+", "-4", "4-7", "4/7", "S01", "none+4", "nan", "#N/A", "NULL"),
        *("3", "47", "412", "1000", "4+0", "[1,0,0,1]", "4.5", "4.10", "4,1", "4,2", "04-Jul", "2024-04-07", "TRUE"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="Write"):
        parse(text)


def test_a_list_that_lost_its_last_zero_is_named():
    with pytest.raises(InputError, match=r'"4\+1" or "4\+10"'):
        parse("4,1")


@st.composite
def written(draw):
    units = draw(st.lists(st.sampled_from(sorted(FACS_UNITS)), min_size=1, max_size=5))
    forms = ("{}", "AU{}", "au {:02}", "L{}", "{}R", "R{}B", "AUL{}", "A{}C/D", "{}(A/B)", "ref({})", "A/L{}", "T{}E")
    separator = draw(st.sampled_from(("+", " + ", ", ", ";", "，", " ", "|", " and ")))
    return separator.join(draw(st.sampled_from(forms)).format(unit) for unit in units), set(units)


@settings(max_examples=200)
@given(written())
def test_sides_intensities_prefixes_and_separators_change_nothing(case):
    text, units = case
    assert parse(text) == parse(label_of(units)) == units


@settings(max_examples=200)
@given(st.text("0123456789+,.;()/?=' abeklruAUor٤²", max_size=12))
def test_any_text_gives_action_units_or_a_message(text):
    try:
        assert parse(text) <= FACS_UNITS
    except InputError as error:
        assert "Write" in str(error)  # noqa: PT017 (Either outcome is right.)


def test_the_option_units_is_sorted_and_checked():
    assert (checked_units([12, "AU4", "1"]), checked_units(None)) == ((1, 4, 12), CD6ME_UNITS)
    for units, message in ([4, 99], '"99" is no'), (["smile"], '"smile" is no'), ([4, "AU4"], "twice"), ([], "one"):
        with pytest.raises(InputError, match=message):
            checked_units(units)


def test_cd6mes_texts_give_its_flags_and_its_score_for_always_present(real_data):
    from sklearn.metrics import f1_score

    table = layouts.cd6me(real_data)
    found = np.array([[unit in units for unit in CD6ME_UNITS] for units in map(parse, table["AU"])])
    flags = table[[f"AU{unit}" for unit in CD6ME_UNITS]].to_numpy(bool)
    # That one flag isn't in the clip's text. The reader of 4DME sets it.
    differences = [(table["material"][i], CD6ME_UNITS[j]) for i, j in np.argwhere(found != flags)]
    assert differences == [("S57_002_01_1", 7)]
    assert (len(found), (~found.any(axis=1)).sum()) == (2031, 200)
    assert 100 * f1_score(flags, np.ones_like(flags), average="macro") == pytest.approx(17.77, abs=0.005)
    assert 100 * f1_score(found, np.ones_like(found), average="macro") == pytest.approx(17.77, abs=0.01)
