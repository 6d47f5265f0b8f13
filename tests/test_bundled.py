"""The bundled experiments, against figures that were obtained without merbench."""

import numpy as np
import pytest

from merbench.core.metrics import confusion, pooled_scores


def test_the_baselines_on_the_real_composite(run, real_data):
    results = run("megc2019-baselines", data={"megc2019": real_data / "megc2019-flow"})
    uf1 = results.leaderboard.set_index("pipeline")["uf1"]
    assert (results.predictions["fold"].nunique(), set(results.leaderboard["clips"])) == (68, {442})
    assert uf1["majority"] == pytest.approx(0.2408, abs=5e-5)
    # From scikit-learn's SVC, which settles tied votes by another rule.
    assert uf1[["linear-svm", "bi-woof", "rbf-svm"]].tolist() == pytest.approx([0.6832, 0.7010, 0.7423], abs=0.015)


def test_every_flow_in_the_demo_beats_chance_and_none_is_perfect(run):
    results, rng = run("demo"), np.random.default_rng(0)
    assert len(results.leaderboard) == 5
    for row in results.leaderboard.itertuples():
        own = results.predictions.query("variant == @row.variant")
        shuffled = [
            pooled_scores(confusion(own["label"], rng.permutation(own["prediction"]))[1])["uf1"] for _ in range(1000)
        ]
        assert np.percentile(shuffled, 99) < row.uf1 < 1
