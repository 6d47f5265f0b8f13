"""The `labels` option that datasets share: a mapping from the data's labels to the classes of the experiment."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from merbench import Sample
from merbench.tables import name_key, one_error

LabelMap = dict[str, str | Literal[False]]


def relabelled(samples: Iterable[Sample], labels: Mapping[str, str | Literal[False]] | str | None) -> list[Sample]:
    """The samples with their labels renamed.

    Parameters
    ----------
    samples : iterable of Sample
    labels : dict, str or None
        A label that maps to false is left out. One that the mapping lacks is an error, so no clip goes unnoticed. The
        name of a scheme changes nothing, since the reader applies that itself.
    """
    if labels is None or isinstance(labels, str):
        return list(samples)
    mapping = {name_key(old): new for old, new in labels.items()}
    kept: list[Sample] = []
    lacking: dict[str, Sample] = {}
    for sample in samples:
        new = mapping.get(name_key(sample.label))
        if new is False:
            reason = f'The label "{sample.label}" is mapped to no class'
            kept.append(replace(sample, left_out=sample.left_out or reason))
        elif new is not None:
            kept.append(replace(sample, label=new))
        elif sample.problem:
            kept.append(replace(sample, label="?"))
        else:
            lacking.setdefault(name_key(sample.label), sample)
    if lacking:
        raise one_error([_lacks(sample) for sample in lacking.values()])
    return kept


def _lacks(sample: Sample) -> str:
    return (
        f'labels: {sample.id}{f" ({sample.place})" * bool(sample.place)} is "{sample.label}", which the mapping lacks. '
        f'Add "{sample.label}" = "CLASS", or "{sample.label}" = false to leave such clips out.'
    )
