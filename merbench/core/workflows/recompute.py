"""``--recompute``: the way out where a result depends on something that merbench can't see."""

from collections.abc import Iterable

from merbench.core.data.errors import InputError, suggest
from merbench.core.experiment.study import Study


def methods_named(names: Iterable[str], study: Study) -> set[str]:
    """Each name is that of a method, or else of a pipeline or a dataset's table, which stands for all its methods."""
    if not (names := [names] if isinstance(names, str) else list(names)):
        return set()
    meant = {table: {source.stage.name} for table, source in study.data.sources.items()}
    for variant in study.variants:
        own = meant.setdefault(variant.pipeline, set())
        own |= {stage.name for stage in variant.stages()}
    for stage in study.stages:
        if stage.kind != "protocol":
            meant[stage.name] = meant[f"{stage.provider.name}/{stage.name}"] = {stage.name}
    for name in names:
        if name not in meant:
            known = (other for other in meant if "/" not in other)
            raise InputError(f'--recompute: this experiment has no method or pipeline "{name}". {suggest(name, known)}')
    return {method for name in names for method in meant[name]}
