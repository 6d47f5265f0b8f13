"""Configures the stages that a saved model names, and those that merbench adds for new video."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.errors import InputError, located
from merbench.core.engine.model_code import difference, with_exact_models
from merbench.core.experiment.choices import SLOTS, Choice
from merbench.core.methods.registry import BUILT_IN, Registry
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import earlier_defaults


class SavedStages:
    """Unless it may `allow_changed_code`, it refuses a plugin that is no longer what the model was trained with."""

    def __init__(self, registry: Registry, cache: Cache, *, allow_changed_code: bool) -> None:
        self._registry, self._prints, self._allow_changed_code = registry, Fingerprinter(cache), allow_changed_code
        self._defaults: dict[str, Stage[Any]] = {}

    def of(self, described: Mapping[str, Any]) -> dict[str, tuple[Stage[Any], ...]]:
        """Give those of one part of a header, by their keys."""
        return {
            slot: tuple(self._stage(SLOTS[slot], **one) for one in own) for slot, own in described["stages"].items()
        }

    def default(self, kind: str, role: str, **settings: Any) -> Stage[Any]:
        """Give the built-in method that the registry names for a `role`."""
        if (memo := repr((role, settings))) not in self._defaults:
            self._defaults[memo] = self._stage(kind, self._name_of(role), BUILT_IN.name, "", settings)
        return self._defaults[memo]

    def is_default(self, stage: Stage[Any], role: str) -> bool:
        """Whether a stage's method is the one for that `role`."""
        return stage.provider == BUILT_IN and stage.name == self._name_of(role)

    def chosen(self, kind: str, choice: Choice) -> Stage[Any]:
        """Give a method that the user names."""
        return Stage.configure(self._registry.find(kind, choice.use), choice.options, Path.cwd(), self._prints)

    def _name_of(self, role: str) -> str:
        return self._registry.defaults[role].partition("/")[2]

    def changed(self, stage: Stage[Any], settings: Mapping[str, Any]) -> Stage[Any]:
        """Give a stage with some other parameters."""
        return self._stage(stage.kind, stage.name, stage.provider.name, "", stage.settings | dict(settings))

    def _stage(
        self,
        kind: str,
        use: str,
        provider: str,
        version: str,
        settings: dict[str, Any],
        fingerprint: dict[str, Any] | None = None,
    ) -> Stage[Any]:
        entries = [entry for entry in self._registry.of_kind(kind) if entry.full_name == f"{provider}/{use}"]
        if not entries:
            cure = f"Add --plugin {provider}." if provider.endswith(".py") else f"Install {provider} {version}."
            raise InputError(f'the model needs the {kind} "{use}", which is not installed. {cure}')
        settings = with_exact_models(settings, fingerprint or {})
        with located(kind):
            stage = Stage.configure(
                entries[0], earlier_defaults(entries[0].load()) | settings, Path.cwd(), self._prints
            )
        if fingerprint and not self._allow_changed_code and (changed := difference(stage, fingerprint)):
            raise InputError(
                f"{changed} has changed since the model was trained, so its answers could be wrong. Train it again "
                "or, if the change is harmless, add --allow-changed-code (in Python: allow_changed_code=True)."
            )
        return stage
