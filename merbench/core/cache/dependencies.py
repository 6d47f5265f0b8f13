"""The things besides its key that a cached result rests on, and their present state."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from merbench.core.cache.hints import variable_digest
from merbench.core.cache.keys import digest, file_digest, stamp_of
from merbench.core.cache.libraries import library_digest
from merbench.core.cache.modules import loaded_plugins
from merbench.core.cache.sources import source_digest

# A "method" changes with --recompute. A "run" stands for what can't be keyed, and no later run has its state.
# A "plugin" holds while that file is among the --plugin files.
Kind = Literal["file", "code", "library", "listing", "presence", "directory", "variable", "plugin", "method", "run"]


class Dependency(NamedTuple):
    """One thing, and its `state` when it was used. While a file's `stamp` is the same, it need not be read again."""

    kind: Kind
    name: str
    state: str
    stamp: str = ""

    @classmethod
    def now(cls, kind: Kind, name: str) -> "Dependency":
        """Describe a thing on this machine as it is at present."""
        return cls(kind, name, _state(kind, name), str(stamp_of(name)) if kind == "file" else "")

    def holds(self) -> bool:
        """Whether the thing is as it was."""
        return (self.kind == "file" and self.stamp == str(stamp_of(self.name))) or (
            self.state == _state(self.kind, self.name)
        )


def _state(kind: Kind, name: str) -> str:
    match kind:
        case "file":
            return file_digest(name)
        case "code":
            return source_digest(Path(name))
        case "library":
            return library_digest(name, thorough=True)
        case "presence":
            return "there" * (stamp_of(name) is not None)
        case "directory":
            return str(Path.cwd())
        case "variable":
            return variable_digest(name)
        case "plugin":
            return "given" * (Path(name) in loaded_plugins.in_use)
        case "listing":
            with suppress(OSError):
                return digest(sorted(set(os.listdir(name)) - {"__pycache__"}))  # noqa: PTH208
    return ""
