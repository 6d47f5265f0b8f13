"""The bundled experiments, against figures that were obtained without merbench."""

import numpy as np
import pytest

import merbench
from benchmarks.published_adapters import cdmer_files
from merbench.action_units import CD6ME_UNITS
from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.progress import Progress
from merbench.core.experiment.checking import study_of
from merbench.core.experiment.reading import read_experiment
from merbench.core.experiment.resolver import Resolver
from merbench.core.methods.registry import Registry
from merbench.report import page, published
from merbench.report.comparisons import comparisons

import layouts
from helpers import QUICK_BASELINES, experiment


def test_the_baselines_on_the_real_composite(run, real_data):
    results = run(QUICK_BASELINES, data={"megc2019": real_data / "megc2019-flow"})
    uf1 = results.leaderboard.set_index("pipeline")["uf1"]
    assert (results.predictions["fold"].nunique(), set(results.leaderboard["clips"])) == (68, {442})
    assert uf1["majority"] == pytest.approx(0.2408, abs=5e-5)
    # From scikit-learn's SVC, which settles tied votes by another rule.
    assert uf1[["linear-svm", "bi-woof", "rbf-svm"]].tolist() == pytest.approx([0.6832, 0.7010, 0.7423], abs=0.015)


def test_the_best_baseline_chooses_its_settings_inside_each_fold():
    (rbf,) = (own for own in read_experiment("megc2019-baselines").variants if own.pipeline == "rbf-svm")
    assert (rbf.rule, len(rbf.table.tune.points())) == ("nested", 8)


@pytest.mark.parametrize(("protocol", "f1"), [("loso", 0.4664), ("leave-one-database-out", 0.2146)])
def test_action_units_on_the_real_flow_images(run, real_data, protocol, f1):
    data = {"megc2019": real_data / "megc2019-flow"}
    data["megc2019.action_units"] = real_data / "annotations" / "cd6me.DERIVED.csv"
    plan = {"extends": "megc2019-units", "protocol": protocol, "pipelines": {"sssnet": False}}
    board = run(plan, data=data).leaderboard
    assert board["clips"].tolist() == [278, 278]
    assert board["f1"].tolist() == pytest.approx([f1, 0.2054], abs=5e-5)


def test_the_whole_of_cd6me_stands_beside_the_published_rows_and_a_subset_apart(run, real_data, tmp_path):
    table = layouts.cd6me(real_data).replace({"dataset": {"fourd": "4dme", "casme3a": "casme3"}})
    readers = read_experiment("cd6me").datasets.values()
    assert set(table["dataset"]) == {Registry().find("dataset", own.use).load().participants for own in readers}
    columns = {"dataset": table["dataset"], "subject": table["subject"], "clip": table.index}
    columns["action_units"] = table[[f"AU{unit}" for unit in CD6ME_UNITS]].to_numpy(int)
    arrays = {name: np.asarray(own, None if name == "action_units" else str) for name, own in columns.items()}
    np.savez(tmp_path / "all.npz", X=np.random.default_rng(0).normal(size=(2031, 4)), **arrays)
    data = {"use": "feature-table", "path": str(tmp_path / "all.npz"), "labels": "action-units"}
    plans = (
        experiment(data | {"exclude": left_out}, "leave-one-database-out", always={"classifier": "always-present"})
        for left_out in ([], ["mmew"])
    )
    whole, part = comparisons([run(plan) for plan in plans])
    f1 = whole.board.set_index("name")["f1"]
    assert (f1["always"], f1["always present"], f1["SSSNet"]) == (pytest.approx(0.1777, abs=5e-5), 0.178, 0.405)
    assert whole.title.startswith("CD6ME")
    assert part.board["name"].tolist() == ["always"]
    assert "SSSNet, published" in page.html([whole, part])


def test_cd6me_runs_in_its_reduced_form(run):
    quick = {"sssnet": {"classifier": {"use": "sssnet", "epochs": 1}}, "mdmo": False, "lbp-top": False}
    results = run({"extends": "cd6me-synthetic", "pipelines": quick})
    f1 = results.leaderboard.set_index("pipeline")["f1"]
    assert set(results.predictions["fold"]) == {"fast", "soft", "infrared"}
    assert f1["flow-svm"] > 2 * f1["always-present"]


@pytest.mark.parametrize(("table", "rows"), [(3, 10), (4, 8), (5, 4), (6, 12)])
def test_liongs_tables_run_in_their_reduced_form(run, table, rows):
    assert len(run(f"liong-table{table}-synthetic").leaderboard) == rows


def test_zhangs_tasks_run_on_the_synthetic_cameras(cli):
    result = cli("run", "zhang-lbp-top-synthetic", "--jobs", 1)
    assert result.exit_code == 0, result.output
    results = merbench.load("merbench-runs/zhang-lbp-top-synthetic")
    board, wide = results.leaderboard, results.by_task().query("variant == 'adapter=sljda'").set_index("score")
    assert len(board) == 12 * 17
    assert board["shared_people"].tolist() == ["CASME2" not in task for task in board["task"]]
    own = board.query("variant == 'adapter=sljda'")
    assert wide.loc["uar", "mean type-2"] == pytest.approx(own.query("shared_people")["uar"].mean())
    assert wide.loc["accuracy", "mean"] == pytest.approx(own["accuracy"].mean())
    assert "→VIS P" in result.output


def test_zhangs_second_features_run_on_the_synthetic_cameras(run):
    one_task = {"use": "cross-database", "tasks": ["CASME2->HS"]}
    results = run({"extends": "zhang-higo-top-synthetic", "protocol": one_task})
    assert (len(results.leaderboard), results.failures) == (17, [])


def test_the_full_tables_fit_the_real_layouts(real_data, tmp_path):
    smic, flows = layouts.smic(real_data, tmp_path / "smic"), real_data / "megc2019-flow"
    composite = {
        "smic": smic,
        "casme2": layouts.casme2(real_data, tmp_path / "c"),
        "samm": layouts.samm(real_data, tmp_path / "s"),
    }
    flows_thrice = {"megc2019": flows} | {
        f"megc2019.{view}": real_data / "megc2019-second-flow" / folder
        for view, folder in (("second", "onset-apex"), ("release", "apex-offset"))
    }
    sizes = {
        "megc2019-best": (flows_thrice, 442, 3), "megc2019-newer-networks": ({"megc2019": flows}, 442, 6),
        "liong-table3": ({"smic": smic}, 164, 30), "liong-table4": ({"smic": smic}, 164, 80),
        "liong-table5": (composite, 442, 16), "liong-table6": (composite, 442, 48),
        "liong-table6-flow": ({"megc2019": flows}, 442, 48), "megc2019-networks": ({"megc2019": flows}, 442, 4),
        "cdmer-features": (cdmer_files(real_data), 272, 6 * 47),
    }  # fmt: skip
    for name, (data, clips, rows) in sizes.items():
        study = study_of(Resolver(read_experiment(name, data), Registry(), Fingerprinter(Cache(tmp_path))), Progress())
        assert (len(study.samples), len(study.rows)) == (clips, rows), name
    two = {name: composite[name] for name in ("casme2", "samm")}
    subset = read_experiment({"extends": "cd6me", "pipelines": {"resnet-18": False}}, two)
    study = study_of(Resolver(subset, Registry(), Fingerprinter(Cache(tmp_path))), Progress())
    assert (len(study.samples), len(study.rows), study.target.name) == (255 + 159, 7, "action-units")


@pytest.mark.parametrize(("table", "lengths", "videos"), [("cas", "ME2", 98), ("samm", "SAMM_MEGC", 147)])
def test_the_challenges_on_long_videos_fit_the_real_sheets(real_data, tmp_path, table, lengths, videos):
    sheets = {"cas": ["CASME_sq_code_final"], "samm": ["SAMM_LongVideos_V2_Release", "SAMM_Micro_FACS_Codes_v2"]}
    for name in sheets[table]:
        layouts.sheet(real_data, f"{name}.xlsx", tmp_path / table)
    for video, last in map(str.split, (real_data / f"spotting/mdmd/{lengths}.txt").read_text().splitlines()):
        folder = f"{video[:3]}/{video[1:]}" if table == "cas" else video
        layouts.draw(tmp_path / table / folder, "{}.jpg", (1, int(last)))
    for name, rival in (("megc-spotting", "He 2021"), ("megc-strs", "MEAN")):
        plan = read_experiment(name, {table: tmp_path / table})
        study = study_of(Resolver(plan, Registry(), Fingerprinter(Cache(tmp_path / "cache"))), Progress())
        known = published.matching(study.protocol.name, "", "", study.target, {study.samples[0].source: videos})
        assert len(study.samples) == videos
        assert rival in [row["name"] for row in known.rows]


def test_a_learnt_spotter_beats_feature_difference_despite_blinks_and_head_motion(run):
    softnet = {"use": "softnet", "size": 64, "optimiser": "adam", "epochs": 3, "batch_size": 32, "floor": 0.5}
    tune = {"spotter.tau": [0.01, 0.03, 0.1, 0.3, 0.5], "spotter.window": [0.32, 0.43]}
    data = {"use": "synthetic-videos", "subjects": 4, "height": 102, "width": 84}
    pipelines = {"learnt": {"spotter": softnet}, "plain": {"spotter": "feature-difference", "tune": tune}}
    f1 = run(experiment(data, "interval-spotting", **pipelines)).leaderboard.set_index("pipeline")["f1"]
    assert f1["learnt"] >= f1["plain"] + 0.1


def test_a_dry_run_estimates_the_time_from_the_longest_checkpoint(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        merbench.NetworkClassifier, "estimate_seconds", lambda self, X, y, context: self.epochs * len(y) / 1000
    )
    plan = merbench.dry_run("liong-table5-flow", tmp_path, data={"megc2019": real_data / "megc2019-flow"}, device="cpu")
    assert plan.seconds == pytest.approx(2 * 5000 * 67 * 442 / 1000, rel=0.001)
    assert list(tmp_path.iterdir()) == []


def test_the_survey_has_every_extractor_and_every_classifier(tmp_path):
    study = study_of(Resolver(read_experiment("survey"), Registry(), Fingerprinter(Cache(tmp_path))), Progress())
    for kind in ("features", "classifier"):
        # The landmarks of one frame say nothing of the class, and serve only beside other inputs.
        # The survey downloads nothing, so it can't have the extractor that needs a pretrained model.
        offered = {entry.method.name for entry in Registry().of_kind(kind)} - {"points", "pretrained"}
        assert {stage.name for stage in study.stages if stage.kind == kind} == offered
    assert not any(stage.models for stage in study.stages)
