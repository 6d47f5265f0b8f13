"""Spotters that learn, their shared steps, and the recognition of what they find."""

import numpy as np
import pandas as pd
import pytest

import merbench
from merbench import InputError, Interval
from merbench.core.data.intervals import from_json, from_text
from merbench.core.targets.intervals import NamedIntervals

from helpers import experiment, write_plugin

# Each video is a strip whose brightness is the signal. An event is a plateau of 10 frames, and its class is the half
# of the frame that lights up. Lower plateaus are distractions. The top row makes every frame unlike any other.
VIDEOS = """
def film(events, decoys, stretches):
    frames = np.zeros((100, 4, 4), np.uint8)
    frames[:, 0, :2], frames[:, 0, 2:] = np.transpose(divmod(np.arange(100), 20)), divmod(decoys[0][1], 20)
    for first, side in events:
        frames[first : first + 10, 1:, 2 * side : 2 * side + 2] = 200
    for first, height in decoys:
        frames[first : first + 10, 1:, :2] = height
    return Clip(frames, fps=30, times=np.arange(100) + 1000, stretches=stretches)

class Strips:
    def __init__(self, moved: str = "", stretches: bool = False, subjects: int = 6):
        self.moved, self.stretches, self.subjects = moved, stretches, subjects
    def samples(self): return []
    def videos(self):
        stretches = ((1000, 1030), (1050, 1099)) if self.stretches else None
        for s in range(self.subjects):
            for v, events in enumerate([[(10 + s, 0), (60, 1)], []]):
                said = [(35, 1)] if self.moved == f"s{s}" else events
                yield Sample(
                    f"s{s}", f"v{v}", "video",
                    Lazy("clip", film, events, [(35, 60 + 2 * s + v)], stretches),
                    intervals=[Interval(1000 + t, 1009 + t, label=["left", "right"][side]) for t, side in said],
                )

def runs(above):
    edges = np.flatnonzero(np.diff(np.r_[0, above, 0])).reshape(-1, 2)
    return [(first, stop - 1) for first, stop in edges]

class Fixed:
    def __init__(self, level: float = 30): self.level = level
    def intervals(self, clip): return runs(np.asarray(clip.frames).max(axis=(1, 2)) > self.level)

class Learns:
    '''Its level is the mean brightness of the training events, times `share`.'''
    def __init__(self, share: float = 0.9): self.share = share
    def fit(self, videos, intervals):
        self.level = np.mean([video.frames[a].max() for video, own in zip(videos, intervals) for a, b in own])
    def intervals(self, clip): return runs(np.asarray(clip.frames).max(axis=(1, 2)) > self.share * self.level)
    def state(self): return {"level": self.level}
    def load_state(self, state): self.level = state["level"]

class Steps:
    preparation_parameters, decision_parameters, uses = ("gain",), ("share",), ()
    def __init__(self, gain: float = 1, power: float = 1, share: float = 0.9):
        self.gain, self.power, self.share = gain, power, share
    def prepare_video(self, clip):
        return {"light": self.gain * np.asarray(clip.frames).max(axis=(1, 2))}
    def fit(self, videos, intervals, context):
        assert len(context.subjects) == len(videos) == len(intervals)
        self.level = np.mean([video["light"][a] for video, own in zip(videos, intervals) for a, b in own])
    def score_video(self, video): return (video["light"] / self.level) ** self.power
    def intervals(self, scores): return runs(scores > self.share)

class PeeksInFit(Steps):
    def fit(self, videos, intervals, context): self.level = 200 * self.share

class PeeksInPreparation(Steps):
    def prepare_video(self, clip): return {"light": np.ones(len(clip)) * self.power}

class Derives(Steps):
    def __init__(self, gain: float = 1, share: float = 0.9):
        self.gain, self.power, self.share, self.limit = gain, 1, share, share
    def intervals(self, scores): return runs(scores > self.limit)

class Draws(Steps):
    uses = ("seed",)
    def fit(self, videos, intervals, context): self.level, self.rng, self.calls = 200, context.rng, 0
    def intervals(self, scores, context):
        self.calls += 1
        first = self.rng.integers(20) + context.rng.integers(20) + np.random.randint(20) + self.calls
        return [(first, first + int(10 * self.share))]

class Names(Learns):
    recognises = True
    def intervals(self, clip, context):
        side = lambda t: int(clip.frames[t][1, 2] > 0)
        return [Interval(a, b, label=context.classes[side(a)]) for a, b in Learns.intervals(self, clip)]

class Halves:
    consumes, needs_apex = "clip", False
    def extract(self, clip): return np.asarray(clip.frames)[:, 1, ::2].mean(axis=0)

class OwnRule:
    evaluates, columns = "intervals", {"frames": "high"}
    def folds(self, samples): yield Fold("all", [], range(len(samples)))
    def measure(self, sample, spotted): return {"prediction": "", "frames": (spotted[:, 1] - spotted[:, 0] + 1).sum()}
    def score(self, predictions): return {"frames": predictions["frames"].sum()}
"""
CHAIN = {"features": "halves", "classifier": "svm"}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    spotters = ("Fixed", "Learns", "Steps", "PeeksInFit", "PeeksInPreparation", "Derives", "Draws", "Names")
    return write_plugin(
        tmp_path_factory.mktemp("strips") / "strips.py",
        VIDEOS,
        datasets={"strips": "Strips"},
        spotters={name.lower(): name for name in spotters},
        feature_extractors={"halves": "Halves"},
        protocols={"own-rule": "OwnRule"},
    )


@pytest.fixture
def spot(run, plugin):
    def spot(protocol="interval-spotting", data=(), options=(), **pipelines):
        return run(
            experiment({"use": "strips", **dict(data)}, protocol, **pipelines), plugins=[plugin], **dict(options)
        )

    return spot


def counts(results):
    return {row.pipeline: (row.tp, row.fp, row.fn) for row in results.leaderboard.itertuples()}


def entries(results, stage):
    return len(list((results.folder.parent / "cache" / stage).glob("*/*.entry")))


def test_a_spotter_learns_from_the_other_subjects_and_answers_on_the_scale_of_times(spot):
    results = spot(learns={"spotter": "learns"}, steps={"spotter": "steps"}, fixed={"spotter": "fixed"})
    assert counts(results) == {"learns": (12, 0, 0), "steps": (12, 0, 0), "fixed": (12, 12, 0)}
    first = results.predictions.iloc[0]
    assert (first["fold"], first["prediction"]) == ("data/s0", "[1010, 1019] [1060, 1069]")
    board = results.leaderboard.set_index("pipeline")
    # It loses on all six subjects, which two of the 2⁶ ways of reversing them do.
    assert board.loc["fixed", "f1"] == pytest.approx(2 / 3)
    assert not board.loc["fixed", "tied"]
    assert board.loc["steps", "tied"]


@pytest.mark.parametrize("protocol", ["interval-spotting", "spot-then-recognise"])
def test_changing_a_subjects_intervals_moves_none_of_their_predictions(spot, protocol):
    chain = CHAIN if protocol == "spot-then-recognise" else {}
    pipelines = {
        "learns": {"spotter": {"use": "learns", "share": 0.34}, **chain},
        "tuned": {"spotter": "fixed", "tune": {"spotter.level": [30, 100]}, **chain},
    }
    before, after = (spot(protocol, {"moved": moved}, **pipelines).predictions for moved in ("", "s2"))
    theirs = before["subject"] == "s2"
    assert (before["label"] != after["label"]).tolist() == theirs.tolist()
    assert before[theirs][["prediction", "chosen"]].equals(after[theirs][["prediction", "chosen"]])
    assert (before["prediction"] != after["prediction"])[~theirs].any()


def test_a_threshold_is_tuned_on_the_training_side_and_the_oracle_ranks_apart(spot):
    tuned = {"spotter": "fixed", "tune": {"spotter.level": [30, 69.5, 250]}}
    results = spot(nested=tuned, oracle=tuned | {"select": "oracle"})
    assert set(results.predictions["chosen"]) == {"spotter.level=69.5"}
    assert counts(results) == {"nested": (12, 2, 0), "oracle": (12, 2, 0)}
    oracle = results.leaderboard.iloc[1]
    assert (oracle["selection"], oracle["rank"], oracle["f1_median"]) == ("oracle", 1, pytest.approx(2 / 3))


def test_a_video_is_prepared_once_and_one_fit_serves_every_threshold(spot, monkeypatch):
    from merbench.core.engine.nodes.spotting import LearnIntervals

    fits, fit = [], LearnIntervals.fit
    monkeypatch.setattr(LearnIntervals, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    sweep = {"spotter.share": [0.1, 0.9, 1.5], "spotter.power": [1, 3]}
    results = spot(p={"spotter": "steps", "sweep": sweep})
    assert (entries(results, "prepared"), len(fits)) == (12, 2 * 6)
    found = results.leaderboard.set_index("variant")[["tp", "fp"]].T.to_dict("list")
    assert [found[f"spotter.share={share}, spotter.power=1"] for share in (0.1, 0.9, 1.5)] == [
        [12, 12],
        [12, 0],
        [0, 0],
    ]
    assert found["spotter.share=0.1, spotter.power=3"] == [12, 0]
    spot(options={"out": results.folder.parent}, p={"spotter": {"use": "steps", "gain": 2}})
    assert entries(results, "prepared") == 24


@pytest.mark.parametrize(
    ("name", "message"),
    [("peeksinfit", "fit() reads `share`"), ("peeksinpreparation", "prepare_video() reads `power`")],
)
def test_a_step_cannot_read_a_parameter_that_is_not_in_its_key(spot, name, message):
    assert message in spot(options={"failing": True}, p={"spotter": name}).failures[0]["error"]


@pytest.mark.parametrize("name", ["derives", "draws"])
def test_a_point_of_a_grid_answers_as_it_would_alone(spot, name):
    together = spot(p={"spotter": name, "sweep": {"spotter.share": [0.1, 0.5, 1.5]}}).predictions
    alone = spot(p={"spotter": {"use": name, "share": 0.5}}).predictions["prediction"].tolist()
    assert together.query("variant == 'spotter.share=0.5'")["prediction"].tolist() == alone
    assert together.query("variant == 'spotter.share=1.5'")["prediction"].tolist() != alone


def test_what_is_learnt_and_answered_does_not_follow_the_kinds_and_classes_that_are_scored():
    events = [Interval(0, 9, kind="micro", label="a"), Interval(20, 29, kind="micro", label="b")]
    trained = merbench.Sample("s", "v", "video", np.zeros(1), intervals=(*events, Interval(40, 49, label="c")))
    for tested in (events, [*events, Interval(40, 49, label="c")]):
        target = NamedIntervals().for_events(tested)
        y, classes = target.encode_samples([trained])
        assert (repr(from_json(y[0])), classes) == (repr(list(trained.intervals)), ("a", "b", "c"))
        assert target.told_apart([Interval(0, 99)], 30)[0].kind == ""
    assert NamedIntervals(classes=("a", "b")).for_events(events).encode_samples([trained])[1] == ("a", "b")


def test_a_step_that_leaves_an_event_no_frame_fails_only_its_row(spot):
    rows = {"whole": {"preprocess": {"use": "tim", "frames": 3}, "spotter": "fixed", **CHAIN}}
    rows["each"] = {"spotter": "fixed", "inputs": {"a": {"preprocess": "tim"}}, **CHAIN}
    results = spot("spot-then-recognise", options={"failing": True}, **rows)
    assert counts(results) == {"each": (12, 12, 0)}
    assert "under inputs.NAME.preprocess" in results.failures[0]["error"]


def test_each_stretch_is_a_video_of_its_own_and_the_rest_is_skipped(spot):
    results = spot(data={"stretches": True}, fixed={"spotter": "fixed"}, steps={"spotter": "steps"})
    assert counts(results) == {"fixed": (12, 0, 0), "steps": (12, 0, 0)}


def test_the_chain_or_the_spotter_names_each_interval(spot):
    results = spot(
        "spot-then-recognise",
        chain={"spotter": "fixed", "keep": ["submission"], **CHAIN},
        itself={"spotter": "names"},
        nothing={"spotter": {"use": "fixed", "level": 255}, **CHAIN},
    )
    board = results.leaderboard.set_index("pipeline")[["strs", "f1", "analysis_f1"]]
    assert board.T.to_dict("list") == {
        "itself": [1, 1, 1],
        "chain": [pytest.approx(2 / 3)] * 2 + [1],
        "nothing": [0] * 3,
    }
    events = pd.read_csv(results.folder / "events.csv").groupby("pipeline")
    assert events.get_group("nothing")["outcome"].tolist() == ["FN"] * 12
    chain = events.get_group("chain")
    assert chain["outcome"].value_counts().to_dict() == {"TP": 12, "FP": 12}
    assert (chain[["score_left", "score_right"]].idxmax(axis=1) == "score_" + chain["prediction"]).all()
    folder = results.folder / "submissions/chain/seed0"
    assert (folder / "megc2023/data_pred.csv").read_text().splitlines()[:2] == [
        "vid,onset,offset,type",
        "v0,1010,1019,me",
    ]
    assert pd.read_csv(folder / "megc2024/data_pred.csv").iloc[0].tolist() == ["s0", "v0", 1010, 1019, "left"]
    loaded = merbench.load(results.folder)
    assert loaded.target == results.target
    assert from_text(loaded.predictions["prediction"][0])[0].label == "left"


def test_workers_give_the_same_intervals(run, plugin, tmp_path):
    plan = experiment(
        {"use": "strips"}, "spot-then-recognise", a={"spotter": "learns", **CHAIN}, b={"spotter": "steps", **CHAIN}
    )
    apart = merbench.run(plan, tmp_path / "other", plugins=[plugin], jobs=2, progress=False)
    assert not apart.failures
    assert apart.predictions.equals(run(plan, plugins=[plugin]).predictions)


def test_a_protocol_may_still_measure_intervals_itself(spot):
    assert spot("own-rule", p={"spotter": "fixed"}).leaderboard["frames"].tolist() == [240]
    with pytest.raises(InputError, match="own measure"):
        spot("own-rule", p={"spotter": "learns"})


def test_rows_with_other_true_events_rank_apart(spot):
    from merbench.report.comparisons import comparisons

    runs = [spot(data={"moved": moved}, p={"spotter": "fixed"}) for moved in ("", "s1")]
    assert len(comparisons(runs)) == 2


def test_a_saved_spotter_answers_as_it_did_in_its_fold(spot, plugin):
    results = spot("spot-then-recognise", p={"spotter": "learns", "keep": ["models"], **CHAIN})
    model = merbench.load_model(next(results.folder.glob("models/p/*s0*")), plugins=[plugin])
    assert model.header["longest"] == {"frames": 10, "seconds": pytest.approx(1 / 3)}
    assert float(model._saved.states["spotter"]["level"]) == 200
    frames = np.zeros((10, 4, 4), np.uint8)
    frames[:, 1:, 2:] = 200
    assert model.predict(merbench.Clip(frames), cropped=True).label == "right"


@pytest.mark.parametrize(
    ("protocol", "data", "pipeline", "message"),
    [
        ("interval-spotting", {}, {}, "spotter: this protocol needs intervals"),
        ("interval-spotting", {}, {"spotter": "middle"}, "finds an apex"),
        ("interval-spotting", {}, {"spotter": "peaks"}, "needs a score for each frame, and the data holds frames"),
        ("interval-spotting", {}, {"spotter": "fixed", **CHAIN}, "features: .* use the protocol"),
        ("interval-spotting", {"subjects": 1}, {"spotter": "learns"}, "has none to train on"),
        ("interval-spotting", {}, {"spotter": "fixed", "keep": "embeddings"}, "for a protocol on clips"),
        ("interval-spotting", {}, {"ensemble": "p"}, "intervals have no mean"),
        ("spot-then-recognise", {}, {"spotter": "fixed"}, 'classifier: "fixed" names no class'),
        ({"use": "spot-then-recognise", "classes": ["left", "rihgt"]}, {}, {"spotter": "names"}, 'mean "right"'),
    ],
)
def test_what_cannot_run_is_refused(spot, protocol, data, pipeline, message):
    with pytest.raises(InputError, match=message):
        spot(protocol, data, p=pipeline)


def test_a_spotter_of_videos_is_refused_for_clips(run, plugin):
    plan = experiment({"use": "synthetic", "subjects": 2}, "apex-error", p={"spotter": "fixed"})
    with pytest.raises(InputError, match="finds intervals in long videos, and an apex is needed"):
        run(plan, plugins=[plugin])


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ("(5, 2)", "from frame 5 to 2 ends before it starts"),
        ("(5, 9)", "from frame 5 to 9 ends past the video, which has the frames 0 to 8"),
        ("(2, 4), (2, 4)", "is listed twice"),
    ],
)
def test_an_impossible_event_is_named(run, tmp_path, events, message):
    body = f"""
    class Odd:
        def samples(self): return []
        def videos(self): return [Sample("s", "v", "a", Clip(np.zeros((9, 4, 4), np.uint8)), intervals=[{events}])]
    """
    plan = experiment({"use": "odd"}, "interval-spotting", p={"spotter": "feature-difference"})
    with pytest.raises(InputError, match=f"data/s/v: .*{message}"):
        run(plan, plugins=[write_plugin(tmp_path / "odd.py", body, datasets={"odd": "Odd"})])


def test_the_classes_of_events_have_one_spelling_and_a_typo_is_named(tmp_path):
    np.savez(tmp_path / "s.npz", **{f"v{i}": np.arange(50.0) + i for i in range(6)})
    rows = [f"s{i},v{i},5,15,{label}" for i, label in enumerate(["negative"] * 4 + ["Negative", "surprise"])]

    def videos(rows):
        (tmp_path / "t.csv").write_text("\n".join(["subject,video,onset,offset,emotion", *rows]))
        return merbench.create("dataset", "frame-scores", path=tmp_path / "s.npz", table=tmp_path / "t.csv").videos()

    assert {event.label for video in videos(rows) for event in video.intervals} == {"negative", "surprise"}
    assert ["negatvie" in video.problem for video in videos([*rows, "s0,v0,20,30,negatvie"])] == [True] + [False] * 5


def test_sl_swins_micro_scores_give_the_published_counts_and_what_peeking_adds(run, real_data, tmp_path):
    from benchmarks.real_scores import experiment_on_micro_scores

    results = run(experiment_on_micro_scores(real_data, tmp_path))
    board = results.leaderboard.set_index("pipeline")
    assert board.loc["published", ["tp", "fp", "fn"]].tolist() == [13, 203, 44]
    # The paper's own figure, for which a hit needs an overlap above one half.
    scored = {own["pipeline"]: own for own in merbench.score(results.folder / "predictions.csv")}
    assert round(scored["published"]["strict_overlap_f1"], 4) == 0.0879
    # From a prototype that shares no code with this.
    assert board.loc[["nested", "oracle"], "f1"].tolist() == pytest.approx([0.109, 0.129], abs=1e-3)
