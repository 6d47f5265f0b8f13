"""One fold: (training data, training labels, test data) → predictions. No test label is within its reach."""

from __future__ import annotations

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from merbench.core.cache.keys import make_key
from merbench.core.cache.store import Stored
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.devices import Device
from merbench.core.data.errors import MethodError
from merbench.core.data.principal_axes import principal_axes
from merbench.core.engine.stacks import PairwiseJob, Rows, Stack
from merbench.core.engine.workspace import Running, Workspace
from merbench.core.experiment.folds import Split
from merbench.core.experiment.pipeline import Pipeline
from merbench.core.methods import contracts
from merbench.core.methods.seeds import derive_seed
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import accepts

# Fakes that are made faster than this would take longer to store than to make again.
STORE_FAKES_FROM_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Training:
    """A split with its training labels, as codes into the classes that occur among them."""

    split: Split
    y: Array
    classes: tuple[str, ...]
    groups: Array | None = None


@dataclass(frozen=True, eq=False)
class FoldJob:
    """`fakes_key` and `data_keys` name what the classifier's input is made from; jobs that agree on one share it.

    There is a data key for the features, and one after each adapter. `fields` are the flows to the apex, and to the
    frames beside it that an augmenter asks for. `earlier` has the jobs that this one answers on its way: those with
    lower values of the classifier's staged parameter.
    """

    key: str
    data_keys: tuple[str, ...]
    fakes_key: str | None
    pipeline: Pipeline
    training: Training
    seed: int
    features: Stack
    fields: tuple[Stack, ...]
    pairwise: PairwiseJob | None
    earlier: tuple[FoldJob, ...] = ()

    @property
    def group(self) -> str:
        return self.fakes_key or self.data_keys[0]

    @property
    def divisible(self) -> bool:
        return self.fakes_key is None

    @property
    def title(self) -> str:
        stages = (self.pipeline.augmenter, *self.pipeline.adapter, self.pipeline.classifier)
        return f"{' → '.join(stage.title for stage in stages if stage)} in fold {self.training.split.name}"

    def run(self, workspace: Workspace, shared: dict[Any, Any]) -> None:
        try:
            FoldWork(self, workspace).finish()
        except MethodError as error:
            raise MethodError(f"{error} (in fold {self.training.split.name})", error.details) from None


def fold_keys(
    pipeline: Pipeline, members: str, fields: list[str], seed: int, device: Device
) -> tuple[str, tuple[str, ...], str | None]:
    """`members` and `fields` are digests of the fold's name, its clips' keys and its training labels."""
    fakes = make_key("fakes", fields, pipeline.augmenter.key_for(seed, device)) if pipeline.augmenter else None
    data = [make_key("data", members, fakes, pipeline.features and pipeline.features.key_for(seed, device))]
    for adapter in pipeline.adapter:
        data.append(make_key("data", data[-1], adapter.key_for(seed, device)))
    return (
        make_key("fold", data[-1], pipeline.classifier and pipeline.classifier.key_for(seed, device)),
        tuple(data),
        fakes,
    )


def merged(jobs: Iterable[FoldJob]) -> list[FoldJob]:
    """Jobs that differ only in their classifier's staged parameter become one."""
    families: dict[object, list[FoldJob]] = defaultdict(list)
    for job in jobs:
        family = job.pipeline.classifier and job.pipeline.classifier.family
        families[(job.data_keys[-1], family, job.seed) if family else job.key].append(job)
    ordered = (sorted(family, key=_staged_value) for family in families.values())
    return [replace(last, earlier=tuple(earlier)) if earlier else last for *earlier, last in ordered]


def _staged_value(job: FoldJob) -> Any:
    return job.pipeline.classifier and job.pipeline.classifier.staged_value


@dataclass(frozen=True)
class _Data:
    train: Array
    y: Array
    test: Array
    records: Records
    groups: Array | None = None
    weights: Array | None = None
    predictions: Array | None = None


class _Answer(NamedTuple):
    job: FoldJob
    codes: Array
    records: Records


class FoldWork:
    """If `states` is given, it gets the arrays of each stage that has learnt, by its place in the pipeline."""

    def __init__(self, job: FoldJob, workspace: Workspace, states: dict[str, dict[str, Array]] | None = None) -> None:
        self._states = states
        self._job = job
        self._workspace = workspace
        self._split = job.training.split
        # Tables list clips class by class, so their order would give the labels away.
        self._order = np.random.default_rng(derive_seed(self._split.name)).permutation(len(self._split.test))

    def finish(self) -> Records:
        """Store the predictions, unless the fold is run for its `states`. Returns what they rest on."""
        job, error = self._job, None
        data = self._unread() if job.pairwise else self._prepared(len(job.pipeline.adapter))
        if job.pipeline.classifier:
            answers, error = self._classify(job.pipeline.classifier, data)
        elif data.predictions is not None:
            answers = [_Answer(job, data.predictions, data.records)]
        else:
            raise MethodError(
                f"{job.pipeline.adapter[-1].title} makes no predictions. Add a classifier to the pipeline."
            )
        views = self._views(data) if self._split.illustrated and job.pipeline.transductive else {}
        for answered, codes, records in answers if self._states is None else ():
            records.inherit(data.records)
            predictions = np.array(job.training.classes)[codes][np.argsort(self._order)]
            self._workspace.cache.put(answered.key, Stored({"predictions": predictions} | views, records))
        if error:
            raise error
        return data.records

    def _views(self, adapted: _Data) -> dict[str, Array]:
        """The real training rows and then the test rows, on their two principal axes, before and after adaptation."""

        def view(data: _Data) -> Array:
            rows = _vectors(np.concatenate([data.train[: len(self._split.train)], data.test[np.argsort(self._order)]]))
            mean, axes = principal_axes(rows)
            return (rows - mean) @ axes

        before = self._workspace.recall(f"view of {self._job.data_keys[0]}", lambda: view(self._prepared(0)), np.size)
        return {"before": before, "after": view(adapted)}

    def _unread(self) -> _Data:
        """With the pairwise matrix at hand, copying the features for every fold would be most of the work."""
        job, extractor = self._job, self._job.pipeline.features
        assert job.pipeline.classifier
        row = job.features.member(0, self._workspace)
        shape = row.shape if job.pipeline.classifier.traits.consumes == "stacks" else (row.size,)
        sides: list[Any] = [
            Rows(job.features, side, shape, self._workspace)
            for side in (self._split.train, self._split.test[self._order])
        ]
        assert job.pairwise
        records = self._workspace.cache.joined([job.pairwise.stored(self._workspace).records])
        data = _Data(sides[0], job.training.y, sides[1], records, job.training.groups)
        return (
            self._finished_features(extractor, data) if extractor and job.pipeline.classifier.traits.reports else data
        )

    def _prepared(self, adapters: int) -> _Data:
        """The data after that many adapters, with records of its own."""

        def make() -> _Data:
            if not adapters:
                return self._features()
            return self._adapted(self._job.pipeline.adapter[adapters - 1], adapters - 1, self._prepared(adapters - 1))

        data = self._workspace.recall(self._job.data_keys[adapters], make, lambda d: d.train.nbytes + d.test.nbytes)
        return replace(data, records=copy.deepcopy(data.records))

    def _features(self) -> _Data:
        pipeline = self._job.pipeline
        X = self._job.features.array(self._workspace)
        data = _Data(
            X[self._split.train],
            self._job.training.y,
            X[self._split.test[self._order]],
            self._job.features.records(self._workspace),
            self._job.training.groups,
        )
        if pipeline.augmenter:
            data = self._augmented(pipeline.augmenter, data)
        return self._finished_features(pipeline.features, data) if pipeline.features else data

    def _augmented(self, augmenter: Stage, data: _Data) -> _Data:
        key, extractor = self._job.fakes_key, self._job.pipeline.features
        assert key
        assert extractor
        fakes = self._workspace.recall(key, lambda: self._fakes(augmenter, key), lambda f: f.arrays["X"].nbytes)
        data.records.extend(fakes.records)
        # Fakes borrow a training clip's landmarks and mask, or their features would come from other parts of the face.
        model = self._job.fields[0].member(self._split.train[0], self._workspace)
        unreported = Records()
        with self._running(extractor, replace(data, records=unreported), "fakes") as run:
            flows = (copy.deepcopy(model.replace(field=field, strain=None)) for field in fakes.arrays["X"])
            extra = [contracts.features(run("extract", flow)) for flow in flows]
            if any(row.shape != data.train.shape[1:] for row in extra):
                raise contracts.InvalidOutput("it gives the fakes features of another shape")
        data.records.inherit(unreported)
        train = np.concatenate(
            [data.train, np.reshape(extra, (-1, *data.train.shape[1:]))], dtype=data.train.dtype, casting="unsafe"
        )
        return replace(data, train=train, y=np.concatenate([data.y, fakes.arrays["y"]]))

    def _fakes(self, augmenter: Stage, key: str) -> Stored:
        if stored := self._workspace.cache.get(key):
            return stored
        X, *nearby = (stack.array(self._workspace)[self._split.train] for stack in self._job.fields)
        y, options = self._job.training.y, {"nearby": np.stack(nearby, axis=1)} if nearby else {}
        records = self._workspace.cache.joined(stack.records(self._workspace) for stack in self._job.fields)
        stored, began = Stored({}, records), time.perf_counter()
        with self._running(augmenter, _Data(X, y, X[:0], stored.records)) as run:
            rng = run.context.rng if "seed" in augmenter.traits.uses else np.random.default_rng(0)
            stored.arrays["X"], stored.arrays["y"] = contracts.fakes(run("augment", X, y.copy(), rng, **options), X, y)
        if time.perf_counter() - began > STORE_FAKES_FROM_SECONDS:
            self._workspace.cache.put(key, stored)
        return stored

    def _finished_features(self, extractor: Stage, data: _Data) -> _Data:
        if not extractor.traits.learns and not hasattr(extractor.target, "groups"):
            return data
        with self._running(extractor, data) as run:
            if extractor.traits.learns:
                run("fit", data.train.copy(), data.y.copy())
                self._keep_state("features", run)
                train, test = (
                    contracts.rows(run("transform", X), len(X), "transform()") for X in (data.train, data.test)
                )
                if train.shape[1:] != test.shape[1:]:
                    raise contracts.InvalidOutput(f"transform() gave the shapes {train.shape} and {test.shape}")
                data = replace(data, train=train, test=test)
            if hasattr(run.instance, "groups") and (groups := run("groups", data.train[0].size)) is not None:
                if np.shape(groups) != (data.train[0].size,):
                    raise contracts.InvalidOutput(
                        f"groups() must give one region for each of the {data.train[0].size} features"
                    )
                data = replace(data, groups=np.asarray(groups))
        return data

    def _adapted(self, adapter: Stage, position: int, data: _Data) -> _Data:
        with self._running(adapter, data, str(position)) as run:
            result = run("adapt", _vectors(data.train), data.y.copy(), _vectors(data.test))
            result = contracts.adapted(result, data.y, len(data.test))
            self._keep_state(f"adapter {position}", run)
        same_columns = result.Xs[0].size == data.train[0].size
        shape = data.train.shape[1:] if same_columns else result.Xs.shape[1:]
        weights = [w for w in (data.weights, result.weights) if w is not None]
        return replace(
            data,
            train=result.Xs.reshape(-1, *shape),
            test=result.Xt.reshape(-1, *shape),
            groups=data.groups if same_columns else None,
            weights=np.prod(weights, axis=0) if weights else None,
            predictions=result.predictions,
        )

    def _classify(self, classifier: Stage, data: _Data) -> tuple[list[_Answer], MethodError | None]:
        """A fit that fails late has still answered for its earlier checkpoints."""
        own_copy: Callable[[Array], Array] = np.copy if classifier.traits.consumes == "stacks" else _vectors
        train_rows, test_rows = (X if self._job.pairwise else own_copy(X) for X in (data.train, data.test))
        to_fit, to_predict = {}, {}
        if self._job.pairwise:
            matrix, train = self._job.pairwise.stored(self._workspace).arrays["matrix"], self._split.train
            to_fit["pairwise"] = matrix.take(train, 0).take(train, 1)
            to_predict["pairwise"] = matrix[np.ix_(self._split.test[self._order], train)]
        with self._running(classifier, data) as run:
            if data.weights is not None:
                if not accepts(run.instance, "fit", "sample_weight"):
                    raise contracts.InvalidOutput(
                        "the adapter weights the training rows, and fit() takes no `sample_weight`"
                    )
                to_fit["sample_weight"] = data.weights.copy()
            jobs, answers, error = [*self._job.earlier, self._job], [], None
            try:
                with classifier.blamed():
                    if self._job.earlier:
                        fits = run("fit_staged", train_rows, data.y.copy(), list(map(_staged_value, jobs)), **to_fit)
                    else:
                        fits = [run("fit", train_rows, data.y.copy(), **to_fit)]
                    for job, _ in zip(jobs, fits, strict=True):
                        codes = contracts.labels(
                            run("predict", test_rows, **to_predict), len(data.test), data.y, "the predictions"
                        )
                        self._keep_state("classifier", run)
                        answers.append(
                            _Answer(job, codes, data.records if job is self._job else copy.deepcopy(data.records))
                        )
            except MethodError as late:
                if not answers:
                    raise
                error = late
        return answers, error

    def _keep_state(self, place: str, run: Running) -> None:
        if self._states is not None:
            self._states[place] = {name: contracts.plain_array(array, name) for name, array in run("state").items()}

    def _running(self, stage: Stage, data: _Data, part: str = "") -> AbstractContextManager[Running]:
        job, extractor = self._job, self._job.pipeline.features
        # Features that are pictures, and were not made from flow, may be faces.
        from_frames = extractor is None or extractor.traits.consumes == "clip"
        return self._workspace.running(
            stage,
            job.seed,
            f"{self._split.name}/{part}",
            data.records,
            classes=job.training.classes,
            groups=data.groups,
            illustrated=self._split.illustrated,
            private=from_frames and job.features.member(0, self._workspace).ndim > 1,
        )


def _vectors(X: Array) -> Array:
    return X.reshape(len(X), -1).copy()
