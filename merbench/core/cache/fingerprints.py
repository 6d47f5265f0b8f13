"""Fingerprints of parameters, of the files that they name, and of the content of clips."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from merbench.core.cache.code import Code, code_of
from merbench.core.cache.keys import digest, file_digest, make_key, stamp_of
from merbench.core.cache.modules import reloading
from merbench.core.cache.modules.scopes import entered, scope_of
from merbench.core.cache.origins import origin_of_module
from merbench.core.cache.pretrained import PretrainedModel
from merbench.core.cache.store import Cache, Stored
from merbench.core.cache.values import Describer
from merbench.core.data.errors import InputError
from merbench.core.data.storage import named_file

# Below this size, reading the files again is quicker than looking up their digest.
REMEMBER_FROM_BYTES = 100_000


@dataclass(frozen=True)
class Fingerprint:
    """What is known of a value.

    Attributes
    ----------
    digest : str
        Of its data. Functions and classes count by their names alone, so no library's version does.
    codes : tuple of Code
        Those of the functions and classes in it.
    files : dict
        The digest of each file that it names.
    models : tuple of PretrainedModel
        Those in it. Their files are among `files`.
    """

    digest: str
    codes: tuple[Code, ...]
    files: dict[Path, str]
    models: tuple[PretrainedModel, ...]


class Fingerprinter:
    """Digests by content. Within one run, each file and each class is read once."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._code: dict[Any, Code] = {}
        self._files: dict[tuple[Path, ...], list[str]] = {}

    def code(self, target: Any) -> Code:
        """Fingerprint a class or a function."""
        if target not in self._code:
            with entered(scope_of(target)):
                self._code[target] = code = code_of(target)
                reloading.watch(code)
        return self._code[target]

    def of(self, value: Any) -> Fingerprint:
        """Fingerprint a value. A path, or a string that names a file, stands for the bytes there."""
        found = _Content(self)
        content = found.of(value)
        codes = [*found.codes, *([Code.unknown(found.opaque)] if found.opaque else [])]
        return Fingerprint(content, tuple(dict.fromkeys(codes)), found.files, tuple(found.models))

    def files(self, files: tuple[Path, ...]) -> list[str]:
        """Digest the bytes of each file."""
        if files not in self._files:
            stamps = [stamp_of(file) for file in files]
            if sum(stamp[0] for stamp in stamps if stamp) < REMEMBER_FROM_BYTES:
                self._files[files] = _read(files)
            elif stored := self.cache.get(key := make_key("files", "each", list(map(str, files)), stamps)):
                self._files[files] = stored.arrays["digests"].tolist()
            else:
                self._files[files] = _read(files)
                self.cache.put(key, Stored({"digests": np.array(self._files[files])}))
        return self._files[files]


class _Content(Describer):
    def __init__(self, prints: Fingerprinter) -> None:
        super().__init__()
        self.codes: list[Code] = []
        self.files: dict[Path, str] = {}
        self.models: list[PretrainedModel] = []
        self._prints = prints

    def describe(self, value: Any) -> Any:
        if isinstance(value, PretrainedModel):
            self.models.append(model := value.fetched())
            self.files.update(zip(model.files, model.digests, strict=True))
            return ["pretrained", model.name, model.record()["sha256"]]
        # Such as a video's index, which follows from its file, and could differ with the version of the decoder.
        return None if getattr(type(value), "_derived_from_file", False) is True else super().describe(value)

    def text(self, value: str) -> Any:
        return [self.path(file)] if (file := named_file(value)) else value

    def path(self, value: PurePath) -> Any:
        if not (path := Path(value)).is_dir():
            return self._bytes_of([path])
        files = sorted(file for file in path.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
        return [[file.relative_to(path).as_posix() for file in files], self._bytes_of(files)]

    def sequence(self, values: Any) -> Any:
        if len(values) and all(isinstance(item, Path) and item.is_file() for item in values):
            return self._bytes_of(values)
        return super().sequence(values)

    def code(self, value: type | FunctionType | ModuleType) -> Any:
        if isinstance(value, ModuleType):
            if origin_of_module(value.__name__) == "own":
                self.opaque.append("module")
            return value.__name__
        self.codes.append(self._prints.code(value))
        if isinstance(value, type):
            return value.__qualname__
        # A function that is made for each clip has that clip in its closure or its defaults.
        cells = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                cells.append(cell.cell_contents)
        return [value.__qualname__, self.describe([cells, value.__defaults__]) if "<" in value.__qualname__ else None]

    def _bytes_of(self, files: Sequence[Path]) -> str:
        digests = self._prints.files(tuple(files))
        self.files.update(zip(files, digests, strict=True))
        return digest(digests)


def _read(files: tuple[Path, ...]) -> list[str]:
    digests = [file_digest(file) for file in files]
    if "" in digests:
        raise InputError(f"can't read {files[digests.index('')]}. Check that it is there, and that you may read it.")
    return digests
