"""Recognises a file of predictions as one of action units, and brings its cells to one form."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from merbench.action_units import CD6ME_UNITS, NO_UNITS, checked_units, label_of, parse, read_coding
from merbench.core.data.errors import InputError, some
from merbench.core.targets.units import ActionUnits
from merbench.tables import one_error


def holds_units(table: pd.DataFrame) -> bool:
    """Whether the true labels are action units. Single ones are classes, and `InputError` says if it may be either."""
    parsed = {text: units for text in {*table["label"], *table["prediction"]} if (units := _parsed(text)) is not None}
    if table["label"].isin(parsed).mean() < 0.5:
        return False
    telling = {text for text, units in parsed.items() if len(units) > 1 or text.startswith("[")}
    if table["label"].isin(telling).any():
        return True
    hints = table[
        table[["label", "prediction"]].map(lambda text: text in telling or text.lower() == NO_UNITS).any(axis=1)
    ]
    if len(hints):
        place, label, prediction = hints[["place", "label", "prediction"]].iloc[0]
        raise InputError(
            f'{place}: with the label "{label}" and the prediction "{prediction}", the labels in this file may be '
            "classes or action units. Mend that line, or name them with --classes or --units."
        )
    return False


def settle_units(table: pd.DataFrame, named: Sequence[int | str]) -> tuple[ActionUnits, list[str]]:
    """Rewrite the labels and the predictions with just the scored units, and give the target and the notes.

    Parameters
    ----------
    table : DataFrame
    named : sequence of int or str
        The units to score. If it is empty, they are those that some true label has.
    """
    shown: dict[str, dict[str, frozenset[int]]] = {"label": {}, "prediction": {}}
    problems, places = [], defaultdict(list)
    for column, own in shown.items():
        for place, text in table.drop_duplicates(column)[["place", column]].to_numpy():
            try:
                own[text] = (coding := read_coding(text)).units
                for note in coding.notes:
                    places[note].append(place)
            except InputError as error:
                problems.append(f"{place}: {column}: {error}")
    if problems:
        raise one_error(problems)
    true, predicted = (frozenset[int]().union(*own.values()) for own in shown.values())
    if not named and not true:
        raise InputError(f"{table['place'].iloc[0]}: no clip has an action unit. Name those to score with --units.")
    target = ActionUnits(checked_units(named) if named else tuple(sorted(true)))
    for column, own in shown.items():
        table[column] = table[column].map({text: label_of(units & set(target.units)) for text, units in own.items()})
    notes = [f"{note}: {some(own, 3)}" for note, own in places.items()]
    if not named and target.units != CD6ME_UNITS:
        notes.append(
            f"The mean is over the units that the labels have, {label_of(true)}, which are not CD6ME's twelve. Name "
            "others with --units."
        )
    if ignored := sorted((true | predicted) - set(target.units)):
        notes.append(f"{some([f'AU{unit}' for unit in ignored], 12)}: not among the scored units, and so ignored")
    if absent := sorted(set(target.units) - true):
        notes.append(f"No clip has {some([f'AU{unit}' for unit in absent], 12)}, and such a unit adds 0 to the mean")
    return target, notes


def _parsed(text: str) -> frozenset[int] | None:
    try:
        return parse(text)
    except InputError:
        return None
