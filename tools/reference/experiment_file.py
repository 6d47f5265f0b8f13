"""The page of the experiment file's keys."""

import json
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from merbench.core.experiment import grids, schema
from merbench.report import docstrings
from tools.reference import markdown

# Each section's heading, its introduction, and the model that has its keys.
SECTIONS: tuple[tuple[str, str, type[BaseModel]], ...] = (
    (
        "The top of the file",
        "Write these keys before the first table. There, `extends` can also name a bundled experiment, or a file in "
        "the same folder, whose content this file then changes.",
        schema.ExperimentFile,
    ),
    (
        "A dataset",
        "A table `[datasets.NAME]` names a [dataset](methods/dataset.md) with `use`, and gives its parameters. Every "
        "dataset takes these keys too.",
        schema.DatasetOptions,
    ),
    ("A pipeline", "These are the keys of a table `[pipelines.NAME]`, and of `[common]`.", schema.PipelineTable),
    (
        "An input",
        "These are the keys of a table `[pipelines.NAME.inputs.INPUT]`. What an input leaves out is its pipeline's.",
        schema.InputTable,
    ),
    (
        "A random search",
        "With these keys in a table `sweep` or `tune`, only some of its combinations are tried.",
        grids._Trials,
    ),
    (
        "A range",
        "In a random search, a range such as `{ low = 0.01, high = 100.0, log = true }` can replace a list of values.",
        grids.Range,
    ),
)


def page() -> str:
    """Give the text of experiment-file.md."""
    blocks = [
        "An experiment is a TOML file. This page lists its keys, and [Experiments](../experiments.md) has examples.",
        'A value of the type *method* is a name, such as `"tvl1"`, or a table with parameters, such as\n'
        '`{ use = "tvl1", warps = 3 }`. In a pipeline, `"none"` leaves that stage out.',
    ]
    for heading, introduction, model in SECTIONS:
        blocks += [f"## {heading}", introduction, markdown.table(("Key", "Type", "Default", "Meaning"), _lines(model))]
    return markdown.page("The experiment file", blocks)


def documented_keys(model: type[BaseModel]) -> dict[str, docstrings.Item]:
    """Give the Attributes in the docstrings of a `model` and of its bases.

    A field's own ``description`` can't serve, since it is what an error message tells the user to write.
    """
    bases = (base for base in reversed(model.__mro__) if base.__module__.startswith("merbench"))
    texts = map(docstrings.own_docstring, bases)
    return {name: item for text in texts for name, item in docstrings.items(text, ("Attributes",)).items()}


def _lines(model: type[BaseModel]) -> Iterator[tuple[str, str, str, str]]:
    documented = documented_keys(model)
    for name, field in model.model_fields.items():
        item = documented.get(name, docstrings.Item("", ""))
        yield f"`{name}`", markdown.prose(item.type), _default(field), markdown.prose(item.meaning)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    is_plain = isinstance(field.default, str | int | float | list) and field.default not in ("", [])
    return f"`{json.dumps(field.default)}`" if is_plain else "not set"
