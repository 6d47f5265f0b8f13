import json
import shutil
import subprocess
import sys
import typing

import pytest

import merbench
from merbench.core.methods.parameters import parameters_of
from merbench.core.methods.registry import Registry

from helpers import BI_WOOF, TINY, constant_plugin, experiment, write_plugin

STILL = "class Still:\n    def estimate(self, a, b): return np.zeros((*a.shape, 2), np.float32)\n"


def test_help_list_and_show_import_nothing_heavy():
    code = """
import sys
from merbench.cli import main
from merbench.core.methods.registry import Registry
commands = [["--help"], ["run", "--help"], ["list"], ["list", "--json"], ["list", "experiments"]]
commands += [["show", entry.kind, entry.method.name] for entry in Registry().entries]
for command in commands:
    main(command, standalone_mode=False)
print({"torch", "cv2", "mlflow", "sklearn", "numba"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "global" in output
    assert output.splitlines()[-1] == "set()"


def test_every_public_name_can_be_imported():
    assert all(getattr(merbench, name) is not None for name in merbench.__all__)


def test_the_public_names_import_nothing_heavy():
    code = "import sys\nfrom merbench import *\nprint({'torch', 'pandas', 'mlflow', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("import no_such_module", "does not load: ModuleNotFoundError"),
        ("def (", "does not load: SyntaxError"),
        ("raise SystemExit", "does not load: SystemExit"),
        ("@hookimpl\ndef merbench_flow_estimator(): return []", 'Did you mean "merbench_flow_estimators"?'),
        ("def merbench_spotters(): return []", "merbench_spotters lacks its @hookimpl"),
        ("@hookimpl\ndef merbench_spotters(): return 1 / 0", "merbench_spotters() failed: ZeroDivisionError"),
        ("@hookimpl\ndef merbench_spotters(): return Method('x', int)", "must return a list of Method"),
        ("@hookimpl\ndef merbench_spotters(): return [Method('x', 5)]", 'must be a class or "module:Class"'),
        ("@hookimpl\ndef merbench_spotters(): return [Method('x', 'nowhere:X')]", "there is no module nowhere"),
    ],
)
def test_a_broken_plugin_is_listed_with_its_error_and_the_rest_work(cli, tmp_path, body, problem):
    broken = write_plugin(tmp_path / "faulty.py", body)
    sound = write_plugin(tmp_path / "random.py", STILL, flow_estimators={"still": "Still"})
    result = cli("list", "--json", "--plugin", broken, "--plugin", sound)
    assert "faulty.py" in result.stderr
    assert problem in result.stderr
    listed = {(method["name"], method["provider"]) for method in json.loads(result.stdout)}
    assert {("still", "random.py"), ("tvl1", "merbench")} <= listed


def test_a_name_with_two_providers_must_be_qualified(run, tmp_path):
    plugin = write_plugin(tmp_path / "mine.py", STILL, flow_estimators={"farneback": "Still"})
    with pytest.raises(merbench.InputError, match=r"offered by merbench \S+ and by mine.py"):
        run(experiment(TINY, p=BI_WOOF | {"flow": "farneback"}), plugins=[plugin])
    sweep = {"flow": ["merbench/farneback", "mine.py/farneback", "lucas-kanade"]}
    board = run(experiment(TINY, p=BI_WOOF | {"sweep": sweep}), plugins=[plugin]).leaderboard
    assert board["variant"].iloc[-1] == "flow=mine.py/farneback"


def test_a_target_that_does_not_import_fails_only_its_rows(run, tmp_path):
    plugin = write_plugin(tmp_path / "p.py", "", flow_estimators={"gone": "'nowhere:Flow'"})
    results = run(experiment(TINY, p=BI_WOOF, q=BI_WOOF | {"flow": "gone"}), plugins=[plugin], failing=True)
    assert results.leaderboard["pipeline"].tolist() == ["p"]
    assert '"gone" (from p.py): its target nowhere:Flow does not import' in results.failures[0]["error"]


def test_every_built_in_parameter_has_its_type_even_if_it_is_inherited():
    untyped = [
        (entry.method.name, name)
        for entry in Registry().entries
        for name, parameter in parameters_of(entry.load()).items()
        if parameter.annotation is typing.Any
    ]
    assert untyped == []


def test_a_running_python_sees_a_plugin_installed_changed_and_removed(tmp_path, monkeypatch):
    def offered():
        return [entry.method.name for entry in Registry().entries if entry.provider.name == "lab"]

    for name in ("lab_first", "lab_second"):
        constant_plugin(tmp_path / f"{name}.py", 0, name=name)
    monkeypatch.syspath_prepend(tmp_path)
    assert offered() == []
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1")
    for name in ("lab_first", "lab_second"):
        (info / "entry_points.txt").write_text(f"[merbench]\nlab = {name}")
        assert offered() == [name]
    shutil.rmtree(info)
    assert offered() == []
