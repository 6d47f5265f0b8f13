"""The files that ``keep`` asks for: each fold's model, and the embeddings of its test rows."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np

from merbench.core.data.storage import UniqueNames, safe_name
from merbench.core.engine.fold_jobs import FoldJob
from merbench.core.evaluation.outcomes import Outcome
from merbench.core.evaluation.selection import Selection
from merbench.core.experiment.folds import Split
from merbench.core.experiment.variants import Variant
from merbench.core.results.folders import FileContent
from merbench.core.results.summary import row_folder
from merbench.core.workflows.saving import ModelMaker
from merbench.core.workflows.session import Session


def kept_files(session: Session, selection: Selection, outcomes: Sequence[Outcome]) -> dict[str, FileContent]:
    """Give them by their paths in the results' folder. Each is made only as it is written, since all may be large."""
    files: dict[str, FileContent] = {}
    maker, names = ModelMaker(session, selection), UniqueNames()

    def model(variant: Variant, split: Split, seed: int) -> bytes:
        return maker.model(variant, split, seed).content()

    for row in (outcome.row for outcome in outcomes if outcome.row.variant.keep):
        for seed in session.study.experiment.seeds:
            for split, job in zip(row.task.splits, selection.final_jobs(row, seed), strict=True):
                name = names.claim(f"{row_folder(row)}/seed{seed}-{safe_name(split.name)}")
                if "models" in row.variant.keep:
                    files[f"models/{name}.merbench"] = partial(model, row.variant, split, seed)
                if "embeddings" in row.variant.keep:
                    files[f"embeddings/{name}.npz"] = partial(_embeddings, session, job)
    return files


def _embeddings(session: Session, job: FoldJob) -> bytes:
    """In the form that the dataset ``feature-table`` reads."""
    samples = [session.study.samples[i] for i in np.sort(job.fold.test)]
    columns = {
        "X": session.cache.expect(job.key).arrays["embeddings"][np.argsort(job.fold.test)],
        "dataset": np.array([sample.dataset for sample in samples]),
        "clip": np.array([sample.clip for sample in samples]),
        "action_units" if samples[0].units else "label": np.array([sample.label for sample in samples]),
    }
    if all(sample.subject is not None for sample in samples):
        columns["subject"] = np.array([sample.subject for sample in samples])
    np.savez(content := io.BytesIO(), allow_pickle=False, **columns)
    return content.getvalue()
