"""Gathers the samples of an experiment's datasets, and checks that each clip and each person appears under one name."""

import numbers
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from merbench.core.data.action_units import NO_UNITS, label_of, units_in
from merbench.core.data.clips import Array
from merbench.core.data.context import Context
from merbench.core.data.errors import InputError, count, located, some, suggest
from merbench.core.data.identity import name_key, natural_order
from merbench.core.data.intervals import Interval
from merbench.core.data.samples import Lazy, Role, Sample
from merbench.core.experiment.clip_lengths import long_clip_notes
from merbench.core.experiment.events import with_checked_events
from merbench.core.experiment.sample_names import in_one_spelling, with_doubts
from merbench.core.methods import contracts
from merbench.core.methods.declarations import accepts
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import DatasetTraits, PreprocessorTraits


@dataclass(frozen=True)
class Source:
    """One dataset table of an experiment, with the options that every dataset has."""

    stage: Stage[DatasetTraits]
    exclude: tuple[str, ...] = ()
    skip_missing: bool = False
    preprocess: tuple[Stage[PreprocessorTraits], ...] = ()
    people: str = ""
    distinct: tuple[str, ...] = ()
    role: Role = "test"
    views: Mapping[str, Stage[DatasetTraits]] = field(default_factory=dict)

    def reader(self, view: str) -> Stage[DatasetTraits]:
        """That of a view, or for an empty name the dataset's own."""
        return self.views[view] if view else self.stage

    def describe(self) -> dict[str, Any]:
        given: dict[str, Any] = {
            "people": self.people,
            "distinct": list(self.distinct),
            "role": self.role != "test" and self.role,
        }
        given["views"] = {name: stage.describe() for name, stage in self.views.items()}
        return self.stage.describe() | {
            "exclude": list(self.exclude),
            "skip_missing": self.skip_missing,
            "preprocess": [stage.describe() for stage in self.preprocess],
            **{option: value for option, value in given.items() if value},
        }


@dataclass(frozen=True)
class Corpus:
    """`published` has the clips, subjects, classes and units that a database is known to have, by its table."""

    samples: list[Sample]
    left_out: dict[str, list[str]]
    published: dict[str, dict[str, int]]
    tables: dict[str, str]
    sources: Mapping[str, Source]
    # Whether some problem is one that skip_missing passes over. A doubtful spelling is not.
    skippable: bool = False
    # The optional tables that were left out, because they have no path.
    absent: tuple[str, ...] = ()
    # Whether the samples are whole recordings.
    videos: bool = False

    def own_steps(self, sample: Sample, view: str = "") -> tuple[Stage[PreprocessorTraits], ...]:
        """Its dataset's `preprocess`. A view has that too, if the same reader gives it frames."""
        source = self.sources[self.tables[sample.id]]
        return source.preprocess if source.reader(view).target is source.stage.target and sample.form == "clip" else ()

    def groups(self, view: str, first: Sample) -> Array | None:
        """The region of each feature, if the view's `first` sample holds features and a dataset says."""
        for name, source in self.sources.items():
            if (reader := source.reader(view)).traits.has_groups and first.form == "features":
                with located(f"datasets.{name}"), reader.blamed(passing=(InputError,)):
                    if (groups := reader.build().groups(np.size(first.load()))) is not None:
                        return np.asarray(groups)
        return None

    def raise_problems(self) -> None:
        if broken := [sample for sample in self.samples if sample.problem]:
            item = "video" if self.videos else "clip"
            lines = [f"  {line}" for line in list_problems({sample.id: sample.problem for sample in broken})[:10]]
            raise InputError(
                "\n".join([f"datasets.{self.tables[broken[0].id]}: {count(len(broken), item)} can't be used.", *lines])
                + f"\n`merbench data` lists every problem. To go on without such {item}s, add exclude = [...] "
                f"{'or skip_missing = true ' * self.skippable}to the dataset's table."
            )

    def counts(self, table: str) -> dict[str, int]:
        """The usable clips of a `table`, its subjects, and its clips of each class or action unit."""
        own = [sample for sample in self.samples if self.tables[sample.id] == table and not sample.problem]
        totals = {"clips": len(own), "subjects": len({s.person for s in own} - {None})}
        labels = Counter(sample.label for sample in own)
        if self.videos:
            events = [Interval.of(event) for sample in own for event in sample.intervals]
            kinds = Counter(f"{event.kind} events".strip() for event in events)
            totals = {"videos": len(own), "subjects": totals["subjects"]} | dict(sorted(kinds.items(), reverse=True))
            labels = Counter(event.label for event in events if event.label)
        if units := sorted({unit for sample in own for unit in sample.units}):
            shown = Counter(unit for sample in own if sample.units for unit in units_in(sample.label))
            return totals | {f"AU{unit}": shown[unit] for unit in units} | {"none of these": labels[NO_UNITS]}
        return totals | {f"class {label}": labels[label] for label in sorted(labels, key=natural_order)}

    def absences(self) -> list[str]:
        """A note on the optional tables that were left out, if there are any."""
        note = (
            f"Optional datasets without a path are left out: {', '.join(self.absent)}. Add one with --data NAME=PATH."
        )
        return [note] if self.absent else []

    def departures(self) -> list[str]:
        """Notes on where the data isn't what others have used: tables that are absent, and counts that differ."""
        notes = self.absences()
        for table, known in self.published.items():
            found = self.counts(table)
            if "clips" in known and known["clips"] != found["clips"]:
                notes.append(
                    f"{table} has {count(found['clips'], 'clip')}, and the published count is {known['clips']}"
                )
            others = [
                f"{what} ({found.get(what, 0):,}, not {number:,})"
                for what, number in known.items()
                if what != "clips" and found.get(what, 0) != number
            ]
            if others:
                notes.append(f"{table} differs from the published counts in {', '.join(others)}")
        return notes


def gather(sources: Mapping[str, Source], *, videos: bool = False) -> Corpus:
    """With `videos`, the datasets' whole recordings in place of their clips."""
    samples: list[Sample] = []
    tables, published, left_out = [], {}, defaultdict(list)
    tested = [name for name, source in sources.items() if source.role == "test"]
    for name, source in sources.items():
        with located(f"datasets.{name}"):
            own, published[name] = listed(source.stage, videos=videos)
            for sample in (named(one, source, name) for one in _excluded(own, source, name)):
                if sample.left_out:
                    left_out[sample.left_out].append(sample.id)
                else:
                    by_database = tested == [name]
                    sample = _beside_its_twin(sample, name, sources)
                    samples.append(replace(sample, domain=sample.dataset if by_database else name))
                    tables.append(name)
    # A database that is tested on is one group of people, whatever its other table says.
    groups = {name_key(s.dataset): s.people or s.dataset for s in samples if s.role == "test"}
    for i, sample in enumerate(samples):
        database = name_key(sample.dataset.removeprefix(f"{tables[i]}:"))
        if sample.role != "test" and database in groups:
            samples[i] = replace(sample, people=groups[database])
    skippable = any(sample.problem for sample in samples)
    with located("datasets"):
        distinct = [name for source in sources.values() for name in source.distinct]
        tables_named = [*sources, *(s.dataset for s in samples if s.role != "test")]
        samples = with_doubts(in_one_spelling(samples, videos=videos), distinct, tables_named, videos=videos)
        check_unique(samples)
        if len(forms := {sample.form: sample.id for sample in samples if not sample.problem}) > 1:
            found = " and ".join(f"{id} is given as {form}" for form, id in forms.items())
            raise InputError(f"{found}. All clips must enter the pipeline at one stage.")
    by_id = dict(zip((sample.id for sample in samples), tables, strict=True))
    return Corpus(samples, dict(left_out), published, by_id, sources, skippable, videos=videos)


def named(sample: Sample, source: Source, table: str) -> Sample:
    """Fill in what a sample has from its table."""
    dataset, people = sample.dataset or table, source.people or sample.people
    if source.role == "test" or dataset == table:
        return replace(sample, dataset=dataset, people=people, role=source.role)
    # Another table may test on the same database, so these clips get names of their own, and stay the same people's.
    return replace(
        sample,
        dataset=f"{table}:{dataset}",
        people=people or dataset,
        source=sample.source or dataset,
        role=source.role,
    )


def _beside_its_twin(sample: Sample, table: str, sources: Mapping[str, Source]) -> Sample:
    """Extra data from the very file that another table tests on shows that table's people."""
    path = sources[table].stage.settings.get("path")
    if sample.role != "test" and sample.dataset == table and path:
        for name, other in sources.items():
            if other.role == "test" and other.stage.settings.get("path") == path:
                people = sample.people or other.people or other.stage.settings.get("people") or name
                return replace(sample, people=people, source=sample.source or name)
    return sample


def listed(stage: Stage[DatasetTraits], *, videos: bool) -> tuple[list[Sample], dict[str, int]]:
    """Ask a reader for its samples, and for the published counts."""
    with stage.blamed(passing=(InputError,)):
        dataset, method = stage.target(**stage.arguments), "videos" if videos else "samples"
        if videos and not stage.traits.has_videos:
            raise InputError(f'this protocol needs long videos, and "{stage.name}" has only clips')
        takes_context = {"context": Context()} if accepts(dataset, method, "context") else {}
        samples = list((dataset.videos if videos else dataset.samples)(**takes_context))
        published = dict(dataset.published()) if stage.traits.has_published and not videos else {}
    with stage.blamed():
        samples = list(map(checked, samples))
        return list(map(with_checked_events, samples)) if videos else samples, published


def _excluded(found: list[Sample], source: Source, table: str) -> list[Sample]:
    samples = [replace(sample, dataset=sample.dataset or table) for sample in found]
    names = [set(map(name_key, _names_of(sample))) for sample in samples]
    unwanted = {name_key(name): name for name in source.exclude}
    if unknown := set(unwanted).difference(*names):
        known = {name for s in samples for name in (s.id.partition("/")[2], s.dataset, s.subject or s.clip)}
        raise InputError(
            "\n".join(
                f'exclude: no clip, subject or database "{unwanted[key]}". Write SUBJECT/CLIP, SUBJECT or DATABASE. '
                + suggest(unwanted[key], sorted(known))
                for key in sorted(unknown)
            )
        )
    for i, sample in enumerate(samples):
        if not sample.left_out and not names[i].isdisjoint(unwanted):
            samples[i] = replace(sample, left_out="The experiment excludes them")
        elif not sample.left_out and sample.problem and source.skip_missing:
            samples[i] = replace(sample, left_out="They can't be used, and the experiment sets skip_missing")
    if all(sample.left_out for sample in samples):
        raise InputError(f"every clip is left out. {samples[0].left_out}." if samples else "it has no clips")
    return samples


def _names_of(sample: Sample) -> list[str]:
    """All that `exclude` may call a clip or the group that it is in, as written and with each part in one spelling."""
    written = [part for part in (sample.dataset, sample.subject, sample.clip) if part]
    return [
        "/".join(chosen)
        for parts in (written, list(map(name_key, written)))
        for chosen in (parts, parts[1:], parts[:1], parts[:-1], parts[1:-1])
        if chosen
    ]


def check_unique(samples: Sequence[Sample]) -> None:
    """Refuse `samples` of which two have one name. The message lists their other problems too."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample.dataset, sample.subject, name_key(sample.clip)].append(sample)
    if repeats := [alike for alike in by_name.values() if len(alike) > 1]:
        names = [alike[0].id + (f" ({alike[-1].place})" if alike[-1].place else "") for alike in repeats]
        others = {alike[0].id: alike[0].problem for alike in by_name.values() if len(alike) == 1 and alike[0].problem}
        advice = f"listed more than once: {some(names, 20)}. Remove the repeats, or give each clip its own name."
        raise InputError("\n  ".join([advice, *list_problems(others)[:50]]))


def list_problems(problems: Mapping[str, str]) -> list[str]:
    """A line for each of the `problems`, which are by clip. Clips with the very same problem share a line."""
    clips = defaultdict(list)
    for clip, problem in problems.items():
        clips[problem].append(clip)
    return [f"{some(names, 3)}: {problem}" for problem, names in clips.items()]


def left_out_notes(left_out: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"{count(len(ids), 'clip')} left out. {reason}: {some(ids, 3)}" for reason, ids in left_out.items()]


def naming(ids: Sequence[str], samples: Sequence[Sample], limit: int | None) -> str:
    """Those clips, with a whole dataset named as one, so that it doesn't crowd out the exceptions in the others."""
    meant = set(ids)
    sizes, hits = Counter(s.dataset for s in samples), Counter(s.dataset for s in samples if s.id in meant)
    whole = [dataset for dataset, size in sizes.items() if hits[dataset] == size > 20]
    names = [f"all of {dataset}" for dataset in whole] + [
        s.id for s in samples if s.id in meant and s.dataset not in whole
    ]
    return some(names, limit or len(names))


def remarks(samples: Sequence[Sample], limit: int | None = 20) -> list[str]:
    """The datasets' notes, and a warning where one person may be counted as two."""
    by_note = defaultdict(list)
    groups = defaultdict(set)
    for sample in samples:
        for note in filter(None, sample.note.split("\n")):
            by_note[note].append(sample.id)
        if sample.subject is not None:
            groups[sample.subject].add(sample.people or sample.dataset)
    notes = long_clip_notes(samples, limit)
    notes += [f"{note}: {naming(ids, samples, limit)}" for note, ids in by_note.items()]
    if shared := [subject for subject, names in groups.items() if len(names) > 1]:
        notes.append(
            f"The subject ids {some(shared)} occur in several datasets, and count as different people there. "
            "If they are the same people, give those datasets the same `people`."
        )
    return notes


def _with_checked_units(sample: Sample) -> Sample:
    given = sample.units.tolist() if isinstance(sample.units, np.ndarray) else sample.units
    are_numbers = isinstance(given, tuple | list | range) and all(
        isinstance(unit, numbers.Integral) and not isinstance(unit, bool) and 0 < int(unit) < 100 for unit in given
    )
    if not are_numbers or list(given) != sorted(set(given)):
        raise contracts.InvalidOutput(
            f"{sample.id}: units must be numbers from 1 to 99 in rising order, such as (1, 2, 4), not {given!r}"
        )
    units = tuple(map(int, given))
    # A clip that takes no part may have no label.
    if not units or sample.problem or sample.left_out:
        return replace(sample, units=units)
    try:
        shown = units_in(sample.label)
    except ValueError as error:
        raise contracts.InvalidOutput(f"{sample.id} has units, and its label {error}") from None
    if others := shown - set(units):
        raise contracts.InvalidOutput(
            f'{sample.id}: its label "{sample.label}" has AU{min(others)}, which is not among its units {units}'
        )
    return replace(sample, label=label_of(shown), units=units)


def checked(sample: object) -> Sample:
    if not isinstance(sample, Sample):
        raise contracts.InvalidOutput(f"samples() must give merbench.Sample records, not {type(sample).__name__}")
    for name in ("subject", "clip", "label"):
        value = getattr(sample, name)
        absent = name == "subject" and value is None
        if not absent and (not isinstance(value, str | numbers.Integral) or value == ""):
            raise contracts.InvalidOutput(f"a sample's {name} must be text or a whole number, not {value!r}")
    subject = None if sample.subject is None else str(sample.subject)
    sample = replace(sample, subject=subject, clip=str(sample.clip), label=str(sample.label))
    sample = _with_checked_units(sample)
    if sample.form == "features" and not isinstance(sample.content, Lazy):
        with located(sample.id):
            return replace(sample, content=contracts.features(sample.content))
    return sample
