"""Writes a new plugin package. Each module beside this one is the working method that one kind starts from."""

import keyword
import re
from importlib import metadata, resources
from importlib.util import find_spec
from pathlib import Path

from merbench.core.data.errors import InputError
from merbench.core.methods.hookspecs import KINDS
from merbench.core.methods.registry import Registry

_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "0.1.0"
description = "A {noun} for merbench"
requires-python = ">=3.11"
dependencies = ["merbench"]

[project.entry-points.merbench]
{name} = "{module}"

[tool.hatch.build.targets.wheel]
packages = ["src/{module}"]
"""
_HOOK = '''\
"""Every merbench command imports this module, so the method itself is named as text and imported only when used."""

from merbench import Method, hookimpl


@hookimpl
def {hook}() -> list[Method]:
    return [Method("{name}", "{module}.method:{cls}", "{summary}")]
'''
_TEST = """\
from merbench.testing import assert_conforms


def test_it_conforms():
    assert_conforms("{kind}", "{name}")
"""
_EXPERIMENT = """\
name = "{name}"
protocol = "{protocol}"

[datasets.data]
use = "{dataset}"
{size}
[pipelines.baseline]
flow = "farneback"
features = "bi-woof"
classifier = "svm"
"""
_RIVAL = """
[pipelines.{rival}]
{stages}
"""


def write_package(name: str, kind: str, parent: Path) -> Path:
    """Returns the file that holds the method."""
    module = name.replace("-", "_").lower()
    _check_name(name, module, kind, parent)
    cls = "".join(word.capitalize() for word in module.split("_"))
    source = resources.files(__name__).joinpath(f"{kind}.py").read_text(encoding="utf-8")
    # A class called Flow or Clip would hide the one that the method imports.
    cls += "Plugin" * bool(keyword.iskeyword(cls) or re.search(rf"\b{cls}\b", source))
    values = {"name": name, "module": module, "cls": cls, "kind": kind, "noun": KINDS[kind].noun}
    files = {
        "pyproject.toml": _PYPROJECT.format(**values),
        "README.md": f"# {name}\n\n```\n" + "\n".join(next_steps(name, kind, ".")) + "\n```\n",
        "experiment.toml": _experiment(name, kind),
        f"src/{module}/__init__.py": _HOOK.format(**values, hook=KINDS[kind].hook, summary=source.split('"""')[1][:-1]),
        f"src/{module}/method.py": source.replace("NewMethod", cls),
        f"tests/test_{module}.py": _TEST.format(**values),
    }
    try:
        for path, text in files.items():
            (parent / name / path).parent.mkdir(parents=True, exist_ok=True)
            (parent / name / path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {error.filename}: {error.strerror}") from None
    return parent / name / "src" / module / "method.py"


def next_steps(name: str, kind: str, folder: str) -> list[str]:
    return [f"pip install -e {folder}", f"merbench check {kind} {name}", f"merbench run {folder}/experiment.toml"]


def _check_name(name: str, module: str, kind: str, parent: Path) -> None:
    if (
        not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name)
        or keyword.iskeyword(module)
        or name == "none"
    ):
        raise InputError(f'"{name}" can\'t name a package. Start with a letter, and use letters, digits and dashes.')
    if (parent / name).exists():
        raise InputError(f"{parent / name} is there already. Choose another name, or move it away.")
    if any(entry.method.name == name for entry in Registry().of_kind(kind)):
        raise InputError(f'there is a {KINDS[kind].noun} "{name}" already. Choose another name.')
    if find_spec(module) or any(metadata.distributions(name=name)):
        raise InputError(f'installing "{name}" would replace or hide a Python package of that name. Choose another.')


def _experiment(name: str, kind: str) -> str:
    text = _EXPERIMENT.format(
        name=name if name.lower() != "cache" else "cache-plugin",
        protocol=name if kind == "protocol" else "loso",
        dataset=name if kind == "dataset" else "synthetic",
        size="" if kind == "dataset" else "subjects = 6\nclips = 8\nframes = 10\nheight = 85\nwidth = 70\n",
    )
    if kind in ("dataset", "protocol"):
        return text
    stages = {"flow": "farneback", "features": "bi-woof", "classifier": "svm", kind: name}
    lines = "\n".join(f'{slot} = "{method}"' for slot, method in stages.items())
    return text + _RIVAL.format(rival=name if name != "baseline" else "new", stages=lines)
