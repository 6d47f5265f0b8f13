"""`make lint` checks the built-in methods against their interfaces. This shows that the check can fail."""

import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / ".ci" / "check_interfaces.py"
METHODS = """
from merbench import Array, Clip, Flow

class Right:
    def spot(self, clip: Clip) -> int: return 0
class WrongResult:
    def spot(self, clip: Clip) -> float: return 0.5
class WrongArgument:
    def spot(self, flow: Flow) -> int: return 0
class Misspelt:
    def spots(self, clip: Clip) -> int: return 0
class UnknownArgument:
    def extract(self, flow: Flow, video: Clip) -> Array: return flow.p
"""


def test_each_wrong_class_is_named(tmp_path, monkeypatch):
    (tmp_path / "some_methods.py").write_text(METHODS)
    monkeypatch.setenv("MYPYPATH", str(tmp_path))
    wrong = ["spotter.WrongResult", "spotter.WrongArgument", "spotter.Misspelt", "spotter.Missing"]
    wrong += ["features.UnknownArgument", "flow.Right"]
    tables = [f'[{name}]\ntarget = "some_methods:{name.partition(".")[2]}"' for name in ("spotter.Right", *wrong)]
    (tmp_path / "registry.toml").write_text("\n".join(tables))
    result = subprocess.run([sys.executable, SCRIPT, tmp_path / "registry.toml"], capture_output=True, text=True)
    assert result.returncode == 1
    assert set(re.findall(r"(?m)^\[(.*)\]: error", result.stdout)) == set(wrong)
