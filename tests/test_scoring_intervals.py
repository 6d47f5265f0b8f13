"""``merbench score`` on intervals. The published figures are those of MEGC 2020's baseline, MEAN and SL-Swin."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import merbench
from merbench import InputError, Interval

from helpers import experiment

ENDS = ["video", "onset", "offset"]
LOG = "spotting/mdmd/MEGC2020_MDMD_log_file.txt"


def counts(scores):
    return scores["tp"], scores["fp"], scores["fn"]


@pytest.fixture
def score(tmp_path):
    def score(predictions, truth=None, **options):
        for name, text in (("pred.csv", predictions), ("true.csv", truth or "")):
            (tmp_path / name).write_text(text)
        return merbench.score(tmp_path / "pred.csv", truth=truth and tmp_path / "true.csv", **options)

    return score


def test_mdmds_log_has_the_published_counts(real_data):
    casme, samm = (real_data / "spotting" / "mdmd" / f"{name}_all_Info.txt" for name in ("ME2", "SAMM_MEGC"))
    both = merbench.score(real_data / LOG, truth=samm)
    assert {kind: counts(own) for kind, own in both["by_kind"].items()} == {
        "micro": (29, 1407, 130),
        "macro": (22, 334, 321),
    }
    assert [round(both[name], 4) for name in ("f1", "micro_f1", "macro_f1")] == [0.0445, 0.0364, 0.0629]
    assert (both["subjects"], both["f1_low"] < both["f1"] < both["f1_high"]) == (30, True)
    micro, macro = (merbench.score(real_data / LOG, truth=casme, kind=kind) for kind in ("micro", "macro"))
    assert (counts(micro), counts(macro)) == ((21, 5014, 36), (104, 1419, 196))
    assert (macro["many_to_one_tp"], round(macro["many_to_one_f1"], 4)) == (109, 0.1196)
    for words in ("part samm-long", "19_0502", "up to 16 frames"):
        assert any(words in note for note in micro["notes"])


def test_mean_has_its_published_strs(real_data, cli):
    predictions, truth = (real_data / "spotting" / "strs" / name for name in ("pred.csv", "gt.csv"))
    found = json.loads(cli("score", predictions, "--truth", truth, "--json").stdout)
    names = ("f1", "analysis_precision", "analysis_recall", "strs")
    assert (counts(found), [round(found[n], 4) for n in names]) == ((159, 85, 85), [0.6516, 0.5983, 0.5872, 0.3862])
    assert merbench.score(pd.read_csv(predictions), truth=pd.read_csv(truth)) == found | {"pipeline": "predictions"}


def test_sl_swins_macro_scores_have_the_published_counts(real_data, run, tmp_path):
    names = ["subject", "video", "type", "onset", "apex", "offset"]
    table = pd.read_csv(real_data / "spotting" / "mdmd" / "ME2_all_Info.txt", sep=" ", names=names, dtype=str)
    table[table["type"] == "macro-expression"].to_csv(tmp_path / "events.csv", index=False)
    data = {"use": "frame-scores", "path": str(real_data / "spotting" / "slswin" / "casme_sq_macro.npz")}
    data |= {"table": str(tmp_path / "events.csv"), "count_from": 1, "k": 18, "exclude": ["s23/0502"]}
    results = run(experiment(data, "interval-spotting", peaks={"spotter": {"use": "peaks", "k": 18, "p": 0.6}}))
    assert counts(merbench.score(results.folder / "predictions.csv")) == (71, 256, 227)
    assert round(results.leaderboard["f1"].item(), 4) == 0.2272


@pytest.mark.parametrize(("name", "lines"), [("megc2022_cas_pred.csv", 36), ("megc2024_str_samm_pred.csv", 83)])
def test_the_submission_files_are_read(real_data, name, lines):
    path = real_data / "spotting" / "submissions" / name
    truth = pd.read_csv(path).rename(columns=lambda heading: heading.removeprefix("pred_"))
    found = merbench.score(path, truth=truth)
    assert (counts(found), found["strs" if "emotion" in truth else "micro_f1"]) == ((lines, 0, 0), 1)


def iou(a, b):
    first, second = set(range(a[0], a[1] + 1)), set(range(b[0], b[1] + 1))
    return len(first & second) / len(first | second)


def most_hits(true, spotted, fits):
    slots = [*spotted, *[None] * len(true)]
    return max(
        sum(own is not None and fits(iou(event, own)) for event, own in zip(true, order, strict=True))
        for order in itertools.permutations(slots, len(true))
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_scores_and_the_mistakes_agree_with_a_slow_count(seed):
    rng = np.random.default_rng(seed)

    def drawn():
        return sorted({(a, a + b) for a, b in rng.integers(1, 7, (rng.integers(4), 2)).tolist()})

    videos = [(f"s{i // 2}", f"v{i}", drawn(), drawn() if i > 1 else []) for i in range(20)]
    truth = [(s, v, *ends) for s, v, true, _ in videos for ends in true or [(None, None)]]
    spotted = [(v, *ends) for _, v, _, own in videos for ends in own]
    found = merbench.score(pd.DataFrame(spotted, columns=ENDS), truth=pd.DataFrame(truth, columns=["subject", *ENDS]))

    def f1(videos, fits=lambda overlap: overlap >= 0.5, least=0):
        hits = sum(most_hits(true, own, fits) for *_, true, own in videos)
        return 2 * hits / sum(len(true) + max(len(own), least) for *_, true, own in videos)

    active = {subject for subject, *_, own in videos if own}
    expected = {
        "f1": f1(videos),
        "strict_overlap_f1": f1(videos, lambda overlap: overlap > 0.5),
        "event_videos_f1": f1([video for video in videos if video[2]]),
        "predicted_subjects_f1": f1([video for video in videos if video[0] in active]),
        "dummy_prediction_f1": f1(videos, least=1),
        "many_to_one_tp": sum(any(iou(a, b) >= 0.5 for b in own) for *_, true, own in videos for a in true),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_analysis_takes_the_hits_of_the_named_classes(score):
    def table(*emotions):
        return "video,onset,offset,emotion\n" + "\n".join(
            f"v,{10 * i},{10 * i + 5},{e}" for i, e in enumerate(emotions)
        )

    truth = table("joy", "joy", "fear", "fear", "other", "other")
    found = score(table("joy", "Joy", "JOY", "fear", "joy"), truth, classes=["joy", "fear"])
    precision, recall, f1 = (2 / 3 + 1) / 2, (1 + 1 / 2) / 2, 10 / 11
    assert found["strs"] == pytest.approx(f1 * 2 * precision * recall / (precision + recall))
    assert found["uf1_strs"] == pytest.approx(f1 * (4 / 5 + 2 / 3) / 2)
    with pytest.raises(InputError, match="--classes"):
        score(table("joy", "others"), table("joy", "other"))


def test_a_log_holds_its_own_truth_and_its_verdicts_are_not_trusted(score):
    log = "Our log\n1\n006_1 10 19 10 20 FN\n006_1 11 20 10 20 TP\n006_1 50 60 90 99 TP\n2\n15_0101 - - -1 9 TP\n"
    found = score(log)
    assert (counts(found), counts(found["by_dataset"]["casme-sq"]), found["subjects"]) == ((1, 2, 2), (0, 1, 0), 2)
    assert counts(score("vid,onset,offset\n006_1,50,60", log)) == (1, 0, 2)


def test_names_are_joined_and_an_unlisted_video_counts(score):
    truth = "subject,video,onset,offset\n006,1,10,19\n007,1,10,19\n007,EP01_01,10,19"
    found = score("vid,onset,offset\n6_1,10,19\n007_1.mp4,10,19\nep01_01,10,19\nEP01_1,10,19\n007_9,10,19", truth)
    assert (counts(found), found["notes"][0].endswith("false positives: EP01_1, 007_9")) == ((3, 2, 0), True)
    assert "NO video" in score("vid,onset,offset\nx,10,19", truth)["notes"][0]
    with pytest.raises(InputError, match="line 2: the video 1 could be 006/1 or 007/1"):
        score("vid,onset,offset\n1,10,19", truth)


def test_a_prediction_without_a_type_gets_that_of_its_length(score):
    truth = "video,onset,apex,offset,type\nv,100,105,115,me\nv,200,216,0,mae"
    predictions = "video,onset,offset\nv,100,115\nv,200,216"
    assert [Interval(100, 115).kind_by_length(30), Interval(200, 216).kind_by_length(30)] == ["micro", "macro"]
    found = score(predictions, truth, fps=30)
    assert (found["micro_f1"], found["macro_f1"], "ends at its apex" in found["notes"][0]) == (1, 1, True)
    assert counts(score(predictions, truth, micro_frames=15)) == (1, 1, 1)
    assert counts(score(predictions, truth, fps=30, kind="macro")) == (1, 0, 0)
    untold = score(predictions, truth)
    assert (counts(untold), "micro_f1" in untold, "--fps" in untold["notes"][-1]) == ((2, 0, 0), False, True)


@pytest.mark.parametrize(
    ("predictions", "truth", "options", "message"),
    [
        ("v,1,9,me", None, {}, "--truth FILE"),
        ("v,1,9,me\nv,9,1,me", "v,1,9,me", {}, "pred.csv, line 3: the interval 9 to 1 ends before it starts"),
        ("v,1,9,me", "v,5,0,me", {}, "true.csv, line 2: the interval 5 to 0 ends before"),
        ("v,1,,me", "v,1,9,me", {}, "line 2: it has no offset"),
        ("v,1.000,1.009,me", "v,1,9,me", {}, "may mean thousands"),
        ("v,1,inf,me", "v,1,9,me", {}, "is no frame"),
        ("v,1,9,tiny", "v,1,9,me", {}, 'its type is "tiny"'),
        ("v,1,9,me", "v,1,9,me\nv,1,9,me", {}, "line 3: the event from 1 to 9 is listed twice"),
        ("v,1,9,me", "v,,,", {}, "no event in any video"),
        ("v,1,9,me", "v,1,9,me", {"kind": "macro"}, "calls no event macro"),
        ("v,1,9,me", "v,1,9,me", {"overlap": 50}, "at most 1"),
        ("v,1,9,me", "v,1,9,me", {"classes": ["a", "b"]}, "emotions on both sides"),
    ],
)
def test_bad_input_is_named(score, predictions, truth, options, message):
    header = "video,onset,offset,type\n"
    with pytest.raises(InputError, match=message):
        score(header + predictions, truth and header + truth, **options)


def test_predicted_columns_come_before_true_ones_beside_them(score):
    table = "video,onset,offset,pred_onset,pred_offset\nv,1,9,50,60"
    assert counts(score(table, table)) == (0, 1, 1)


def test_a_runs_predictions_score_as_the_run_did_and_can_be_reported(run, cli, tmp_path):
    rng = np.random.default_rng(0)
    arrays = {f"s{i}_a": rng.random(200) + (abs(np.arange(200) - 50) < 6) * rng.random() for i in range(7)}
    np.savez(tmp_path / "scores.npz", **arrays)
    rows = [f"s{i},a,44,56,micro\ns{i},a,100,150,macro" for i in range(7)]
    (tmp_path / "events.csv").write_text("\n".join(["subject,video,onset,offset,type", *rows]))
    data = {"use": "frame-scores", "path": str(tmp_path / "scores.npz"), "table": str(tmp_path / "events.csv")}
    pipelines = {f"p{p}": {"spotter": {"use": "peaks", "p": p / 10}} for p in (3, 8)}
    results = run(experiment(data | {"fps": 30}, "interval-spotting", **pipelines) | {"seeds": [0, 1]})
    file, names = results.folder / "predictions.csv", ["f1", "micro_f1", "precision", "f1_low", "f1_high", "seeds"]
    expected = results.leaderboard.set_index("pipeline").loc[list(pipelines), names].to_numpy()
    for truth in (None, tmp_path / "events.csv"):
        assert pd.DataFrame(merbench.score(file, truth=truth))[names].to_numpy() == pytest.approx(expected)
    (tmp_path / "theirs.csv").write_text("vid,onset,offset,type\ns1_a,44,56,me")
    output = cli("score", "theirs.csv", "--truth", "events.csv", "--out", "scored").output
    assert "TP 1, FP 0, FN 13" in output
    assert cli("report", "scored", results.folder).exit_code == 0
    report = (tmp_path / "scored" / "report.md").read_text()
    assert (report.count("7 videos"), "theirs" in report, "p3" in report) == (1, True, True)


def test_a_submission_without_any_interval_scores_nothing_against_a_manifest(tmp_path):
    (tmp_path / "pred.csv").write_text("vid,onset,offset,type\n")
    (tmp_path / "manifest.csv").write_text("subject,path,onset,offset\ns1,a.mp4,10,20\ns2,b.mp4,,\n")
    scores = merbench.score(tmp_path / "pred.csv", truth=tmp_path / "manifest.csv")
    assert [scores[name] for name in ("f1", "tp", "fp", "fn")] == [0, 0, 0, 1]
