"""Applies the rules of `spellings` to an experiment's samples."""

from collections import defaultdict
from dataclasses import replace

from merbench.core.data.intervals import Interval
from merbench.core.data.samples import Sample
from merbench.core.data.spellings import doubtful_names, one_spelling


def in_one_spelling(samples: list[Sample], *, videos: bool = False) -> list[Sample]:
    """The `samples` with ``Negative`` and ``negative`` as one class, and ``1`` and ``1.0`` as one subject."""
    labels = one_spelling(label for sample in samples for label in _classes_of(sample, videos))
    groups = one_spelling(name for sample in samples for name in (sample.dataset, sample.people))
    subjects = one_spelling(sample.subject for sample in samples if sample.subject is not None)
    return [
        replace(
            sample,
            label=sample.label if sample.units or videos else labels[sample.label],
            intervals=_renamed(sample, labels) if videos else sample.intervals,
            dataset=groups[sample.dataset],
            people=groups[sample.people],
            domain=groups[sample.domain] if sample.domain == sample.dataset else sample.domain,
            subject=None if sample.subject is None else subjects[sample.subject],
        )
        for sample in samples
    ]


def with_doubts(samples: list[Sample], distinct: list[str], tables: list[str], *, videos: bool = False) -> list[Sample]:
    """A name that may be another spelling of a commoner one is a problem of the clips that bear it.

    Parameters
    ----------
    samples : list of Sample
    distinct : list of str
        Names that the user has said to be right.
    tables : list of str
        The names of the experiment's dataset tables, which are right too.
    videos : bool
        The classes are those of the samples' events.
    """
    problems = [[sample.problem] if sample.problem else [] for sample in samples]
    groups: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for i, sample in enumerate(samples):
        groups["dataset", ""].append((i, sample.dataset))
        # A row that can't be used may have "?" for its subject or label.
        if sample.subject is not None and not (sample.problem and sample.subject == "?"):
            groups["subject", sample.people or sample.dataset].append((i, sample.subject))
        if not (sample.problem and sample.label == "?"):
            groups["label", "pretrain" * (sample.role == "pretrain")] += [
                (i, label) for label in _classes_of(sample, videos)
            ]
    for (kind, _), names in groups.items():
        doubts = doubtful_names(
            [name for _, name in names], kind, [*distinct, *tables] if kind == "dataset" else distinct
        )
        first = {name: samples[i] for i, name in reversed(names)}
        for i, name in dict.fromkeys(names):
            if doubt := doubts.get(name):
                places = {own: first[own].place or first[own].id for own in (doubt.other, name) if own}
                problems[i].append(
                    f'{doubt.message(kind, places)} If it is right as it is, add distinct = ["{name}"] to the dataset.'
                )
    return [replace(sample, problem=" Also, ".join(own)) for sample, own in zip(samples, problems, strict=True)]


def _classes_of(sample: Sample, videos: bool) -> list[str]:
    if videos:
        return [event.label for event in map(Interval.of, sample.intervals) if event.label]
    # Action units have one spelling, and 4+17 is no typo of 4+7.
    return [] if sample.units else [sample.label]


def _renamed(video: Sample, labels: dict[str, str]) -> tuple[Interval, ...]:
    return tuple(event.replace(label=labels.get(event.label, "")) for event in map(Interval.of, video.intervals))
