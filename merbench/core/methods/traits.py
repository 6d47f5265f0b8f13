"""What a method declares about itself, read in one place."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cache
from typing import Any

from merbench.core.data.context import USES
from merbench.core.methods.hookspecs import KINDS

_DRAWS = {"random", "rand", "randn", "randint", "randperm"}
_FOLD_KINDS = ("augmenter", "adapter", "classifier")
_CONSUMES = {
    "preprocess": ("clip", "flow"),
    "features": ("flow", "clip", "flow-sequence"),
    "classifier": ("vectors", "stacks"),
}


@dataclass(frozen=True)
class Traits:
    """What a method declares about itself, with the safe answer wherever it is silent.

    `uses` is for its work on each clip, and `uses_in_fold` for the rest. Both are presumed unless it `declares_uses`.
    """

    consumes: str
    uses: frozenset[str]
    uses_in_fold: frozenset[str]
    declares_uses: bool
    reports: bool
    colour: bool
    needs_apex: bool
    learns: bool
    transductive: bool
    pairwise_name: str | None
    staged: str | None
    takes_clip: bool
    from_onset: bool
    apex_offsets: tuple[int, ...]
    needs: frozenset[str]
    provides: frozenset[str]

    @classmethod
    def of(cls, kind: str, instance: Any, names: Set[str] = frozenset()) -> Traits:
        """Read them from an instance. `names` are those in its code."""
        forms = _CONSUMES.get(kind, ("",))
        consumes = getattr(instance, "consumes", forms[0]) if kind in _CONSUMES else ""
        if consumes not in forms:
            raise ValueError(f"`consumes` must be one of {forms}, not {consumes!r}")
        reports = any(accepts(instance, call, "context") for call in (*KINDS[kind].calls, "fit", "transform"))
        learns = kind == "features" and hasattr(instance, "fit") and hasattr(instance, "transform")
        # Inside a fold a stage may draw from a global generator, so there the seed counts unless it says otherwise.
        draws = kind in _FOLD_KINDS or bool(names & _DRAWS) or accepts(instance, "__init__", "random_state")
        presumed = USES if reports else ("seed",) if draws else ()
        uses = frozenset(getattr(instance, "uses", presumed))
        if not uses <= set(USES):
            raise ValueError(f"`uses` must be a tuple that holds any of {USES}")
        staged = getattr(instance, "staged", None) if kind == "classifier" else None
        if staged and hasattr(instance, "fit_staged") and _is_bypassed(type(instance), "fit", by="fit_staged"):
            staged = None
        return cls(
            consumes,
            uses,
            uses | {"seed"} if learns and not hasattr(instance, "uses") else uses,
            hasattr(instance, "uses"),
            reports,
            colour=bool(getattr(instance, "colour", False)),
            needs_apex=bool(getattr(instance, "needs_apex", consumes != "flow-sequence")),
            learns=learns,
            transductive=kind == "adapter" and bool(getattr(instance, "transductive", True)),
            pairwise_name=getattr(instance, "pairwise_name", None),
            staged=staged,
            takes_clip=consumes == "flow-sequence" and accepts(instance, "extract", "clip"),
            from_onset=bool(getattr(instance, "from_onset", False)),
            apex_offsets=tuple(getattr(instance, "apex_offsets", ())),
            needs=frozenset(getattr(instance, "needs", ())),
            provides=frozenset(getattr(instance, "provides", ())),
        )


def accepts(instance: Any, method: str, argument: str) -> bool:
    """Whether a method has an argument of that name."""
    function = getattr(instance, method, None)
    return callable(function) and argument in _argument_names(getattr(function, "__func__", function))


@cache
def _argument_names(function: Callable[..., Any]) -> frozenset[str]:
    try:
        return frozenset(inspect.signature(function).parameters)
    except ValueError:  # A compiled function without a signature.
        return frozenset()


def _is_bypassed(target: type, method: str, by: str) -> bool:
    """Whether a subclass has its own `method`, and an inherited shortcut that would not call it."""
    return next((by not in vars(base) for base in target.__mro__ if {method, by} & vars(base).keys()), False)
