"""Checks with mypy that each method in a registry file has the interface of its kind.

python .ci/check_interfaces.py [REGISTRY]
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from merbench.core.methods.hookspecs import KINDS

ROOT = Path(__file__).parents[1]
# Without the first line, a class that mypy can't see into would pass whatever it is. The two classes are the other
# documented forms of a method: the runner passes `clip` and `nearby` to one that asks for them by name.
START = """\
# mypy: disallow-any-unimported
import typing
import numpy
import merbench
from merbench import Array
class WithClip(typing.Protocol):
    def extract(self, x: typing.Any, /, *, clip: merbench.Clip) -> Array: ...
class WithNearby(typing.Protocol):
    def augment(self, X: Array, y: Array, rng: numpy.random.Generator, /, *, nearby: Array) -> tuple[Array, Array]: ...
"""
OTHER_FORMS = {"spotter": " | merbench.IntervalSpotter", "features": " | WithClip", "augmenter": " | WithNearby"}


def program_for(registry: Path) -> tuple[list[str], dict[int, str]]:
    """Return the lines of a program that uses each class as its interface, and the method that each line is about."""
    table = tomllib.loads(registry.read_text(encoding="utf-8"))
    lines, methods = START.splitlines(), {}
    for kind, spec in KINDS.items():
        for name, fields in table.get(kind, {}).items():
            module, _, target = fields["target"].partition(":")
            interface = f"merbench.{spec.interface.__name__}" + OTHER_FORMS.get(kind, "")
            lines += [f"import {module}", f"def _{len(lines)}(method: {module}.{target}) -> {interface}: return method"]
            methods[len(lines) - 1] = methods[len(lines)] = f"[{kind}.{name}]"
    return lines, methods


def main(registry: Path) -> int:
    lines, methods = program_for(registry)
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "uses_of_methods.py")).write_text("\n".join(lines), encoding="utf-8")
        command = [sys.executable, "-m", "mypy", str(program)]
        result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    said = re.sub(rf"(?m)^.*{program.name}:(\d+)", lambda line: methods.get(int(line[1]), ""), result.stdout)
    print(said if result.returncode else f"All {len(set(methods.values()))} methods have the interface of their kind.")
    return result.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "registry.toml"))
