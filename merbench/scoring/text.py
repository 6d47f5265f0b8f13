"""What ``merbench score`` prints."""

from collections.abc import Mapping
from typing import Any

from merbench.core.targets.base import TrainedTarget
from merbench.report.terminal import marked_name
from merbench.scoring.interval_mistakes import MISTAKES
from merbench.scoring.scored import Scored


def as_lines(row: Scored) -> list[str]:
    """Give what ``merbench score`` prints for one method: a title, and then the lines below it.

    Parameters
    ----------
    row : Scored
        One of the results of `score`.
    """
    found, target = row.summary(), row.target
    sizes = f"{found['clips']} {target.item}s, {found['subjects'] or 'no'} subjects"
    lines = [f"{marked_name(found)}: {found['task']}, {sizes}"]
    titles = {key: title for key, title in target.titles.items() if key in found}
    width = max(9, *map(len, titles.values()))
    for key, title in titles.items():
        interval = f"  (95%: {found[key + '_low']:.2f}–{found[key + '_high']:.2f})" if f"{key}_low" in found else ""
        lines.append(f"  {title:<{width}} {found[key]:.4f}{interval}")
    if target.multilabel:
        lines.append("  " + ", ".join(f"{label} {value:.3f}" for label, value in found["by_unit"].items()))
    if target.on_videos:
        lines += _counts(found)
    lines.append("  The common wrong formulas would have claimed:")
    mistakes = target.mistakes if isinstance(target, TrainedTarget) else MISTAKES
    lines += [f"    {found[key]:.4f}  {mistake}" for key, mistake in mistakes.items() if key in found]
    return lines + [f"  Note: {note}" for note in found["notes"]]


def _counts(found: Mapping[str, Any]) -> list[str]:
    parts = [("overall", found)]
    for scope in ("by_kind", "by_dataset"):
        parts += found[scope].items() if len(found[scope]) > 1 else ()
    width = max(len(name) for name, _ in parts)
    return [
        f"  {name:<{width}}  "
        + ", ".join(f"{key.upper()} {round(own[key], 1):g}" for key in ("tp", "fp", "fn"))
        + f", F1 {own['f1']:.4f}"
        for name, own in parts
    ]
