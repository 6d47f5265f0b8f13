"""Fingerprints of values: parameters, the files that they name, and the content of clips."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from merbench.core.cache import Cache, Stored, make_key
from merbench.core.data import LazyFrames
from merbench.core.errors import InputError
from merbench.core.parameters import named_file
from merbench.core.samples import Lazy
from merbench.core.sources import Code, code_of

# Below this size, reading the files again is quicker than looking up their digest.
REMEMBER_FROM_BYTES = 100_000


class Fingerprinter:
    """Digests by content. Within one run, each file and each class is read once."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._code: dict[Any, Code] = {}
        self._files: dict[tuple[Path, ...], str] = {}

    def code(self, target: Any) -> Code:
        if target not in self._code:
            self._code[target] = code_of(target)
        return self._code[target]

    def of(self, value: Any) -> str:
        return make_key("value", self._describe(value))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, Enum):
            return repr(value)
        if isinstance(value, str) and (file := named_file(value)):
            value = file
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Path):
            return self._folder(value) if value.is_dir() else self._digest_files((value,))
        if isinstance(value, np.ndarray | np.generic):
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, Mapping):
            return sorted([str(key), self.of(item)] for key, item in value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, list | tuple | LazyFrames):
            if len(value) and all(isinstance(item, Path) and item.is_file() for item in value):
                return self._digest_files(value)
            return [self._describe(item) for item in value]
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, Lazy):
            return [value.form, self._describe(value.function), self._describe(value.args)]
        if isinstance(value, partial):
            return self._describe([value.func, value.args, value.keywords])
        if inspect.ismethod(value):
            return self._describe([value.__func__, value.__self__])
        if inspect.isfunction(value):
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            # Lambdas share one name, so their place in the file tells them apart.
            place = value.__code__.co_firstlineno if "<" in value.__qualname__ else None
            return [self.code(value).digest, place, self._describe([captured, value.__defaults__])]
        if isinstance(value, type):
            return self.code(value).digest
        if is_dataclass(value):
            return self._describe([type(value), {field.name: getattr(value, field.name) for field in fields(value)}])
        if state := getattr(value, "__dict__", None):
            return self._describe([type(value), state])
        return [self.code(type(value)).digest, hashlib.sha256(cloudpickle.dumps(value)).hexdigest()]

    def _folder(self, folder: Path) -> list[Any]:
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        return [[file.relative_to(folder).as_posix() for file in files], self._digest_files(files)]

    def _digest_files(self, paths: Sequence[Any]) -> str:
        files = tuple(paths)
        if files not in self._files:
            try:
                self._files[files] = self._remembered(files)
            except OSError as error:
                raise InputError(f"can't read {error.filename}: {error.strerror}") from None
        return self._files[files]

    def _remembered(self, files: tuple[Path, ...]) -> str:
        stats = [file.stat() for file in files]
        if sum(stat.st_size for stat in stats) < REMEMBER_FROM_BYTES:
            return _read_digest(files)
        # The change time catches an edit that keeps the size and restores the modification time, as `cp -p` does.
        marks = [(str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in zip(files, stats, strict=True)]
        key = make_key("files", marks)
        if stored := self._cache.get(key):
            return str(stored.arrays["digest"])
        digest = _read_digest(files)
        self._cache.put(key, Stored({"digest": np.array(digest)}))
        return digest


def _read_digest(files: tuple[Path, ...]) -> str:
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    return whole.hexdigest()
