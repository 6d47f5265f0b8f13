"""Describes the methods and the bundled experiments."""

import tomllib
from collections import Counter
from itertools import groupby
from typing import Any

from merbench.core.data.errors import InputError, suggest
from merbench.core.experiment.bundled import bundled_experiments
from merbench.core.methods.registry import BUILT_IN, Registry
from merbench.report.terminal import console, table


def methods(registry: Registry, kind: str | None) -> list[dict[str, Any]]:
    return [
        {
            "kind": entry.kind,
            "name": entry.method.name,
            "summary": entry.method.summary,
            "reference": entry.method.reference,
            "fidelity": entry.method.fidelity,
            "ours": entry.method.ours,
            "provider": entry.provider.name,
            "error": registry.error_of(entry),
        }
        for entry in registry.of_kind(kind)
    ]


def experiments() -> list[dict[str, Any]]:
    return [
        {"name": name, "summary": tomllib.loads(experiment_text(name))["description"], "provider": BUILT_IN.name}
        for name in bundled_experiments()
    ]


def experiment_text(name: str) -> str:
    files = bundled_experiments()
    if name not in files:
        raise InputError(f'no bundled experiment "{name}". {suggest(name, files)}')
    return files[name].read_text(encoding="utf-8")


def show_list(records: list[dict[str, Any]]) -> None:
    keys: list[str] = [key for key in ("kind", "name", "summary", "fidelity") if key in records[0]]
    if any(record["provider"] != BUILT_IN.name for record in records):
        keys.append("provider")
    console().print(table([key.capitalize() for key in keys], ([record[key] for key in keys] for record in records)))


def as_markdown(records: list[dict[str, Any]]) -> str:
    """A sentence that counts the methods by their fidelity, and a table for each kind."""
    counts = Counter(record["fidelity"] for record in records)
    lines = [
        f"Of {len(records)} methods, {counts['verified']} are verified, {counts['specified']} specified and "
        f"{counts['approximate']} approximate."
    ]
    for kind, own in groupby(records, lambda record: record["kind"]):
        lines += [
            "",
            f"## {kind}",
            "",
            "| Name | Summary | Fidelity, and what is ours | Reference |",
            "|---|---|---|---|",
        ]
        for record in own:
            fidelity = record["fidelity"] + (f": {record['ours']}" if record["ours"] else "")
            cells = (f"`{record['name']}`", record["summary"], fidelity, record["reference"])
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)
