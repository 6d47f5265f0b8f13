"""Packages are really installed, into a folder of their own, and found through their entry points."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import merbench
import merbench.testing
from merbench.core.methods.hookspecs import KINDS
from merbench.scaffold import write_package

from helpers import merbench_process

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for kind in KINDS:
        write_package(f"my-{kind}", kind, folder)
    shutil.copytree(ROOT / "examples" / "merbench-ilk", folder / "merbench-ilk")
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *folder.glob("m*")], check=True)
    return folder


@pytest.fixture
def installed(packages, monkeypatch):
    monkeypatch.syspath_prepend(packages / "site")
    return packages


@pytest.mark.parametrize("kind", KINDS)
def test_a_scaffold_passes_its_checks_and_gets_a_row(installed, cli, kind):
    assert "1 passed, 0 failed" in cli("check", kind, f"my-{kind}").output
    assert cli("run", installed / f"my-{kind}" / "experiment.toml", "--jobs", 1).exit_code == 0
    results = merbench.load(f"merbench-runs/my-{kind}")
    assert results.run["methods"][f"{kind}/my-{kind}"]["provider"] == f"my-{kind}"
    assert results.leaderboard["accuracy"].min() > 0.4


def test_the_packages_own_tests_pass(packages, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(packages / "site"))
    command = [sys.executable, "-m", "pytest", "-q", "my-flow", "merbench-ilk"]
    assert "2 passed" in subprocess.run(command, cwd=packages, capture_output=True, text=True, check=False).stdout


@pytest.mark.parametrize("name", ["numpy", "json", "tvl1", "3d", "../up", "class", "taken"])
def test_a_name_that_would_do_harm_is_refused(cli, tmp_path, name):
    (tmp_path / "taken").mkdir()
    assert cli("new-plugin", name, "--kind", "flow").exit_code == 2
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]


def test_the_example_package_runs_in_workers(packages, out):
    experiment = packages / "merbench-ilk" / "experiment.toml"
    process = merbench_process("run", experiment, "--jobs", 2, "--out", out, PYTHONPATH=packages / "site")
    assert process.returncode == 0, process.stderr
    assert merbench.load(out / "ilk").leaderboard.set_index("variant").loc["flow=ilk", "endpoint_error"] < 0.3


def test_the_one_file_example_conforms_and_runs_in_workers(run, cli):
    plugin = ROOT / "examples" / "shrunk_lda.py"
    assert cli("check", "classifier", "shrunk-lda", "--plugin", plugin).exit_code == 0
    results = run(plugin.with_suffix(".toml"), plugins=[plugin], jobs=2)
    assert results.leaderboard.set_index("pipeline").loc["shrunk-lda", "uf1"] > 0.6


def test_the_code_in_the_plugin_guide_conforms_and_runs(run, cli, tmp_path):
    blocks = re.findall(r"```(\w+)\n# (\S+)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)
    assert len(blocks) == (ROOT / "docs" / "plugins.md").read_text().count("```python") + 1
    for _, name, text in blocks:
        (tmp_path / name).write_text(text)
    plugins = [tmp_path / name for language, name, _ in blocks if language == "python" and "test" not in name]
    for plugin in plugins:
        ((kind, name),) = merbench.testing.methods(plugin.name, plugins=[plugin])
        assert "1 passed" in cli("check", kind, name, "--plugin", plugin).output
    assert len(run(tmp_path / "mine.toml", plugins=plugins).leaderboard) == 2
    tests = {}
    exec((tmp_path / "test_my_dis.py").read_text(), tests)
    tests["test_it_conforms"]()
