"""The public names of merbench: those that users may import, and that the reference documents."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from typing import Any

from merbench.report import docstrings

# The names in the ``__all__`` of each of these modules are public.
MODULES = (
    "merbench",
    "merbench.motion",
    "merbench.regions",
    "merbench.landmarks",
    "merbench.landmark_files",
    "merbench.media",
    "merbench.tables",
    "merbench.action_units",
    "merbench.pictures",
    "merbench.jit",
    "merbench.nn.hardware",
    "merbench.nn.losses",
    "merbench.nn.resnet",
    "merbench.nn.rows",
    "merbench.nn.schedules",
    "merbench.nn.training",
    "merbench.nn.weights",
    "merbench.scoring",
    "merbench.testing",
)
# Public functions return these. Users call their methods, but never import or build them.
RETURNED = (
    "merbench.core.workflows.predict.Model",
    "merbench.core.workflows.predict.Prediction",
    "merbench.core.workflows.spot.Timeline",
    "merbench.core.workflows.prepare.Prepared",
    "merbench.core.workflows.prepare.PreparedFold",
    "merbench.core.workflows.listed_dataset.ListedDataset",
    "merbench.core.workflows.dry_run.Plan",
    "merbench.core.workflows.export.Exported",
)
HOOKS = "merbench.core.methods.hookspecs.Hooks"


def names_in(module: str) -> list[str]:
    """Give the dotted public names of one of the `MODULES`."""
    return [f"{module}.{name}" for name in import_module(module).__all__]


def named(dotted: str) -> Any:
    """Import the thing that has a `dotted` name."""
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(module), name)


def is_class_or_function(thing: Any) -> bool:
    """Tell those from constants and type aliases, whose docstrings Python does not keep."""
    is_function = inspect.isfunction(inspect.unwrap(thing))
    return (inspect.isclass(thing) or is_function) and thing.__module__.startswith("merbench")


def members(owner: type) -> dict[str, Any]:
    """Give the functions behind the public methods and properties of a class, also those from merbench's bases."""
    found = {}
    for base in filter(is_class_or_function, reversed(owner.__mro__)):
        for name, member in vars(base).items():
            if isinstance(member, property):
                member = member.fget
            elif isinstance(member, cached_property):
                member = member.func
            elif isinstance(member, classmethod | staticmethod):
                member = member.__func__
            if inspect.isfunction(member) and not name.startswith("_"):
                found[name] = member
    return found


def classes_and_functions() -> Iterator[tuple[str, Any]]:
    """Give every public class, method and function, with its dotted name."""
    for dotted in (*(name for module in MODULES for name in names_in(module)), *RETURNED, HOOKS):
        if is_class_or_function(thing := named(dotted)):
            yield dotted, thing
        if is_class_or_function(thing) and inspect.isclass(thing):
            yield from ((f"{dotted}.{name}", member) for name, member in members(thing).items())


def summary(dotted: str) -> str:
    """Give the first paragraph of the docstring of the thing that has a `dotted` name."""
    thing, name = named(dotted), dotted.rpartition(".")[2]
    text = docstrings.own_docstring(thing) if is_class_or_function(thing) else _string_below(name, thing)
    return " ".join(text.partition("\n\n")[0].split())


def _string_below(name: str, value: Any) -> str:
    """A constant's docstring is the string below its assignment, in whichever module that is."""
    modules = [module for key, module in list(sys.modules.items()) if key.startswith("merbench.")]
    for source in (inspect.getsource(module) for module in modules if vars(module).get(name) is value):
        for statement, below in pairwise(ast.parse(source).body) if f"\n{name}" in source else ():
            if isinstance(below, ast.Expr) and re.match(rf"{name}( =|:)", ast.unparse(statement)):
                return str(ast.literal_eval(below.value))
    return ""
