"""A dataset in Python, with the very clips that a run would use."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.errors import InputError, located
from merbench.core.data.samples import Sample
from merbench.core.experiment.corpus import Corpus, Source, gather
from merbench.core.methods.parameters import checked_arguments, parameters_of
from merbench.core.methods.registry import Entry
from merbench.core.methods.stage import Stage


@dataclass(frozen=True)
class _TableOptions:
    """The options that every dataset table has."""

    exclude: str | tuple[str | int, ...] = ()
    skip_missing: bool = False
    people: str = ""
    distinct: str | tuple[str | int, ...] = ()


class ListedDataset:
    """A dataset with the very clips that a run would use. ``merbench.create("dataset", NAME, ...)`` returns it.

    Parameters
    ----------
    entry : Entry
        The dataset, as the registry has it.
    options : dict
        Its own parameters, and ``exclude``, ``skip_missing``, ``people`` and ``distinct``, as in an experiment file.

    Attributes
    ----------
    reader : object
        The dataset's own instance, whose ``samples()`` lists the clips that are left out too. Its other attributes,
        such as ``published()``, can be used on this object directly.
    """

    def __init__(self, entry: Entry, options: Mapping[str, Any]) -> None:
        own, known = dict(options), parameters_of(entry.load())
        common = {key: own.pop(key) for key in parameters_of(_TableOptions) if key in own and key not in known}
        with located(entry.method.name):
            table = _TableOptions(**checked_arguments(_TableOptions, common, Path.cwd()))
        stage = Stage.configure(entry, own, Path.cwd(), Fingerprinter(Cache(Path(os.devnull), read_only=True)))
        self._source = Source(
            stage,
            exclude=_names(table.exclude),
            skip_missing=table.skip_missing,
            people=table.people,
            distinct=_names(table.distinct),
        )
        # A run names the clips after their table, unless they name their database. This stands in for that name.
        self._table = f"<{stage.name}>"
        self.reader = stage.build()

    def samples(self) -> Iterable[Sample]:
        """List the clips that a run uses. One that would stop the run is listed too, with its `Sample.problem`."""
        return self._listed(videos=False)

    def videos(self) -> Iterable[Sample]:
        """List the long videos that a run of interval spotting uses."""
        return self._listed(videos=True)

    def left_out(self, *, videos: bool = False) -> dict[str, list[str]]:
        """Return the ids of the clips that a run leaves out, by the reason for it.

        Parameters
        ----------
        videos : bool
            Return those of the long videos instead.
        """
        by_reason = self._gathered(videos=videos).left_out
        return {reason: [id.removeprefix(f"{self._table}/") for id in ids] for reason, ids in by_reason.items()}

    def __getattr__(self, name: str) -> Any:
        if name == "reader":  # While a copy is being made, there is none yet.
            raise AttributeError(name)
        return getattr(self.reader, name)

    def __repr__(self) -> str:
        return f"ListedDataset({self.reader!r})"

    def _listed(self, *, videos: bool) -> Iterable[Sample]:
        samples = [
            replace(sample, dataset="", domain="") if sample.dataset == self._table else sample
            for sample in self._gathered(videos=videos).samples
        ]
        # A program that was written for a reader with a generator may call next() on the result.
        is_generator = inspect.isgeneratorfunction(self.reader.videos if videos else self.reader.samples)
        return iter(samples) if is_generator else samples

    def _gathered(self, *, videos: bool) -> Corpus:
        try:
            return gather({self._table: self._source}, videos=videos)
        except InputError as error:
            # The message starts with a key of an experiment file, and there is none here.
            message = str(error).removeprefix(f"datasets.{self._table}: ").removeprefix("datasets: ")
            raise InputError(f"{self._source.stage.name}: {message}") from None


def _names(given: str | tuple[str | int, ...]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given))
