import re
import tomllib
from pathlib import Path

import pytest

from merbench import __version__, create, load
from merbench.core.experiment.reading import read_experiment
from merbench.core.methods.registry import Registry
from merbench.core.methods.traits import traits_of

from helpers import feature_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_table_of_methods_is_that_of_the_registry(cli):
    assert (ROOT / "docs" / "methods.md").read_text().endswith(cli("list", "--markdown").output), "run: make methods"


def test_the_readme_counts_the_methods_of_the_registry():
    text = (ROOT / "registry.toml").read_text()
    counts = [text.count(f'\nfidelity = "{word}"') for word in ("verified", "specified", "approximate")]
    sentence = "Of {} methods, {} are verified, {} specified and {} approximate.".format(sum(counts), *counts)
    assert sentence in (ROOT / "README.md").read_text(), "run: make methods"


def test_each_approximate_method_says_what_is_ours():
    wrong = {("approximate", False), ("specified", True)}
    assert [e.method.name for e in Registry().entries if (e.method.fidelity, bool(e.method.ours)) in wrong] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere_and_toml_parses(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    for block in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL):
        if {"datasets", "pipelines"} <= (content := tomllib.loads(block)).keys():
            assert read_experiment(content).pipelines


def test_the_manuals_first_page_lists_every_page():
    listed = {ROOT / "docs" / path for path in re.findall(r"\]\((.*?)\)", (ROOT / "docs" / "README.md").read_text())}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {ROOT / "docs" / "README.md"}


def test_the_citation_has_the_packages_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_the_example_of_several_inputs_runs(run):
    board = run(tomllib.loads(block("inputs.md", "toml"))).leaderboard
    assert (len(board), board.set_index("pipeline").loc["both", "uf1"] > 0.6) == (5, True)


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_examples_of_a_recipe_and_of_a_hook_run(run, tmp_path):
    (tmp_path / "adversarial.py").write_text(block("training.md", "python"))
    plan = tomllib.loads(block("training.md", "toml"))
    plan["pipelines"]["recipe"]["sweep"] = {"classifier": [plan["pipelines"]["recipe"]["classifier"], "adversarial"]}
    results = run(plan, plugins=[tmp_path / "adversarial.py"])
    assert (results.leaderboard["uf1"] > 0.6).all()
    assert {"ststnet.validation_loss", "adversarial.subject_loss"} <= set(results.curves["name"])


def test_the_list_of_stages_for_action_units_is_true():
    lines = (ROOT / "docs" / "action-units.md").read_text().splitlines()
    for kind in ("adapter", "augmenter"):
        listed = re.findall("`(.*?)`", next(line for line in lines if line.startswith(f"| {kind}")))
        names = (entry.method.name for entry in Registry().of_kind(kind))
        assert set(listed) == {name for name in names if traits_of(kind, create(kind, name)).multilabel}


def test_the_example_of_a_search_runs(run, tmp_path):
    text = (ROOT / "docs" / "experiments.md").read_text()
    block = re.search(r"```toml\n(\[pipelines.kernels\].*?)```", text, re.DOTALL)[1]
    datasets = {"data": feature_table(tmp_path / "f.npz", subjects=3)}
    assert run(tomllib.loads(block) | {"datasets": datasets}).leaderboard["selection"].tolist() == ["nested"] * 3


def test_the_example_of_a_spotter_passes_the_checks_and_finds_events(cli):
    plugin = ROOT / "examples" / "change_spotter.py"
    assert cli("check", "spotter", "change", "--plugin", plugin).exit_code == 0
    assert cli("run", plugin.with_suffix(".toml"), "--plugin", plugin, "--jobs", 1).exit_code == 0
    assert load("merbench-runs/change_spotter").leaderboard["f1"][0] > 0.3
