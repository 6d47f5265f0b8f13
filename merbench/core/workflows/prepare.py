"""Hands the folds of an experiment to a training loop of the user's own, and scores what that submits."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import InputError, count, located, some
from merbench.core.data.storage import safe_name
from merbench.core.engine.fold_data import FoldData
from merbench.core.engine.fold_jobs import FoldJob, FoldWork
from merbench.core.engine.jobs import one_thread
from merbench.core.engine.workspace import Workspace
from merbench.core.evaluation.outcomes import Outcome, Scorer
from merbench.core.evaluation.provenance import trace
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.schema import folder_name
from merbench.core.experiment.study import Row
from merbench.core.methods.seeds import global_generators_kept
from merbench.core.results.files import Results
from merbench.core.results.folders import ResultFolder
from merbench.core.results.keeping import check_folder, place_of
from merbench.core.results.summary import summarise
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.known import target_of_protocol
from merbench.core.workflows.illustration import Illustrator
from merbench.core.workflows.run import publish
from merbench.core.workflows.session import Options, Session

EXTERNAL = "external"


class PreparedFold:
    """One fold, for one seed. It holds no test label and no clip's name, and its test rows are shuffled.

    The rows are made when they are first asked for, so a list of folds takes little memory.

    Attributes
    ----------
    task : str
        The task that it belongs to, such as a pair of databases.
    name : str
        The fold's name, such as the tested subject.
    seed : int
        Seed your model with it, if the experiment has several.
    classes : tuple of str
        The name of each code in `y_train`.
    """

    def __init__(self, job: FoldJob, task: str, rows: _Rows) -> None:
        self.name, self.task, self.seed, self.classes = job.fold.name, task, job.seed, job.fold.classes
        self._job, self._rows = job, rows
        self._outputs: dict[str, Array] | None = None

    def __repr__(self) -> str:
        return f"<fold {self.name}, seed {self.seed}: {count(len(self._job.fold.test), 'test row')}>"

    @property
    def X_train(self) -> Any:
        """The training rows, in the extractor's shape. With several inputs, a dictionary of those by name."""
        return self._rows.of(self._job).train

    @property
    def X_test(self) -> Any:
        """The test rows, in the same form."""
        return self._rows.of(self._job).test

    @property
    def y_train(self) -> Array:
        """The code of each training row's class. For action units, a column of 0 and 1 for each of `classes`."""
        return self._rows.of(self._job).y

    @property
    def subjects(self) -> Array:
        """An anonymous code for each training row's person, or -1."""
        return self._rows.of(self._job).subjects

    @property
    def domains(self) -> Array:
        """An anonymous code for each training row's database, or -1."""
        return self._rows.of(self._job).domains

    @property
    def sample_weight(self) -> Array | None:
        """The weight of each training row, if an adapter gives any."""
        return self._rows.of(self._job).weights

    def submit(self, answers: Any) -> None:
        """Hand in the answers for `X_test`. A later call replaces them.

        Parameters
        ----------
        answers : (rows,) or (rows, classes) array
            A class for each row, as its code or its name; or a score for each class, of which the highest wins.
            For action units: labels such as "4+7", or a score from 0 to 1 for each unit, which is present above 0.5.

        Raises
        ------
        InputError
            If the number of rows or of columns is wrong, or a class is unknown.
        """
        fold = self._job.fold
        assert isinstance(fold.target, TrainedTarget)
        with located(f'fold "{self.name}"'):
            try:
                array = np.asarray(answers)
            except (ValueError, TypeError, RuntimeError) as error:
                raise InputError(f"the answers must be one array: {error}") from None
            if array.ndim == 2:
                scores = fold.target.checked_scores(array, len(fold.test), len(self.classes))
                self._outputs = {"predictions": fold.target.decide(scores), "scores": scores}
                return
            if array.ndim == 1 and len(array) and all(isinstance(item, str) for item in array.tolist()):
                array = fold.target.codes_of(array.tolist(), self.classes)
            self._outputs = {"predictions": fold.target.checked(array, len(fold.test), fold.y)}


class _Rows:
    """Computes a fold's rows in this process, and holds those of the last fold that was asked for."""

    def __init__(self, session: Session) -> None:
        self._workspace = Workspace(session.cache, session.device)
        self._last: tuple[FoldJob, FoldData] | None = None
        self.records: dict[FoldJob, Records] = {}

    def of(self, job: FoldJob) -> FoldData:
        if self._last is None or self._last[0] is not job:
            try:
                with one_thread(), global_generators_kept():
                    data = FoldWork(self._workspace).value(job)
            finally:
                self._workspace.watcher.release()
                self._workspace.cache.close()
            self.records[job] = data.records
            self._last = job, copy.deepcopy(data)  # The loop may write to its rows.
        return self._last[1]


class Prepared:
    """The folds of an experiment, for a training loop of your own. `merbench.prepare` returns it.

    Attributes
    ----------
    folds : list of PreparedFold
        Those of each task, once for each of the experiment's seeds.
    """

    def __init__(self, experiment: Experiment, options: Options, illustrator: Illustrator) -> None:
        resolver = options.resolver(experiment)
        if not isinstance(target_of_protocol(resolver.protocol.traits), TrainedTarget):
            raise InputError(
                f"{experiment.source}: protocol: it trains nothing on clips, so there are no folds to prepare"
            )
        study = study_of(resolver, options.progress, until="features")
        if study.pretrains:
            raise InputError(
                f'{experiment.source}: datasets: role = "pretrain" is for the networks that merbench trains. Remove '
                'that dataset, or write role = "train".'
            )
        for refusal in filter(None, map(study.refusal, study.rows)):
            raise refusal
        self._session, self._illustrator = Session(study, resolver, options), illustrator
        planner, self._rows = self._session.planner, _Rows(self._session)
        graph = planner.compiler.rows(next(study.variants[0].pipelines()))
        with self._session.scheduler() as scheduler:
            plans = (plan for seed in experiment.seeds for plan in planner.clip_plans(graph, seed))
            scheduler.run_clips((plan, study.rows[0]) for plan in plans)
            scheduler.raise_failure()
        self._folds = {
            (task, seed): [PreparedFold(planner.fold_job(graph, s, seed), task.name, self._rows) for s in task.splits]
            for task in study.tasks
            for seed in experiment.seeds
        }
        self.folds = [fold for folds in self._folds.values() for fold in folds]

    def finish(self, name: str) -> Results:
        """Score the submitted answers, and store them as a row whose selection is "external".

        Parameters
        ----------
        name : str
            Of the row, and of its folder in `out`. In MLflow it stands beside the experiment's other rows.

        Returns
        -------
        Results

        Raises
        ------
        InputError
            If a fold has no answers yet. The others' are kept.
        """
        session, experiment = self._session, self._session.study.experiment
        if missing := [fold for folds in self._folds.values() for fold in folds if fold._outputs is None]:
            several = len(experiment.seeds) > 1
            names = [fold.name + f" (seed {fold.seed})" * several for fold in missing]
            raise InputError(f"nothing was submitted for {count(len(names), 'fold')}: {some(names, 20)}")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f'give the row a name, such as "my-loop", not {name!r}')
        folder = session.options.out / folder_name(safe_name(name))
        earlier = ResultFolder(folder).stored_run()
        if folder.name == experiment.name or (earlier and not earlier.get(EXTERNAL)):
            raise InputError(f"{folder} is for the results of a run. Give this row another name.")
        check_folder(folder, place_of(experiment, folder))
        variant = replace(session.study.variants[0], pipeline=name, selection=EXTERNAL)
        study = replace(session.study, variants=[variant])
        outcomes = [self._outcome(row, Scorer(study)) for row in study.rows]
        results = summarise(study, outcomes, {}, folder, session.device)
        results.run[EXTERNAL] = True
        return publish(study, session.options, outcomes, results, self._illustrator, {})

    def _outcome(self, row: Row, scorer: Scorer) -> Outcome:
        study = self._session.study
        outcome = Outcome(row, study.target)
        for seed in study.experiment.seeds:
            folds = self._folds[row.task, seed]
            scorer.add_folds(outcome, seed, [(own._job.fold, own._outputs or {}) for own in folds], [""] * len(folds))
            for job in (fold._job for fold in folds if fold._job in self._rows.records):
                outcome.keys.append(job.key)
                outcome.reports[f"seed {seed} fold {job.fold.name}"] = self._rows.records[job]
        trace(outcome, study, self._session.cache)
        return outcome
