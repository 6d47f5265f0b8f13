import re
import tomllib
from pathlib import Path

import pytest

from merbench.core.experiment.reading import read_experiment
from merbench.core.methods.registry import Registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_table_of_methods_is_that_of_the_registry(cli):
    assert (ROOT / "docs" / "methods.md").read_text().endswith(cli("list", "--markdown").output), "run: make methods"


def test_each_approximate_method_says_what_is_ours():
    assert [
        e.method.name for e in Registry().entries if (e.method.fidelity == "approximate") != bool(e.method.ours)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_toml_parses(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in [h.lower().replace(" ", "-") for h in re.findall(r"(?m)^#+ (.*)", target.read_text())]
    for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        if {"datasets", "pipelines"} <= (content := tomllib.loads(block)).keys():
            assert read_experiment(content).pipelines
