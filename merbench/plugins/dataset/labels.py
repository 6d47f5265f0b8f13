"""The `labels` option that datasets share: a mapping from the data's labels to the classes of the experiment."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from merbench import InputError, Sample

LabelMap = dict[str, str | Literal[False]]


def relabelled(samples: Iterable[Sample], labels: Mapping[str, str | Literal[False]] | None) -> list[Sample]:
    """A label that maps to false is left out. One that the mapping lacks is an error, so no clip goes unnoticed."""
    if labels is None:
        return list(samples)
    mapping = {old.casefold(): new for old, new in labels.items()}
    kept = []
    for sample in samples:
        new = mapping.get(sample.label.casefold())
        if new is None:
            raise InputError(
                f'labels: {sample.id} is "{sample.label}", which the mapping lacks. Add "{sample.label}" = "CLASS", '
                f'or "{sample.label}" = false to leave such clips out.'
            )
        reason = f'The label "{sample.label}" is mapped to no class'
        kept.append(replace(sample, left_out=sample.left_out or reason) if new is False else replace(sample, label=new))
    return kept
