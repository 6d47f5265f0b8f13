"""The ``--plugin`` files that this process has loaded."""

from pathlib import Path
from types import ModuleType

# The module from the latest loading of each file.
modules: dict[Path, ModuleType] = {}
# The files that the present run, check or model was given.
in_use: list[Path] = []
