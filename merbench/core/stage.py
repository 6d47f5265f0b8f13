"""A method with its parameters: how it is checked, keyed, built and called."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from merbench.core.cache import make_key
from merbench.core.context import USES, Context
from merbench.core.devices import Device
from merbench.core.errors import DataError, InputError, MethodError, describe
from merbench.core.fingerprints import Fingerprinter
from merbench.core.hookspecs import KINDS
from merbench.core.parameters import checked_arguments, parameters_of, plain
from merbench.core.registry import Entry, Provider
from merbench.core.sources import Code

_FOLD_KINDS = ("augmenter", "adapter", "classifier")
_CONSUMES = {
    "preprocess": ("clip", "flow"),
    "features": ("flow", "clip", "flow-sequence"),
    "classifier": ("vectors", "stacks"),
}


@dataclass(frozen=True)
class Traits:
    """What a method declares about itself, with the safe answer wherever it is silent."""

    consumes: str
    uses: frozenset[str]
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
    def of(cls, kind: str, instance: Any) -> Traits:
        forms = _CONSUMES.get(kind, ("",))
        consumes = getattr(instance, "consumes", forms[0]) if kind in _CONSUMES else ""
        if consumes not in forms:
            raise ValueError(f"`consumes` must be one of {forms}, not {consumes!r}")
        reports = any(accepts(instance, call, "context") for call in (*KINDS[kind].calls, "fit", "transform"))
        learns = kind == "features" and hasattr(instance, "fit") and hasattr(instance, "transform")
        # Inside a fold a stage may draw from a global generator, so there the seed counts unless it says otherwise.
        presumed = USES if reports else ("seed",) if kind in _FOLD_KINDS else ()
        uses = frozenset(getattr(instance, "uses", presumed))
        if not uses <= set(USES):
            raise ValueError(f"`uses` must be a tuple that holds any of {USES}")
        return cls(
            consumes,
            uses,
            reports,
            colour=bool(getattr(instance, "colour", False)),
            needs_apex=bool(getattr(instance, "needs_apex", consumes != "flow-sequence")),
            learns=learns,
            transductive=kind == "adapter" and bool(getattr(instance, "transductive", True)),
            pairwise_name=getattr(instance, "pairwise_name", None),
            staged=getattr(instance, "staged", None) if kind == "classifier" else None,
            takes_clip=consumes == "flow-sequence" and accepts(instance, "extract", "clip"),
            from_onset=bool(getattr(instance, "from_onset", False)),
            apex_offsets=tuple(getattr(instance, "apex_offsets", ())),
            needs=frozenset(getattr(instance, "needs", ())),
            provides=frozenset(getattr(instance, "provides", ())),
        )


@dataclass(frozen=True)
class Stage:
    """Two stages are equal when their code, their parameters and the files that those name are.

    Those of one `family` differ in their staged parameter alone, so one fit serves them all.
    """

    key: str
    kind: str = field(compare=False)
    name: str = field(compare=False)
    title: str = field(compare=False)
    provider: Provider = field(compare=False)
    target: type = field(compare=False)
    arguments: dict[str, Any] = field(compare=False)
    settings: dict[str, Any] = field(compare=False)
    code: Code = field(compare=False)
    traits: Traits = field(compare=False, default=None)  # type: ignore[assignment]
    family: str | None = field(compare=False, default=None)

    @classmethod
    def configure(cls, entry: Entry, given: Mapping[str, Any], folder: Path, prints: Fingerprinter) -> Stage:
        """Raises `InputError` for a wrong parameter, and `MethodError` for a broken plugin."""
        target = entry.load()
        try:
            arguments = checked_arguments(target, given, folder)
        except InputError as error:
            raise InputError(f"{entry.method.name}: {error} (merbench show {entry.kind} {entry.method.name})") from None
        values = {p.argument: p.default for p in parameters_of(target).values()} | arguments
        settings = {name.removesuffix("_"): plain(value) for name, value in values.items()}
        code = prints.code(target)
        # A dataset's folder may be huge, and each clip has a key of its own.
        key = make_key(entry.kind, code.digest, settings if entry.kind == "dataset" else prints.of(values))
        stage = cls(key, entry.kind, entry.method.name, entry.title, entry.provider, target, arguments, settings, code)
        with stage.blamed(passing=(InputError,)):
            try:
                instance = target(**arguments)
            except ValueError as error:
                raise InputError(f"{entry.title}: {error}") from None
            traits = Traits.of(entry.kind, instance)
            if traits.staged is None:
                return replace(stage, traits=traits)
            if traits.staged not in values or not hasattr(instance, "fit_staged"):
                raise ValueError("`staged` must name a parameter, and the class needs fit_staged(X, y, values)")
        return replace(
            stage, traits=traits, family=make_key("family", code.digest, prints.of(values | {traits.staged: None}))
        )

    @property
    def staged_value(self) -> Any:
        return self.settings[self.traits.staged] if self.traits.staged else None

    def key_for(self, seed: int, device: Device) -> list[object]:
        uses = self.traits.uses
        return [self.key, seed if "seed" in uses else None, device if "device" in uses else None]

    def build(self, seed: int = 0) -> Any:
        """A fresh instance. A scikit-learn style ``random_state`` that was left out gets `seed`."""
        arguments = dict(self.arguments)
        if self.settings.get("random_state", 0) is None:
            arguments["random_state"] = seed
        with self.blamed():
            return self.target(**arguments)

    def call(self, instance: Any, method: str, *args: Any, context: Context, **options: Any) -> Any:
        if accepts(instance, method, "context"):
            options["context"] = context
        with self.blamed():
            return getattr(instance, method)(*args, **options)

    @contextmanager
    def blamed(self, passing: tuple[type[Exception], ...] = (DataError,)) -> Iterator[None]:
        """Turn whatever is raised inside into a `MethodError` that names the plugin and its distribution."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if isinstance(error, (MethodError, *passing)):
                raise
            details = "" if isinstance(error, InputError) else traceback.format_exc()
            raise MethodError(f"{self.title}: {describe(error)}", details) from None

    def describe(self) -> dict[str, Any]:
        return {"use": self.name, **self.settings}


def accepts(instance: Any, method: str, argument: str) -> bool:
    function = getattr(instance, method, None)
    return callable(function) and argument in _argument_names(getattr(function, "__func__", function))


@cache
def _argument_names(function: Callable[..., Any]) -> frozenset[str]:
    try:
        return frozenset(inspect.signature(function).parameters)
    except ValueError:  # A compiled function without a signature.
        return frozenset()
