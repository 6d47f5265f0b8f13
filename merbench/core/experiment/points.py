"""Applies one point of a ``sweep`` or a ``tune`` to a pipeline's table."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from merbench.core.data.errors import InputError, suggest
from merbench.core.experiment.choices import SLOTS, Choice
from merbench.core.experiment.grids import Point
from merbench.core.experiment.schema import InputTable, PipelineTable

T = TypeVar("T", InputTable, PipelineTable)
# The names of a chosen method's parameters, which settle the step that ``adapter.k`` means.
ParameterNames = Callable[[str, Choice], Collection[str]]

_NOT_SWEPT = ("keep", "sweep", "tune", "select")


def applied(table: PipelineTable, point: Point, parameters: ParameterNames) -> PipelineTable:
    """Give the table with the point's values in it."""
    # The pipeline's keys go before its inputs', and a whole stage before its parameters. So "flow.levels" reaches
    # whichever method "flow" chose.
    for key in sorted(point, key=lambda key: (key.startswith("inputs."), key.count("."))):
        first, *path = key.split(".")
        if first == "inputs" and path[1:] and point.get(f"inputs.{path[0]}") == "none":
            continue
        try:
            if first == "inputs" and path:
                table = _with_input(table, path[0], path[1:], point[key], parameters)
            else:
                table = _with_value(table, table, first, path, point[key], parameters)
        except InputError as error:
            raise InputError(f'"{key}": {error}') from None
    if not table.inputs and any(key.startswith("inputs.") for key in point):
        raise InputError('one point sets every input to "none". List the points that you mean, as [{ ... }, { ... }].')
    return table


def _with_input(
    table: PipelineTable, name: str, path: list[str], value: Any, parameters: ParameterNames
) -> PipelineTable:
    inputs = dict(table.inputs)
    if name not in inputs and (path or value in ("keep", "none")):
        raise InputError(f'no input "{name}". {suggest(name, inputs)}')
    if path:
        # An input that has no stage of its own there starts from the pipeline's.
        stages = inputs[name] if path[0] in inputs[name].model_fields_set else table
        inputs[name] = _with_value(inputs[name], stages, path[0], path[1:], value, parameters)
    elif value == "none":
        del inputs[name]
    elif isinstance(value, str) and value != "keep":
        raise InputError(f'write "keep", "none" or a table of the input\'s stages, not "{value}"')
    elif value != "keep":
        inputs[name] = InputTable.parse(value)
    return table.model_copy(update={"inputs": inputs})


def _with_value(
    table: T, stages: InputTable | PipelineTable, key: str, path: list[str], value: Any, parameters: ParameterNames
) -> T:
    known = [name for name in type(table).model_fields if name not in _NOT_SWEPT]
    if key not in known:
        raise InputError(f'no stage "{key}". {suggest(key, known)}')
    if not path:
        return table.model_copy(update={key: dict(type(table).parse({key: value}))[key]})
    steps = list(getattr(stages, key)) if key in SLOTS else []
    if not steps or len(path) > 2:
        raise InputError("write STAGE.PARAMETER or STAGE.METHOD.PARAMETER, for a stage that is there")
    # One key of a parameter that is a table, as in "classifier.validation.patience".
    if len(path) == 2 and len(steps) == 1 and path[0] != steps[0].use and path[0] in parameters(key, steps[0]):
        given = steps[0].options.get(path[0])
        path, value = path[:1], (given if isinstance(given, dict) else {}) | {path[1]: value}
    if len(path) == 2:
        meant = [i for i, step in enumerate(steps) if path[0] in (step.use, str(i))]
    else:
        meant = [i for i, step in enumerate(steps) if len(steps) == 1 or path[0] in parameters(key, step)]
    if len(meant) != 1:
        example = f"{key}.{steps[-1].use}.{path[-1]}"
        raise InputError(f'it fits {len(meant)} of the steps. Name one, as in "{example}", or give its index.')
    steps[meant[0]] = Choice(steps[meant[0]].use, steps[meant[0]].options | {path[-1]: value})
    return table.model_copy(update={key: tuple(steps)})
