"""The code of the README, the tutorial, the notebook and the guides runs as it stands, and prints what they show."""

import ast
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from skimage.data import astronaut

import merbench
from merbench.core.targets.class_scores import confusion, pooled_scores

import layouts
from batch_system import StandInSlurm
from helpers import constant_plugin, experiment, feature_table, texture, write_image, write_video
from pages import ROOT, assert_shown, follow

GUIDES = {page.stem for page in ROOT.glob("docs/guides/*.md")}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The working folder is the home folder too. Runs use one core, since they are shorter than a worker's start."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def guide(request, cli):
    """Follows the guide that the test is named after."""
    name = request.node.name.removeprefix("test_guide_").replace("_", "-")
    return lambda instead=None: follow(f"docs/guides/{name}.md", cli, instead)


def board(name):
    return merbench.load(Path("merbench-runs", name)).leaderboard.set_index("pipeline")


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *arguments, "--quiet", "--no-build-isolation", "--no-index"], check=True
    )


def text_of(html):
    return "\n".join(line.get_text(" ").replace("\n", " ") for line in BeautifulSoup(html, "html.parser").select("tr"))


def test_the_tutorial_and_then_the_notebook(cli, monkeypatch):
    """They share one folder, so the demo's flows are computed once."""
    # These install something, or serve until Ctrl-C. test_mlflow_server.py starts merbench ui.
    not_run = ["make install", ". .venv/bin/activate", "mkdir my-tutorial", "cd my-tutorial", "merbench ui"]
    not_run += ["pip install notebook ipywidgets", "cp ../examples/tutorial.ipynb .", "jupyter notebook tutorial.ipynb"]
    printed = follow("docs/tutorial.md", cli, dict.fromkeys(not_run))
    assert "Flows: 120 needed, 120 cached" in printed["merbench run mine.toml --dry-run"]
    assert board("mine")["uf1"].idxmax() == "my-method"
    assert re.search(r"(?s)\\toprule.*tuned.*my-method", Path("table.tex").read_text(encoding="utf-8"))
    assert_each_row_beats_chance_and_none_is_perfect(merbench.load("merbench-runs/demo"))

    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(Markdown=str))
    tables = 0
    for cell, value in run_notebook(ROOT / "examples" / "tutorial.ipynb"):
        for stored in (output.get("data", {}) for output in cell["outputs"]):
            if "text/markdown" in stored:
                assert_shown("".join(stored["text/markdown"]), value)
            if isinstance(value, merbench.Results):
                assert_shown(text_of("".join(stored["text/html"])), text_of(value._repr_html_()))
                tables += 1
    assert tables == 3
    assert board("notebook")["uf1"].equals(board("mine")["uf1"])


def assert_each_row_beats_chance_and_none_is_perfect(results):
    rng = np.random.default_rng(0)
    for row in results.leaderboard.itertuples():
        own = results.predictions.query("variant == @row.variant")
        shuffled = [
            pooled_scores(confusion(own["label"], rng.permutation(own["prediction"]))[1])["uf1"] for _ in range(1000)
        ]
        assert np.percentile(shuffled, 99) < row.uf1 < 1


def run_notebook(path):
    """Yields each cell of code with the value of its last line. Jupyter itself is too large to install for this."""
    names = {}
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        first, *rest = cell["source"]
        if first.startswith("%%writefile"):
            Path(first.split()[1]).write_text("".join(rest), encoding="utf-8")
        elif cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(ast.unparse(statements), names)
            yield cell, eval(ast.unparse(last), names)


def test_a_notebook_shows_marks_and_failures_and_escapes_names(run, tmp_path):
    plugin = constant_plugin(tmp_path / "p.py", "1 / 0")
    pipelines = {"<b>": {"adapter": "zscore", "classifier": "majority"}, "broken": {"classifier": "constant"}}
    html = run(experiment(feature_table(tmp_path / "f.npz"), **pipelines), failing=True, plugins=[plugin])._repr_html_()
    shown = dict(zip(*(line.split() for line in text_of(html).splitlines()), strict=True))
    assert (shown["pipeline"], shown["uar"], shown["transductive"]) == ("<b>", "0.3333", "True")
    assert "shared_people" not in shown
    assert "Failed rows: 1" in html


def test_the_readme(cli, tmp_path):
    for seed, (subject, emotion) in enumerate(np.ndindex(3, 3)):
        label, code = [("negative", "ne"), ("positive", "po"), ("surprise", "sur")][emotion]
        clip = tmp_path / f"data/SMIC_all_cropped/HS/s{subject + 1}/micro/{label}/s{subject + 1}_{code}_01"
        for number, step in enumerate([0, 0.5, 1, 0.5]):
            shift = [(step, 0), (0, step), (-step, 0)][emotion]
            write_image(clip / f"reg_image{number}.bmp", texture(60, 50, shift, seed))
    printed = follow("README.md", cli, dict.fromkeys(["make demo", ".venv/bin/merbench ui", ". .venv/bin/activate"]))
    assert "1 passed" in printed["merbench check flow my-flow --plugin my_flow.py"]
    assert "flow=farneback" in printed["merbench table merbench-runs/smic --layout megc"]
    assert board("smic")[["selection", "uf1"]].to_numpy().tolist() == [["nested", 1]] * 2


def test_every_guide_has_a_test():
    assert {f"test_guide_{name.replace('-', '_')}" for name in GUIDES} == {n for n in globals() if "test_guide_" in n}


def test_guide_licensed_database(guide, real_data, tmp_path):
    layouts.casme2(real_data, tmp_path / "data" / "CASME2")
    layouts.samm(real_data, tmp_path / "data" / "SAMM")
    layouts.smic(real_data, tmp_path / "data")
    alone, _, composite = guide().values()
    assert re.search(r"clips +145 +145\s+subjects +24 +24", alone)
    assert [sum(map(int, re.findall(rf"(?m)^{what} +(\d+)", composite))) for what in ("clips", "subjects")] == [442, 68]
    assert board("casme2")["clips"].tolist() == [145]
    assert Path("merbench-runs/casme2/preview.png").exists()


def test_guide_own_videos(guide):
    """The brows rise in frames 10 to 21, and the mouth in frames 40 to 51."""
    portrait = cv2.resize(astronaut()[20:220, 125:325], (128, 128), interpolation=cv2.INTER_AREA)
    Path("videos").mkdir()
    for number, name in enumerate(["s01", "s02", "s03", "new"]):
        frames = np.array([portrait] * 52)
        for onset, rows in ((10, slice(42, 54)), (40, slice(74, 88))):
            for step, shift in enumerate([0, 0, 1, 1, 2, 2, 2, 2, 1, 1, 0, 0]):
                frames[onset + step, rows, 44:84] = np.roll(portrait, -shift, axis=0)[rows, 44:84]
        write_video(Path("videos", f"{name}.mp4"), np.roll(frames, 3 * number, axis=1))
    *_, answer = guide().values()
    assert re.search(r"new.mp4 +\d+ +surprise", answer)
    assert board("recordings").loc["bi-woof", ["clips", "uf1"]].tolist() == [6, 1]
    assert Path("merbench-runs/recordings/preview.png").exists()


def test_guide_own_network(guide):
    checked, _, planned = guide().values()
    assert "1 passed" in checked
    assert board("network").loc["my-net", "uf1"] > 0.6
    assert set(board("network")["seeds"]) == {3}
    assert re.search(r"my-net .* nested", planned)


def test_guide_own_loop(guide):
    guide()
    assert board("my-loop")["uf1"].item() > 0.6
    (ranking,) = Path("report.md").read_text(encoding="utf-8").split("## ")[1:]
    assert all(word in ranking for word in ("my-loop", "external", "mine", "fixed"))


def test_guide_across_databases(guide):
    guide()
    assert board("across").groupby("pipeline")["transductive"].all().to_dict() == {
        "plain": False,
        "zscore": True,
        "coral": True,
    }
    assert "coral" in Path("tasks.tex").read_text(encoding="utf-8")


def test_guide_action_units(guide):
    guide()
    f1 = board("units")["f1"]
    assert f1["svm"] > f1["always"] + 0.1
    assert "AU12" in Path("units.tex").read_text(encoding="utf-8")


def test_guide_long_videos(guide):
    guide()
    spotted, named = (board(name).loc["region-flow"] for name in ("spot", "recognise"))
    assert (pd.read_csv("merbench-runs/spot/events.csv")["outcome"] == "TP").sum() == spotted["tp"] > 0
    assert named["strs"] == pytest.approx(named["f1"] * named["analysis_f1"])
    assert "STRS" in Path("spotting.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins are shell scripts")
def test_guide_cluster(guide, cli, tmp_path, monkeypatch):
    """Slurm refuses the job, whose 16 workers would be too many here. test_batch_jobs.py has jobs that run."""
    slurm = StandInSlurm(tmp_path / "slurm")
    monkeypatch.setenv("PATH", f"{slurm.folder}:{os.defpath}")
    (slurm.folder / "refusal").write_text("sbatch: error: not today")

    def submit():
        with Path("big.toml").open("a") as file:
            file.write('scheduler_options = { host = "127.0.0.1" }\n')
        return cli("run", "big.toml").output

    _, planned, submitted = guide({"pip install .[cluster]": None, "merbench run big.toml": submit}).values()
    assert "1 row, 72 clips, 6 folds" in planned
    assert "not today" in submitted
    script = next(Path("merbench-runs/cluster-logs").rglob("job1.sh")).read_text()
    assert all(part in script for part in ("-p normal", "--cpus-per-task=16", "-t 04:00:00", "--nworkers 16"))


def test_guide_rescoring(guide, real_data):
    Path("STSTNet_logfile.txt").write_bytes((real_data / "megc2019-flow" / "STSTNet_logfile.txt").read_bytes())
    *_, table = guide().values()
    assert re.search(r"STSTNet.*0\.7353.*0\.7186", table)
    assert board("STSTNet")["selection"].item() == "unknown"


def test_guide_publishing(guide, tmp_path, monkeypatch):
    def install():
        """Into a folder of its own, so that the environment stays as it is."""
        pip("install", "--no-deps", "--target", "site", "./my-flow")
        monkeypatch.syspath_prepend(tmp_path / "site")

    # A reader's commands each have a new process. This one may still find the README's my_flow.py.
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if not Path(folder, "my_flow.py").exists()])
    sys.modules.pop("my_flow", None)
    build = "pip wheel --no-deps --wheel-dir dist ./my-flow"
    try:
        printed = guide({"pip install -e ./my-flow": install, build: lambda: pip(*build.split()[1:])})
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "my_flow"]:
            del sys.modules[name]
    assert "1 passed" in printed["merbench check flow my-flow"]
    assert board("my-flow").loc["my-flow", "uf1"] > 0.5
    listed = re.findall(r"(?m)^\| `(.*?)`", (ROOT / "docs/guides/publishing.md").read_text(encoding="utf-8"))
    assert [Path("my-flow", name).exists() for name in listed] == [True] * 5
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        assert "[merbench]" in wheel.read("my_flow-0.1.0.dist-info/entry_points.txt").decode()
