"""The content-addressed cache: one ``.npz`` file of plain arrays for each result."""

import io
import json
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.keys import digest, make_key
from merbench.core.data.clips import Array
from merbench.core.data.context import Records
from merbench.core.data.errors import InputError
from merbench.core.data.storage import replacing, write_whole

MAX_RECORDS = 16
# A smaller entry is quicker to put together in memory, and a larger one would be held twice.
_STREAM_FROM_BYTES = 2**24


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

    def expect(self, key: str) -> Stored:
        """An entry that a job of this run has checked or written, perhaps on another machine."""
        if (stored := self._read(key)) is None:
            # A network file system remembers that a file was missing, until its folders are read again.
            for folder in reversed(self._path(key).parents[:3]):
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
        """(stage, file) of each entry, and of each that a killed run left half written. Nothing else is the cache's."""
        for file in self.folder.glob("*/[0-9a-f][0-9a-f]/*"):
            if re.fullmatch(r"[0-9a-f]{30}\.npz|\.[0-9a-f]{32}\.part", file.name):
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
        blobs = {"header": json.dumps(header).encode()} | {f"figure {i}": png for i, png in enumerate(figures.values())}
        arrays = stored.arrays | {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        if sum(array.nbytes for array in arrays.values()) > _STREAM_FROM_BYTES:
            with replacing(self._path(key)) as temporary, temporary.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
        else:
            np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
            write_whole(self._path(key), content.getbuffer())

    def _read(self, key: str, *, arrays: bool = True) -> Stored | None:
        try:
            with self._path(key).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                if header["key"] != key:
                    return None
                records = Records(header["notes"], used=set(header["used"]), random=header["random"])
                if not arrays:
                    return Stored({}, records)
                records.metrics = [(name, value, step) for name, value, step in header["metrics"]]
                records.choices = header["choices"]
                for i, name in enumerate(header["figures"]):
                    figures = records.private_figures if name in header["private"] else records.figures
                    figures[name] = archive[f"figure {i}"].tobytes()
                return Stored({name: archive[name] for name in header["arrays"]}, records)
        except Exception:  # The zip format's checksums catch damage, which can then surface as almost any error.
            return None

    def _state(self, used: Dependency) -> str:
        return self.run if used.kind == "run" else dict(self.renewed).get(digest(used.name), "")

    def _path(self, key: str) -> Path:
        stage, name = key.split("/")
        return self.folder / f"{stage}/{name[:2]}/{name[2:]}.npz"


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
