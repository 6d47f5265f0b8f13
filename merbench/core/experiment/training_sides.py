"""Checks that each fold's training side has the labels and the subjects that learning needs."""

from collections import defaultdict
from functools import cache

import numpy as np

from merbench.core.data.errors import InputError, count, some
from merbench.core.data.samples import Sample
from merbench.core.experiment.extra_data import check_extra_classes, check_extra_is_used
from merbench.core.experiment.folds import Split, Task
from merbench.core.experiment.study import Study
from merbench.core.targets.base import TrainedTarget


def check_labels(samples: list[Sample], tasks: list[Task], target: TrainedTarget) -> None:
    """Refuse a task from whose training labels nothing can be learnt."""
    if not target.multilabel:
        check_extra_classes(samples)
    check_extra_is_used([split for task in tasks for split in task.splits], samples)
    for task in tasks:
        trained = np.unique(np.concatenate([split.train for split in task.splits]))
        if reason := target.unlearnable([samples[i].label for i in trained]):
            raise InputError(f"datasets: in {task.name}, {reason}")


def unseen_label_notes(samples: list[Sample], tasks: list[Task], target: TrainedTarget) -> list[str]:
    """Name the labels that are scored, and that the tested clips or a training side lack."""
    if not target.multilabel:
        return []
    # Clips to pretrain on are on neither side, and their labels may be of another sort.
    y, _ = target.encode([samples[0].label if sample.role == "pretrain" else sample.label for sample in samples])
    notes = []
    for task in tasks:
        tested = np.concatenate([split.test for split in task.splits])
        if tested.size and (untested := target.unseen(y[tested])):
            notes.append(
                f"No clip that {task.name} tests has {some(untested, 12)}, and such a {target.part} adds 0 to the "
                "mean. To leave it out, give the datasets' `units`."
            )
    folds = defaultdict(list)
    for split in (split for task in tasks for split in task.splits):
        for name in target.unseen(y[split.train]):
            folds[name].append(split.name)
    return notes + [
        f"{name} can't be learnt where no training clip has it: in {some(own, 3)}" for name, own in folds.items()
    ]


def check_validation_subjects(study: Study, splits: list[Split]) -> None:
    """A classifier that holds out subjects needs one more than those in every fit, the inner ones too."""

    @cache
    def people(split: Split) -> int:
        trained = (study.samples[i] for i in split.train.tolist())
        return len({sample.person for sample in trained if sample.role == "test"} - {None})

    for variant in study.variants:
        classifiers = (pipeline.classifier for pipeline in variant.pipelines() if pipeline.classifier)
        if wanted := max((own.traits.validation_subjects for own in classifiers), default=0):
            fewest = min((own for split in splits for own in (split, *study.evidence(variant, split))), key=people)
            if wanted >= (there := people(fewest)):
                cure = f"Hold out at most {there - 1}." if there > 1 else "Add subjects, or remove `validation`."
                raise InputError(
                    f"pipelines.{variant.pipeline}.classifier: validation holds out {count(wanted, 'subject')}, and "
                    f'fold "{fewest.name}" trains on {count(there, "known subject")}. {cure}'
                )
