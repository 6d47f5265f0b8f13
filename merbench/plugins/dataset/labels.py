"""The `labels` option that datasets share: a mapping from the data's labels to the classes of the experiment."""

from collections import Counter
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
    kept, left_out = [], Counter[str]()
    for sample in samples:
        new = mapping.get(sample.label.casefold())
        if new is None:
            raise InputError(
                f'labels: {sample.id} is "{sample.label}", which the mapping lacks. Add "{sample.label}" = "CLASS", '
                f'or "{sample.label}" = false to leave such clips out.'
            )
        if new is False:
            left_out[sample.label] += 1
        else:
            kept.append(replace(sample, label=new))
    return kept
