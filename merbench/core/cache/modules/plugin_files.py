"""Loads a ``--plugin`` file, in the parent and again in each worker."""

import hashlib
import linecache
import sys
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType

from merbench.core.cache.audit import auditing, ledger
from merbench.core.cache.modules.scopes import entered, start_scope
from merbench.core.data.errors import InputError


@dataclass(frozen=True)
class PluginFile:
    """The text travels with the path, so editing the file can't change a run that has begun."""

    path: Path
    source: bytes

    @classmethod
    def read(cls, path: Path | str) -> "PluginFile":
        path = Path(path).expanduser()
        try:
            return cls(path.resolve(), path.read_bytes())
        except OSError as error:
            raise InputError(f"--plugin {path}: {error.strerror}. Give the path of a Python file.") from None

    def load(self) -> ModuleType:
        """Run the file. The modules beside it are imported afresh too."""
        # The name comes from the path, so that a file called random.py shadows nothing.
        name = f"merbench_plugin_{hashlib.sha256(bytes(self.path)).hexdigest()[:12]}"
        module = ModuleType(name)
        module.__file__ = str(self.path)
        vars(module)["__plugin_source__"] = self.source
        ledger.clear(start_scope(self.path, module))
        sys.modules[name] = module
        lines = decode_source(self.source).splitlines(keepends=True)
        linecache.cache[str(self.path)] = (len(self.source), None, lines, str(self.path))
        with entered(self.path), auditing():
            exec(compile(self.source, self.path, "exec"), vars(module))
        return module
