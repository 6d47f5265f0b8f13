"""Turns the names in an experiment's tables into configured stages and pipelines."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.data.errors import InputError, MethodError, essential, located
from merbench.core.experiment.choices import SLOTS, Choice
from merbench.core.experiment.ensembles import with_ensembles
from merbench.core.experiment.grids import Point
from merbench.core.experiment.pipeline import INHERITED, ON_WHOLE_VIDEOS, Input, Pipeline
from merbench.core.experiment.points import applied
from merbench.core.experiment.reading import Experiment, VariantTable
from merbench.core.experiment.schema import InputTable, PipelineTable
from merbench.core.experiment.variants import Variant
from merbench.core.methods.parameters import defaults_of, parameters_of
from merbench.core.methods.registry import Entry, Registry
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import ProtocolTraits, earlier_defaults


class Resolver:
    """Configures each distinct stage of an experiment once, however many rows share it."""

    def __init__(self, experiment: Experiment, registry: Registry, prints: Fingerprinter) -> None:
        self.experiment, self.registry, self.prints = experiment, registry, prints
        self._stages: dict[tuple[str, str], Stage[Any] | MethodError] = {}
        self._find = cache(registry.find)
        # By the id of a pipeline's table, which the experiment keeps alive.
        self._tuned: dict[int, dict[str, Point]] = {}
        self._rows: dict[tuple[int, str], Pipeline] = {}
        self._classifiers: dict[tuple[int, str], tuple[Stage[Any], ...]] = {}

    def stage(self, kind: str, choice: Choice) -> Stage[Any]:
        """Raise `InputError` for a wrong name or parameter, and `MethodError` for a broken plugin."""
        key = (kind, repr(choice))
        if key not in self._stages:
            entry = self._find(kind, choice.use)
            try:
                self._stages[key] = Stage.configure(
                    entry,
                    self._former_defaults(entry) | choice.options,
                    self.experiment.folder,
                    self.prints,
                    self.experiment.timeout,
                )
            except MethodError as error:
                self._stages[key] = error
        if isinstance(stage := self._stages[key], MethodError):
            raise stage.with_traceback(None)
        return stage

    def default(self, kind: str) -> Stage[Any]:
        """Give the method of that kind for an experiment that names none."""
        if kind == "spotter" and self.experiment.default_spotter:
            with located("default_spotter"):
                if not (spotter := self.stage(kind, self.experiment.default_spotter)).traits.finds_apex:
                    raise InputError(f'"{spotter.name}" finds intervals in long videos, and an apex is needed here')
                return spotter
        return self.stage(kind, Choice(self.registry.defaults[kind]))

    @cached_property
    def protocol(self) -> Stage[ProtocolTraits]:
        """The experiment's protocol."""
        with essential("protocol"):
            choice = self.experiment.protocol
            return self.stage("protocol", choice) if choice else self.default("protocol")

    def variants(self) -> list[Variant]:
        """Configure every row's pipelines, in the order of the file."""
        tables, spots = self.experiment.variants, self.protocol.traits.overlap is not None
        ensembles = [name for name, table in self.experiment.pipelines.items() if table.is_ensemble]
        if spots and ensembles:
            raise InputError(f"pipelines.{ensembles[0]}.ensemble: intervals have no mean. Remove this pipeline.")
        return with_ensembles(tables, {own: self._variant(own) for own in tables if own.pipeline not in ensembles})

    def _former_defaults(self, entry: Entry) -> dict[str, Any]:
        """What keeps a method as it was in the stored run that is being repeated."""
        if (stored := self.experiment.defaults.get(f"{entry.kind}/{entry.method.name}")) is None:
            return {}
        target = entry.load()
        now = defaults_of(target)
        return {
            name: old for name, old in (earlier_defaults(target) | dict(stored)).items() if now.get(name, old) != old
        }

    def _variant(self, own: VariantTable) -> Variant:
        table, variant = own.table, partial(Variant, own.pipeline, own.name, own.rule, own.rule)
        if id(table) not in self._tuned:
            with located(f"pipelines.{own.pipeline}.tune"):
                self._tuned[id(table)] = table.tune.points()
        try:
            points = self._tuned[id(table)]
            grid: dict[str, Any] = {name: self._pipeline(own, own.point | tuned) for name, tuned in points.items()}
        except MethodError as error:
            return variant({}, own.swept, table.tune.written, broken=error)
        return variant(grid, own.swept, table.tune.written, frozenset(table.keep))

    def _pipeline(self, own: VariantTable, point: Point) -> Pipeline:
        """A grid has few classifiers and few ways to make their rows, so each of those is resolved once."""
        last = {key: value for key, value in point.items() if key.partition(".")[0] == "classifier"}
        first = {key: value for key, value in point.items() if key not in last}
        if (rows := self._rows.get(memo := (id(own.table), repr(first)))) is None:
            rows = self._rows[memo] = self._without_classifier(own, first)
        if (chosen := self._classifiers.get(memo := (id(own.table), repr(last)))) is None:
            choices = self._applied(own, last).classifier
            chosen = self._classifiers[memo] = self._steps(f"pipelines.{own.pipeline}", "classifier", choices)
        classifier, inputs, adapter = chosen[0] if chosen else None, rows.inputs, rows.adapter
        if len(inputs) > 1 and classifier and classifier.traits.consumes == "inputs":
            # Nothing is joined then, so the pipeline's adapter works on each input.
            inputs, adapter = tuple(replace(part, adapter=part.adapter + adapter) for part in inputs), ()
        return Pipeline(inputs, rows.augmenter, adapter, classifier, rows.threshold, rows.spotting)

    def _applied(self, own: VariantTable, point: Point) -> PipelineTable:
        searches = [key for key, search in (("sweep", own.table.sweep), ("tune", own.table.tune)) if search.keys]
        with located(f"pipelines.{own.pipeline}.{'/'.join(searches)}"):
            return applied(own.table, point, self._parameter_names)

    def _without_classifier(self, own: VariantTable, point: Point) -> Pipeline:
        where, table = f"pipelines.{own.pipeline}", self._applied(own, point)
        augmenter = self._steps(where, "augmenter", table.augmenter)
        adapter = self._steps(where, "adapter", table.adapter)
        spotting = None
        if self.protocol.traits.overlap is not None:
            whole = {slot: self._steps(where, slot, dict(table)[slot]) for slot in ON_WHOLE_VIDEOS}
            spotting, table = Input.of(whole, view=table.view), table.model_copy(update=dict.fromkeys(whole, ()))
        inputs: list[Input] = []
        for name, given in (table.inputs or {"": InputTable()}).items():
            exact = own.complete or "postflow" in point or f"inputs.{name}.postflow" in point
            inputs += self._inputs(where, name, given, table, exact_postflow=exact)
        if len({part.name for part in inputs}) < len(inputs):
            raise InputError(f"{where}.inputs: two of them have one name. Rename one.")
        return Pipeline(tuple(inputs), augmenter, adapter, None, table.threshold, spotting)

    def _inputs(
        self, where: str, name: str, given: InputTable, table: PipelineTable, *, exact_postflow: bool
    ) -> Iterator[Input]:
        """One for each extractor."""
        own = given.model_fields_set
        values = {key: value for key, value in table if key in INHERITED} | {k: v for k, v in given if k in own}
        stages = {
            slot: self._steps(f"{where}.inputs.{name}" if slot in own else where, slot, values[slot])
            for slot in SLOTS
            if slot in values
        }
        extractors = stages["features"]
        details = {
            "view": values["view"],
            "span": values["span"],
            "weight": given.weight,
            "inherited": frozenset(INHERITED if name or extractors[1:] else ()) - own,
            "exact_postflow": exact_postflow or ("postflow" in own | table.model_fields_set and not stages["postflow"]),
        }
        if len(extractors) < 2:
            yield Input.of(stages, name=name, **details)
            return
        names = [extractor.name for extractor in extractors]
        for position, extractor in enumerate(extractors):
            part = extractor.name if names.count(extractor.name) == 1 else f"{extractor.name}-{position}"
            title = (f"{name}-{part}" if name else part).replace(".", "-")
            yield Input.of(stages | {"features": (extractor,)}, name=title, **details)

    def _steps(self, where: str, slot: str, choices: tuple[Choice, ...]) -> tuple[Stage[Any], ...]:
        with located(f"{where}.{slot}"):
            return tuple(self.stage(SLOTS[slot], choice) for choice in choices)

    def _parameter_names(self, slot: str, choice: Choice) -> Collection[str]:
        return parameters_of(self._find(SLOTS[slot], choice.use).load())
