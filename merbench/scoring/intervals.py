"""From files of intervals to their scores, by the targets that a run uses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from merbench.core.data.errors import InputError, count
from merbench.core.data.intervals import as_text
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.results.files import IDENTITY
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.scoring.interval_files import Answer, Listing, read_answers, read_truth
from merbench.scoring.interval_mistakes import common_mistakes
from merbench.scoring.interval_rules import IntervalOptions, settle_kinds, settle_target
from merbench.scoring.joining import Pair, joined, paired
from merbench.scoring.scored import Scored, over_seeds
from merbench.tables import Sheet

# The protocol under which a run has each target.
PROTOCOLS = {Intervals.name: "interval-spotting", NamedIntervals.name: "spot-then-recognise"}


def score_intervals(
    sheets: Sequence[Sheet], truth: Sequence[Sheet] | None, classes: Sequence[str], options: IntervalOptions
) -> list[Scored]:
    """Give one result for each method in the `sheets`. Without the `truth`, they must hold their own."""
    rows = defaultdict(list)
    for answer in read_answers(sheets):
        if truth is None and answer.truth is None:
            raise InputError(
                f"{sheets[0].path} holds predicted intervals, and not the true events. Name a file of those with "
                "--truth FILE."
            )
        rows[answer.identity].append(answer)
    true = None if truth is None else read_truth(truth)
    return [_scored(answers, true, classes, options, sheets[0].path.stem) for answers in rows.values()]


def _scored(
    answers: list[Answer], truth: Listing | None, classes: Sequence[str], options: IntervalOptions, name: str
) -> Scored:
    answers = sorted(answers, key=lambda answer: answer.seed)
    by_answer, notes = [], []
    for answer in answers:
        pairs, own = joined(answer.spotted, truth) if truth else paired(answer.spotted, answer.truth or Listing())
        by_answer.append(pairs)
        notes += [*own, *(truth.notes if truth else ())]
    everything, is_log = [pair for pairs in by_answer for pair in pairs], answers[0].spotted.is_log
    notes += settle_kinds(everything, options, is_log=is_log)
    target, own = settle_target(everything, options.overlap or 0.5, classes, settled=not truth and not is_log)
    notes += own + _oddities(by_answer[0])
    tables = [_table(pairs, target, answer) for pairs, answer in zip(by_answer, answers, strict=True)]
    if len({tuple(map(tuple, own[["dataset", "subject", "clip", "label"]].to_numpy())) for own in tables}) > 1:
        raise InputError(f"{answers[0].spotted.videos[0].place}: its seeds don't all have the same videos and events")
    by_seed = {
        answer.seed: target.scores(own) | common_mistakes(own, target)
        for answer, own in zip(answers, tables, strict=True)
    }
    as_it_ran = not truth and options == IntervalOptions()
    if as_it_ran and any(answer.hits not in (None, by_seed[answer.seed]["tp"]) for answer in answers):
        notes.append(
            "The file's column hits has other counts. If its run had another `overlap`, give that as --overlap"
        )
    table = pd.concat(tables, ignore_index=True)
    defaults = (name, "default", PROTOCOLS[target.name], "unknown")
    identity = {key: own or usual for key, own, usual in zip(IDENTITY, answers[0].identity, defaults, strict=True)}
    scores = over_seeds(by_seed, target) | Tally.of(table, target).intervals()
    return Scored(identity, table, by_seed, scores, None, list(dict.fromkeys(notes)), target)


def _table(pairs: list[Pair], target: Intervals, answer: Answer) -> pd.DataFrame:
    """Give a line for each video, as a run's predictions have."""
    lines = []
    for pair in pairs:
        video = replace(pair.video, dataset=pair.video.dataset or "data")
        person = video.person or (video.name.subject and f"{video.dataset}/{video.name.subject}")
        label = as_text(target.true_events(video.intervals))
        prediction = as_text(target.scored_intervals(pair.spotted, None))
        lines.append((video.dataset, *video.name, label, prediction, video.fold or person, person))
    table = pd.DataFrame(lines, columns=["dataset", "subject", "clip", "label", "prediction", "fold", "person"])
    table = table.sort_values(["dataset", "subject", "clip"], ignore_index=True)
    return table.assign(seed=answer.seed, synthetic=answer.synthetic)


def _oddities(pairs: list[Pair]) -> list[str]:
    notes = []
    if repeats := sum(len(pair.spotted) - len({(*own, own.kind) for own in pair.spotted}) for pair in pairs):
        notes.append(f"The file repeats {count(repeats, 'prediction')}. Each counts, and an event has only one hit")
    for side, intervals in (
        ("predictions", [own for pair in pairs for own in pair.spotted]),
        ("true events", [own for pair in pairs for own in pair.video.intervals]),
    ):
        if any(end % 1 for own in intervals for end in own):
            notes.append(f"Some {side} have fractions, and are scored as they are. They must be frames, not seconds")
    return notes
