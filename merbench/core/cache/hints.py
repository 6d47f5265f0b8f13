"""What code says about the things that Python's audit hooks can't see it use.

They miss an environment variable, a test for a file's presence, a file that compiled code opens, and a second import
of a module. The strings and names in the code give those away.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from types import CodeType

from merbench.core.cache.keys import digest

WEIGHTS = (".caffemodel", ".ckpt", ".h5", ".merbench", ".onnx", ".pb", ".pt", ".pth", ".safetensors", ".tflite")
# OpenCV, dlib, HDF5, Arrow and the readers of weights open these without Python.
OPENED_BY_COMPILED_CODE = (
    *WEIGHTS, ".avi", ".bmp", ".dat", ".flo", ".hdf5", ".jpeg", ".jpg", ".mat", ".model", ".mp4", ".parquet", ".png",
    ".prototxt", ".tif", ".tiff", ".xml", ".yaml", ".yml",
)  # fmt: skip
_IMPORTERS = {"__import__", "import_module", "resolve_name", "locate", "exec"}
# These differ between the parent and its workers, and change no result.
_OF_THE_WORKER = re.compile(r"_THREADS|VISIBLE_DEVICES")


@dataclass(frozen=True)
class Hints:
    """The short strings and the names in some code."""

    strings: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, code: CodeType) -> "Hints":
        """Read them from a function or a module, with all that is nested in it."""
        strings: set[str] = set()
        names: set[str] = set()
        queue: list[object] = [code]
        while queue:
            if isinstance(value := queue.pop(), CodeType):
                names.update(value.co_names)
                queue += value.co_consts
            elif isinstance(value, tuple | frozenset):
                queue += value
            elif isinstance(value, str) and 0 < len(value) < 250 and value.isprintable():
                strings.add(value)
        return cls(frozenset(strings), frozenset(names))

    def __or__(self, other: "Hints") -> "Hints":
        return Hints(self.strings | other.strings, self.names | other.names)

    @property
    def imports_by_name(self) -> bool:
        """Whether it may import a module whose name is only known when it runs."""
        return bool(self.names & _IMPORTERS) or {"sys", "modules"} <= self.names

    def variables(self) -> list[str]:
        """The environment variables that it may read."""
        if not self.names & {"environ", "getenv"}:
            return []
        return sorted(name for name in self.strings if name.isidentifier() and not _OF_THE_WORKER.search(name))

    def loaded_modules(self) -> list[str]:
        """The imported modules that its strings name."""
        return sorted({top for text in self.strings if (top := re.split(r"[.:]", text)[0]) in sys.modules})

    def files(self, folder: Path) -> Iterator[Path]:
        """The files that it may mean, whether they are there or not. `folder` holds the code."""
        names = [text for text in self.strings if re.search(r"\.[A-Za-z]\w{0,11}\Z", text)]
        starts = {folder, Path.cwd(), *[folder.parent] * bool(self.names & {"parent", "parents", "dirname"})}
        if names:
            inner = (_joined(start, text) for start, text in product(starts, self.strings))
            starts |= {path for path in inner if os.path.isdir(path)}  # noqa: PTH112  (it never raises)
        for start, name in product(starts, names):
            if name.lower() in OPENED_BY_COMPILED_CODE:  # The end of f"{backbone}.onnx".
                with suppress(OSError):
                    yield from start.glob(f"*{name}")
            else:
                yield _joined(start, name)


def variable_digest(name: str) -> str:
    """Digest an environment variable, which may be a secret. It is empty for one that isn't set."""
    return digest(os.environ[name]) if name in os.environ else ""


def _joined(start: Path, text: str) -> Path:
    # f"{HERE}/weights.onnx" leaves a string that starts with a slash.
    path = Path(os.path.expanduser(text))  # noqa: PTH111  (it never raises)
    return path if path.is_absolute() and os.path.exists(path) else start / text.lstrip("/")  # noqa: PTH110
