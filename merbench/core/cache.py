"""The content-addressed cache: one ``.npz`` file of plain arrays for each result."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from merbench.core.context import Records
from merbench.core.data import Array
from merbench.core.errors import InputError
from merbench.core.storage import write_whole


def make_key(stage: str, *parts: object) -> str:
    """``STAGE/DIGEST``, from strings, numbers, and lists of them."""
    return f"{stage}/{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]}"


@dataclass
class Stored:
    """A result, and what the stages behind it reported."""

    arrays: dict[str, Array]
    records: Records = field(default_factory=Records)


@dataclass(frozen=True)
class Cache:
    folder: Path
    read_only: bool = False

    def get(self, key: str) -> Stored | None:
        """None for an entry that is missing or damaged."""
        try:
            with self._path(key).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files}
            header = json.loads(arrays.pop("header").tobytes())
            if header["key"] != key:
                return None
            figures = {name: arrays.pop(f"figure {i}").tobytes() for i, name in enumerate(header["figures"])}
            private = {name: figures.pop(name) for name in header["private"]}
            metrics = [(name, value, step) for name, value, step in header["metrics"]]
            if sorted(arrays) != header["arrays"]:
                return None
        except Exception:  # The zip format's checksums catch damage, which can then surface as almost any error.
            return None
        return Stored(arrays, Records(header["notes"], metrics, figures, private))

    def expect(self, key: str) -> Stored:
        """An entry that a job has written, perhaps on another machine."""
        if (stored := self.get(key)) is None:
            # A network file system remembers that a file was missing, until its folders are read again.
            for folder in reversed(self._path(key).parents[:3]):
                with suppress(OSError):
                    list(folder.iterdir())
            if (stored := self.get(key)) is None:
                raise InputError(f"an entry of {self.folder} vanished during the run. Run again to recompute it.")
        return stored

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
            "figures": list(figures),
            "private": list(records.private_figures),
        }
        blobs = {"header": json.dumps(header).encode()} | {f"figure {i}": png for i, png in enumerate(figures.values())}
        arrays = stored.arrays | {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
        write_whole(self._path(key), content.getvalue())

    def has(self, key: str) -> bool:
        """Quicker than `get`, but blind to damage."""
        return self._path(key).exists()

    def _path(self, key: str) -> Path:
        stage, digest = key.split("/")
        return self.folder / stage / digest[:2] / f"{digest[2:]}.npz"
