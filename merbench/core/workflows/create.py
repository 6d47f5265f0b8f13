"""Builds one method outside an experiment."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from merbench.core.cache.modules.scopes import entered
from merbench.core.cache.origins import is_own
from merbench.core.data.errors import located
from merbench.core.methods.isolation.memory import wipe_too
from merbench.core.methods.parameters import checked_arguments
from merbench.core.methods.registry import Registry


def create(kind: str, name: str, plugins: Iterable[str | Path], parameters: Mapping[str, Any]) -> Any:
    """Do the work of `merbench.create`, which describes the parameters."""
    entry = Registry(plugins, nested=True).find(kind, name)
    target = entry.load()
    with entered(entry.plugin):
        if is_own(target):
            wipe_too(target, sys.modules.get(target.__module__))
    if kind == "dataset":
        # Imported here, because it brings in much that no other kind needs.
        from merbench.core.workflows.listed_dataset import ListedDataset

        return ListedDataset(entry, parameters)
    with located(name), entered(entry.plugin):
        return target(**checked_arguments(target, parameters, Path.cwd()))
