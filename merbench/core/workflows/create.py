"""Builds one method outside an experiment."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from merbench.core.data.errors import located
from merbench.core.methods.parameters import checked_arguments
from merbench.core.methods.registry import Registry


def create(kind: str, name: str, plugins: Iterable[str | Path], parameters: Mapping[str, Any]) -> Any:
    """Do the work of `merbench.create`, which describes the parameters."""
    entry = Registry(plugins).find(kind, name)
    if kind == "dataset":
        # Imported here, because it brings in much that no other kind needs.
        from merbench.core.workflows.listed_dataset import ListedDataset

        return ListedDataset(entry, parameters)
    target = entry.load()
    with located(name):
        return target(**checked_arguments(target, parameters, Path.cwd()))
