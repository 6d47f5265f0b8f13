"""Gathers the samples of an experiment's datasets, and checks that each clip and each person appears under one name."""

import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from merbench.core import contracts
from merbench.core.context import Context
from merbench.core.errors import InputError, located, some
from merbench.core.samples import Lazy, Sample
from merbench.core.stage import Stage


def natural_order(text: str) -> list[tuple[str, int]]:
    """A sort key under which ``s2`` comes before ``s10``, whatever the letter case."""
    return [(word.casefold(), int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,18})", text)]


def gather(datasets: Mapping[str, Stage]) -> tuple[list[Sample], dict[str, list[str]]]:
    """The samples that take part, and the ids of those that are left out, by the reason."""
    samples: list[Sample] = []
    left_out = defaultdict(list)
    for name, stage in datasets.items():
        with located(f"datasets.{name}"):
            for sample in list_samples(stage):
                dataset = sample.dataset or name
                named = replace(sample, dataset=dataset, domain=name if len(datasets) > 1 else dataset)
                if sample.left_out:
                    left_out[sample.left_out].append(named.id)
                else:
                    samples.append(named)
    with located("datasets"):
        samples = _in_one_spelling(samples)
        _check_subjects(samples)
        check_unique(samples)
        if len(forms := {sample.form: sample.id for sample in samples}) > 1:
            found = " and ".join(f"{id} is given as {form}" for form, id in forms.items())
            raise InputError(f"{found}. All clips must enter the pipeline at one stage.")
    return samples, dict(left_out)


def list_samples(stage: Stage) -> list[Sample]:
    with stage.blamed(passing=(InputError,)):
        dataset = stage.target(**stage.arguments)
        takes_context = {"context": Context()} if stage.traits.reports else {}
        listed = list(dataset.samples(**takes_context))
    with stage.blamed():
        samples = [checked(sample) for sample in listed]
    if all(sample.left_out for sample in samples):
        raise InputError(f"every clip is left out. {samples[0].left_out}." if samples else "it has no clips")
    return samples


def check_unique(samples: Sequence[Sample]) -> None:
    repeated = [id for id, times in Counter(sample.id for sample in samples).items() if times > 1]
    if repeated:
        raise InputError(
            f"listed more than once: {some(repeated)}. Remove the repeats, or give each clip its own name."
        )


def remarks(samples: Sequence[Sample]) -> list[str]:
    """The datasets' notes, and a warning where one person may be counted as two."""
    by_note = defaultdict(list)
    groups = defaultdict(set)
    for sample in samples:
        if sample.note:
            by_note[sample.note].append(sample.id)
        if sample.subject is not None:
            groups[sample.subject].add(sample.people or sample.dataset)
    notes = [f"{note}: {some(ids, 20)}" for note, ids in by_note.items()]
    if shared := [subject for subject, names in groups.items() if len(names) > 1]:
        notes.append(
            f"The subject ids {some(shared)} occur in several datasets, and count as different people there. "
            "If they are the same people, give those datasets the same `people`."
        )
    return notes


def checked(sample: object) -> Sample:
    if not isinstance(sample, Sample):
        raise contracts.Breach(f"samples() must give merbench.Sample records, not {type(sample).__name__}")
    for name in ("subject", "clip", "label"):
        value = getattr(sample, name)
        absent = name == "subject" and value is None
        if not absent and (not isinstance(value, str | numbers.Integral) or value == ""):
            raise contracts.Breach(f"a sample's {name} must be text or a whole number, not {value!r}")
    subject = None if sample.subject is None else str(sample.subject)
    sample = replace(sample, subject=subject, clip=str(sample.clip), label=str(sample.label))
    if sample.form == "features" and not isinstance(sample.content, Lazy):
        with located(sample.id):
            return replace(sample, content=contracts.features(sample.content))
    return sample


def _in_one_spelling(samples: list[Sample]) -> list[Sample]:
    """``Negative`` and ``negative`` are one class, and ``S01`` and ``s01`` one subject."""
    labels = _commonest(sample.label for sample in samples)
    groups = _commonest(name for sample in samples for name in (sample.dataset, sample.people))
    subjects = _commonest(sample.subject for sample in samples if sample.subject is not None)
    return [
        replace(
            sample,
            label=labels[sample.label],
            dataset=groups[sample.dataset],
            people=groups[sample.people],
            domain=groups[sample.domain] if sample.domain == sample.dataset else sample.domain,
            subject=None if sample.subject is None else subjects[sample.subject],
        )
        for sample in samples
    ]


def _commonest(spellings: Iterable[str]) -> dict[str, str]:
    counts = Counter(spellings)
    chosen: dict[str, str] = {}
    for spelling, _ in counts.most_common():
        chosen.setdefault(spelling.casefold(), spelling)
    return {spelling: chosen[spelling.casefold()] for spelling in counts}


def _check_subjects(samples: list[Sample]) -> None:
    first: dict[str, Sample] = {}
    for sample in samples:
        if sample.subject is not None:
            other = first.setdefault(f"{sample.people or sample.dataset}/{natural_order(sample.subject)}", sample)
            if other.subject != sample.subject:
                raise InputError(
                    f'the subjects "{other.subject}" ({other.id}) and "{sample.subject}" ({sample.id}) differ only in '
                    "leading zeros. If they are one person, write them alike; if they are two, rename one."
                )
