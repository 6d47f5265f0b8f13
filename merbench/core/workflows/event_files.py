"""The files of a run on long videos that have a line for each interval: ``events.csv``, and the submissions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from merbench.core.data.intervals import Interval, from_json, in_order
from merbench.core.data.samples import Sample
from merbench.core.data.storage import UniqueNames, safe_name
from merbench.core.evaluation.outcomes import SCORE_PREFIX, Outcome
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.study import Row
from merbench.core.results.files import to_csv
from merbench.core.results.folders import FileContent
from merbench.core.results.submissions import submission, years_for
from merbench.core.results.summary import row_folder
from merbench.core.targets.intervals import Intervals, NamedIntervals
from merbench.core.targets.matching import matches
from merbench.core.workflows.session import Session

Answers = list[tuple[Sample, list[Interval]]]

_FRAMES = ["onset", "apex", "offset", "true_onset", "true_offset"]
_COLUMNS = ["dataset", "subject", "video", "outcome", "type", *_FRAMES, "label", "prediction", "strength"]


def event_files(session: Session, selection: Selection, outcomes: Sequence[Outcome]) -> dict[str, FileContent]:
    """Give them by their paths in the results' folder."""
    if not isinstance(target := session.study.target, Intervals) or not outcomes:
        return {}
    tables: dict[str, pd.DataFrame] = {}
    lines, names = list[dict[str, Any]](), UniqueNames()
    for row in (outcome.row for outcome in outcomes):
        for seed in session.study.experiment.seeds:
            answers = _answers(session, selection, row, seed)
            lines += (row.identity | {"seed": seed} | line for line in _lines(answers, target))
            if "submission" in row.variant.keep:
                folder = names.claim(f"submissions/{row_folder(row)}/seed{seed}")
                tables |= {f"{folder}/{name}": table for name, table in _submissions(answers, target)}
    events = pd.DataFrame(lines)
    first = [*outcomes[0].row.identity, "seed", *_COLUMNS]
    events = events.reindex(columns=[*first, *sorted(set(events) - set(first))])
    events[_FRAMES] = events[_FRAMES].map(lambda frame: f"{frame:.10g}", na_action="ignore")
    return {path: to_csv(table).encode() for path, table in (tables | {"events.csv": events}).items()}


def _answers(session: Session, selection: Selection, row: Row, seed: int) -> Answers:
    texts: dict[int, str] = {}
    for job in selection.final_jobs(row, seed):
        texts |= zip(job.fold.test.tolist(), session.cache.expect(job.key).arrays["predictions"], strict=True)
    return [(session.study.samples[i], from_json(texts[i])) for i in sorted(texts)]


def _lines(answers: Answers, target: Intervals) -> Iterator[dict[str, Any]]:
    for video, answer in answers:
        # In the order in which they were scored, so that equal overlaps are settled alike.
        true = in_order(target.true_events(map(Interval.of, video.intervals)))
        spotted = in_order(target.scored_intervals(answer))
        hit = {j: true[i] for i, j in matches(true, spotted, target.overlap)}
        names = {"dataset": video.dataset, "subject": video.subject, "video": video.clip}
        for j, own in enumerate(spotted):
            said = {"type": own.kind, "onset": own.onset, "apex": own.apex, "offset": own.offset}
            said |= {"prediction": own.label, "strength": own.strength}
            said |= {SCORE_PREFIX + name: score for name, score in own.scores.items()}
            yield names | said | ({"outcome": "TP"} | _truth(hit[j]) if j in hit else {"outcome": "FP"})
        for event in true:
            if not any(event is own for own in hit.values()):
                yield names | {"outcome": "FN", "type": event.kind} | _truth(event)


def _truth(event: Interval) -> dict[str, Any]:
    return {"true_onset": event.onset, "true_offset": event.offset, "label": event.label}


def _submissions(answers: Answers, target: Intervals) -> Iterator[tuple[str, pd.DataFrame]]:
    by_dataset: dict[str, list[tuple[str, str, Interval]]] = defaultdict(list)
    only_kind = target.kinds[0] if len(target.kinds) == 1 else ""
    for video, spotted in answers:
        kinds = (own.kind or (own.kind_by_length(video.fps) if video.fps else only_kind) for own in spotted)
        by_dataset[video.dataset] += [
            (video.subject or "", video.clip, own.replace(kind=kind)) for own, kind in zip(spotted, kinds, strict=True)
        ]
    names = UniqueNames()
    for dataset, intervals in by_dataset.items():
        name = names.claim(safe_name(dataset))
        for year in years_for(named=isinstance(target, NamedIntervals)):
            yield f"megc{year}/{name}_pred.csv", submission(year, intervals)
