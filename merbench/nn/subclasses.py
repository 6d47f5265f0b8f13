"""Refuses a subclass whose own code and its recipe would silently get in each other's way."""

import inspect
from collections.abc import Iterator
from dataclasses import fields
from types import CodeType

from merbench import InputError
from merbench.nn.recipe import Recipe

# The settings that act only through one method of the recipe.
_THROUGH = {
    "criterion": ("label_smoothing", "focal"),
    "make_optimiser": ("optimiser", "momentum"),
    "make_schedule": ("schedule", "warmup_epochs"),
}


def check_names(recipe: Recipe) -> None:
    """Refuse a subclass that uses a name of the recipe's for something of its own.

    Parameters
    ----------
    recipe : Recipe
    """
    names = (field.name for field in fields(Recipe))
    clashes = [name for name in names if any(inspect.isfunction(vars(base).get(name)) for base in _own(recipe))]
    # The trainer applies these, so code that reads one too would apply it twice.
    applied = (name for name in ("mirror", "jitter", "mixup") if getattr(recipe, name))
    clashes += [name for name in applied if name in _declared(recipe) & _mentioned(recipe)]
    for name in ("criterion", "training_step", "make_optimiser", "make_schedule"):
        if inspect.ismethod(hook := getattr(recipe, name)):
            try:
                inspect.signature(hook).bind(*list(inspect.signature(getattr(Recipe, name)).parameters)[1:])
            except TypeError:
                clashes.append(name)
    if clashes:
        raise InputError(
            f"{type(recipe).__name__} has a `{clashes[0]}` of its own, and every network's recipe has one too. Rename "
            "yours, or remove your code for it. See docs/training.md."
        )


def check_settings_acted(recipe: Recipe) -> None:
    """After a first step, refuse a setting that the subclass's hooks have passed over.

    Parameters
    ----------
    recipe : Recipe
    """
    for method, names in _THROUGH.items():
        for name in names if method not in recipe._called else ():
            if getattr(recipe, name) != getattr(Recipe, name) and name not in _declared(recipe) | _mentioned(recipe):
                cure = "self.criterion(logits, y) in your loss" if method == "criterion" else f"super().{method}()"
                raise InputError(f"{name} would have no effect on this network. Call {cure}, or remove {name}.")


def _own(recipe: Recipe) -> list[type]:
    return [base for base in type(recipe).__mro__ if not base.__module__.startswith(("merbench.nn.", "builtins"))]


def _declared(recipe: Recipe) -> set[str]:
    return {name for base in _own(recipe) for name in inspect.get_annotations(base)}


def _mentioned(recipe: Recipe) -> set[str]:
    """The attributes that its methods use. Those that a dataclass writes for it use every field."""
    members = (member for base in _own(recipe) for name, member in vars(base).items() if not name.startswith("__"))
    return {name for member in filter(inspect.isfunction, members) for name in _names_in(member.__code__)}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()
