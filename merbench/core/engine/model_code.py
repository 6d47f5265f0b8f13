"""Notices that a plugin's code, or a file that it uses, is no longer what a model was trained with."""

from pathlib import Path
from typing import Any

from merbench.core.cache.dependencies import Dependency
from merbench.core.cache.keys import file_digest
from merbench.core.cache.modules.scopes import entered
from merbench.core.cache.origins import NOTEBOOK
from merbench.core.cache.usage import Usage
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits


def fingerprint(stage: Stage[Traits], began_ns: int) -> dict[str, Any]:
    """Describe a stage that has just run in this process, in a way that holds on another machine.

    merbench's own code and the libraries don't count, since a model must outlive their upgrades.
    """
    beside = []
    if home := _home(stage):
        with entered(stage.plugin):
            used = Usage.of(stage.code, began_ns).dependencies
        beside = [
            [one.kind, Path(one.name).relative_to(home).as_posix(), one.state]
            for one in sorted(used)
            if one.kind in ("code", "file") and one.state and Path(one.name).is_relative_to(home)
        ]
    files = {str(file): file_digest(file) for file in stage.files}
    pretrained = {model.name: model.record() for model in stage.models}
    return {"code": stage.code.portable, "beside": beside, "files": files, "pretrained": pretrained}


def difference(stage: Stage[Traits], stored: dict[str, Any]) -> str | None:
    """Say what has changed since `fingerprint` was taken. A file that only the training needed may be missing."""
    if stage.code.portable != stored["code"]:
        return f"the code of the {stage.title}"
    for model in stage.models:
        records = [own for name, own in stored.get("pretrained", {}).items() if model.name in (name, own["source"])]
        if records and model.record()["sha256"] not in [own["sha256"] for own in records]:
            return f'the pretrained model "{model}", which the {stage.title} uses,'
    home = _home(stage) or Path()
    files = [(kind, home / name, state) for kind, name, state in stored["beside"]]
    files += [("file", file, stored["files"][str(file)]) for file in stage.files if str(file) in stored["files"]]
    changed = (file for kind, file, state in files if file.exists() and not Dependency(kind, str(file), state).holds())
    return next((f"{file}, which the {stage.title} uses," for file in changed), None)


def with_exact_models(setting: Any, stored: dict[str, Any]) -> Any:
    """Replace the name of each pretrained model in a saved stage's settings by the commit or the folder that it meant.

    A name that is a folder here is kept, unless the folder of the training is there too.
    """
    if isinstance(setting, dict):
        return {name: with_exact_models(value, stored) for name, value in setting.items()}
    if isinstance(setting, list):
        return [with_exact_models(value, stored) for value in setting]
    if isinstance(setting, str) and (record := stored.get("pretrained", {}).get(setting)):
        moved = Path(setting).expanduser().is_dir() and not Path(record["source"]).is_dir()
        return setting if moved else record["source"]
    return setting


def _home(stage: Stage[Traits]) -> Path | None:
    files = (file for name, file in stage.code.own_modules if name == stage.target.__module__ != NOTEBOOK)
    return next((Path(file).parent for file in files), stage.plugin and stage.plugin.parent)
