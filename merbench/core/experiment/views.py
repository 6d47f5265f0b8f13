"""A dataset's views: other content for the same clips, which the dataset's own reader lists from another place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from merbench.core.data.errors import InputError, count, located, some
from merbench.core.data.identity import name_key
from merbench.core.data.samples import Sample
from merbench.core.experiment.contents import Content
from merbench.core.experiment.corpus import Corpus, check_unique, list_problems, listed, named


@dataclass(frozen=True)
class View:
    """One content for each of a study's clips, with its fingerprint."""

    samples: list[Sample]
    contents: list[Content]


def samples_of_view(name: str, samples: Sequence[Sample], data: Corpus, *, videos: bool) -> list[Sample]:
    """Give the `samples` with the content and the apex that the view has for them."""
    found: dict[Sample, Sample] = {}
    for table, source in data.sources.items():
        if not (own := [sample for sample in samples if data.tables[sample.id] == table]):
            continue
        with located(f"datasets.{table}.views"):
            if name not in source.views:
                raise InputError(f'an input reads the view "{name}". Add it here, or give --data {table}.{name}=PATH.')
        with located(f"datasets.{table}.views.{name}"):
            theirs = [named(sample, source, table) for sample in listed(source.views[name], videos=videos)[0]]
            found |= _matched(own, theirs)
    if len({sample.form for sample in found.values()}) > 1:
        raise InputError(f'datasets: the clips of the view "{name}" must all enter the pipeline at one stage')
    return [replace(s, content=found[s].content, apex=found[s].apex, columns=found[s].columns) for s in samples]


def _matched(own: Sequence[Sample], theirs: Sequence[Sample]) -> dict[Sample, Sample]:
    wanted = set(map(_name, own))
    check_unique(theirs := [sample for sample in theirs if _name(sample) in wanted])
    by_name, problems = {_name(sample): sample for sample in theirs}, {}
    for sample in own:
        if (other := by_name.get(_name(sample))) is None:
            problems[sample.id] = "the view doesn't list it"
        elif other.problem or other.left_out:
            problems[sample.id] = other.problem or other.left_out
    if problems:
        lines = "".join(f"\n  {line}" for line in list_problems(problems)[:10])
        raise InputError(
            f"it lacks {count(len(problems), 'clip')}. Add them, or `exclude` them from the dataset.{lines}"
        )
    # Clips that a file doesn't name are numbered, so only their labels can show that its rows are in another order.
    if others := [s.id for s in own if name_key(by_name[_name(s)].label) != name_key(s.label)]:
        raise InputError(f"it gives other labels to {some(others)}, so these may be other clips. Mend its table.")
    return {sample: by_name[_name(sample)] for sample in own}


def _name(sample: Sample) -> tuple[str, ...]:
    return tuple(map(name_key, (sample.dataset, sample.subject or "", sample.clip)))
