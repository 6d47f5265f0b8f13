"""The content-addressed cache: one file of plain arrays for each result."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.entries import read_entry, write_entry
from merbench.core.cache.keys import digest, make_key
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import InputError
from merbench.core.data.storage import streaming, write_whole

MAX_RECORDS = 16


@dataclass
class Stored:
    """A result, and what the stages behind it reported."""

    arrays: dict[str, Array]
    records: Records = field(default_factory=Records)


@dataclass(frozen=True)
class Cache:
    """The cache as one run sees it.

    An entry names the records of what its methods, and those before them, really used. It is handed out only while
    all of that is unchanged.

    Attributes
    ----------
    run : str
        Tells this run from all others.
    began_ns : int
        When the run began.
    renewed : tuple of (method, token)
        The methods that were ever recomputed on request. A result counts only if it was made under the latest token.
    """

    folder: Path
    read_only: bool = False
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    began_ns: int = field(default_factory=time.time_ns)
    renewed: tuple[tuple[str, str], ...] = ()

    @classmethod
    def open(cls, folder: Path, *, read_only: bool = False) -> "Cache":
        """Begin a run on the cache in that folder."""
        tokens = ((file.name, file.read_text()) for file in sorted(folder.glob("renewed/[0-9a-f]*")))
        return cls(folder, read_only, renewed=tuple(tokens))

    @property
    def scratch(self) -> Path:
        """A folder through which the processes of this run can tell each other things."""
        return self.folder / f".run-{self.run}"

    def close(self) -> None:
        """End the run."""
        shutil.rmtree(self.scratch, ignore_errors=True)

    def renew(self, methods: Iterable[str]) -> "Cache":
        """Void the results of those methods, and all that was made from them, for this and every later run."""
        tokens = {digest(method): uuid.uuid4().hex for method in methods}
        for name, token in tokens.items() if not self.read_only else ():
            write_whole(self.folder / "renewed" / name, token.encode())
        return replace(self, renewed=tuple((dict(self.renewed) | tokens).items()))

    def get(self, key: str) -> Stored | None:
        """None for an entry that is missing, damaged or out of date."""
        stored = self._read(key)
        return stored if stored and all(_holds(self, record) for record in stored.records.used) else None

    def has(self, key: str) -> bool:
        """Quicker than `get`, but blind to damaged arrays."""
        stored = self._read(key, arrays=False)
        return stored is not None and all(_holds(self, record) for record in stored.records.used)

    def finder(self) -> Callable[[str], bool]:
        """Give `has` for very many keys. It lists the entries once, and sees none that is written later."""
        listed = {f"{stage}/{file.parent.name}{file.stem}" for stage, file in self.files() if file.suffix == ".entry"}
        check = cache(self.has)
        return lambda key: key in listed and check(key)

    def expect(self, key: str) -> Stored:
        """An entry that a job of this run has checked or written, perhaps on another machine."""
        if (stored := self._read(key)) is None:
            # A network file system remembers that a file was missing, until its folders are read again.
            for folder in reversed(Path(self._path(key)).parents[:3]):
                with suppress(OSError):
                    list(folder.iterdir())
            if (stored := self._read(key)) is None:
                raise InputError(f"an entry of {self.folder} vanished during the run. Run again to recompute it.")
        return stored

    def record(self, method: str, dependencies: Iterable[Dependency]) -> str:
        """Store what a method has used, and return the record's key, for `Records.used`."""
        used = [Dependency("method", method, ""), *sorted(dependencies)]
        used = [one._replace(state=self._state(one)) if one.kind in ("method", "run") else one for one in used]
        if self._read(key := make_key("used", used)) is None:
            try:
                self.put(key, Stored({"used": np.array(json.dumps(used))}))
            except InputError:  # Windows can't replace a file that another worker has just written and is reading.
                if self._read(key) is None:
                    raise
        return key

    def joined(self, all_records: Iterable[Records]) -> Records:
        """What a result rests on that is made from all those. Many records become one, so that it stays small."""
        joined = Records()
        for records in all_records:
            joined.inherit(records)
        if len(joined.used) > MAX_RECORDS and not self.read_only:
            joined.used = {self.record("", {one for record in joined.used for one in self.dependencies(record)})}
        return joined

    def dependencies(self, record: str) -> list[Dependency]:
        """Read a record back."""
        return _dependencies(self, record)

    def files(self) -> Iterator[tuple[str, Path]]:
        """(stage, file) of each entry, with those that are half written or of an earlier release's format."""
        for file in self.folder.glob("*/[0-9a-f][0-9a-f]/*"):
            if re.fullmatch(r"[0-9a-f]{30}\.(entry|npz)|\.[0-9a-f]{32}\.part", file.name):
                yield file.parents[1].name, file

    def put(self, key: str, stored: Stored) -> None:
        if self.read_only:
            return
        records = stored.records
        figures = records.figures | records.private_figures
        header = {
            "key": key,
            "arrays": sorted(stored.arrays),
            "notes": records.notes,
            "metrics": records.metrics,
            "choices": records.choices,
            "figures": list(figures),
            "private": list(records.private_figures),
            "used": sorted(records.used),
            "random": records.random,
        }
        pictures = {f"figure {i}": np.frombuffer(png, np.uint8) for i, png in enumerate(figures.values())}
        with streaming(self._path(key)) as stream:
            write_entry(stream, header, stored.arrays | pictures)

    def _read(self, key: str, *, arrays: bool = True) -> Stored | None:
        try:
            with open(self._path(key), "rb") as stream:  # noqa: PTH123
                header, found = read_entry(stream, arrays=arrays)
            if header["key"] != key:
                return None
            records = Records(header["notes"], used=set(header["used"]), random=header["random"])
            if not arrays:
                return Stored({}, records)
            records.metrics = [(name, value, step) for name, value, step in header["metrics"]]
            records.choices = header["choices"]
            for i, name in enumerate(header["figures"]):
                figures = records.private_figures if name in header["private"] else records.figures
                figures[name] = found[f"figure {i}"].tobytes()
            return Stored({name: found[name] for name in header["arrays"]}, records)
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def _state(self, used: Dependency) -> str:
        return self.run if used.kind == "run" else dict(self.renewed).get(digest(used.name), "")

    def _path(self, key: str) -> str:
        """As text, since making a `Path` takes longer than reading a small entry."""
        stage, name = key.split("/")
        return f"{self.folder}/{stage}/{name[:2]}/{name[2:]}.entry"


@lru_cache(maxsize=4096)
def _dependencies(cache: Cache, record: str) -> list[Dependency]:
    return [Dependency(*used) for used in json.loads(str(cache.expect(record).arrays["used"]))]


@lru_cache(maxsize=65536)
def _holds(cache: Cache, record: str) -> bool:
    """Each process checks a record once in a run."""
    return cache._read(record) is not None and all(
        used.state == cache._state(used) if used.kind in ("method", "run") else used.holds()
        for used in _dependencies(cache, record)
    )
