"""The page of each kind of method."""

from collections.abc import Iterable, Iterator

from merbench.core.methods.registry import BUILT_IN, Entry, Registry
from merbench.report import docstrings
from merbench.report.method_details import ParameterLine, parameter_lines
from tools.reference import markdown

# For each kind: the title of its page, and what its methods do.
_KINDS = {
    "dataset": (
        "Datasets",
        "A dataset lists the clips and their labels. Name it with `use` in a table `[datasets.NAME]`. That table can "
        "also have the [options of every dataset](../experiment-file.md#a-dataset).",
    ),
    "protocol": ("Protocols", "A protocol splits the clips into folds. Name it with the key `protocol`."),
    "preprocess": (
        "Preprocessors",
        "A preprocessor changes each clip, or each flow. List those for clips under a pipeline's `preprocess`, and "
        "those for flow under its `postflow`.",
    ),
    "spotter": (
        "Spotters",
        "A spotter finds the apex of a clip, or the expressions in a long video. Name it with a pipeline's `spotter`.",
    ),
    "flow": (
        "Flow estimators",
        "A flow estimator measures how each pixel moves between two frames. Name it with a pipeline's `flow`.",
    ),
    "features": (
        "Feature extractors",
        "A feature extractor turns a clip or its flow into an array of numbers. Name it with a pipeline's `features`.",
    ),
    "augmenter": (
        "Augmenters",
        "An augmenter adds flow fields to the training side of each fold. List it under a pipeline's `augmenter`.",
    ),
    "adapter": (
        "Domain adapters",
        "A domain adapter makes the training side (the source) and the test side (the target) of a fold more alike, or "
        "rescales them. List it under a pipeline's `adapter`.",
    ),
    "classifier": (
        "Classifiers",
        "A classifier learns the labels from the features. Name it with a pipeline's `classifier`.",
    ),
}
# The parameters that these base classes explain are printed once, under this heading, and not with each method.
_SHARED = {
    "Database": "Options of the named databases",
    "NetworkClassifier": "Training recipe of the networks",
    "TVL1Settings": "Parameters of TV-L1",
}


def pages() -> dict[str, str]:
    """Give the text of each kind's page, by its path under docs/reference."""
    built_in = [entry for entry in Registry().entries if entry.provider == BUILT_IN]
    return {f"methods/{kind}.md": _page(kind, [own for own in built_in if own.kind == kind]) for kind in _KINDS}


def _page(kind: str, entries: list[Entry]) -> str:
    title, introduction = _KINDS[kind]
    overview = (
        (markdown.link(f"`{own.method.name}`", own.method.name), markdown.prose(own.method.summary)) for own in entries
    )
    blocks = [
        introduction,
        'To set a parameter, write a table in place of the name: `{ use = "NAME", PARAMETER = VALUE }`.\n'
        f"`merbench show {kind} NAME` prints the same explanations. [Methods](../../methods.md) has each method's "
        "paper, and says how closely it is followed.",
        markdown.table(("Name", "Summary"), overview),
    ]
    for entry in entries:
        blocks += _method(entry)
    for base in dict.fromkeys(base for entry in entries if (base := _shared_base(entry.load()))):
        blocks += [f"## {_SHARED[base.__name__]}", _table(parameter_lines(base))]
    return markdown.page(title, blocks)


def _method(entry: Entry) -> Iterator[str]:
    target = entry.load()
    yield f"## {entry.method.name}"
    yield markdown.paragraphs(docstrings.sections(docstrings.own_docstring(target))[0][1])
    lines, base = parameter_lines(target), _shared_base(target)
    if base is None:
        yield _table(lines) or "It has no parameters."
        return
    # A shared parameter is repeated only if this method gives it another type, default or meaning.
    shared = parameter_lines(base)
    own = [line for line in lines if line not in shared]
    heading = _SHARED[base.__name__]
    link = markdown.link(heading[0].lower() + heading[1:], heading)
    yield f"It takes the {link}." + (" These parameters are its own, or differ from those:" if own else "")
    yield _table(own)


def _shared_base(target: type) -> type | None:
    return next((base for base in target.__mro__ if base.__name__ in _SHARED), None)


def _table(lines: Iterable[ParameterLine]) -> str:
    cells = (
        (
            f"`{line.name}`",
            markdown.prose(_in_words(line.type)),
            {"required": "required", "null": "not set"}.get(line.default, f"`{line.default}`"),
            markdown.prose(line.meaning),
        )
        for line in lines
    )
    return markdown.table(("Parameter", "Type", "Default", "Meaning"), cells)


def _in_words(type_name: str) -> str:
    *others, last = type_name.split(" | ")
    return f"{', '.join(others)} or {last}" if others else last
