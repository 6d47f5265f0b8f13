"""Brings the result files of earlier releases up to the present format, in memory. The files stay as they are."""

from typing import Any

import pandas as pd

# A fact about the release that wrote version 1: which of its own methods drew random numbers.
_RANDOM_IN_VERSION_1 = {
    "acgan", "cnn-lstm", "dssn", "dtscnn", "dual-inception", "gan", "off-apexnet", "oversample", "random-forest",
    "relaxed-ksvd", "sagan", "shift", "sssnet", "ststnet",
}  # fmt: skip
_BUILT_IN = "merbench"


def from_version_1(run: dict[str, Any], leaderboard: pd.DataFrame) -> None:
    """Version 2 says whether a row depends on the seed, whether its weights are unknown, and why it wasn't tested."""
    others = {
        name.partition("/")[2] for name, method in run.get("methods", {}).items() if method["provider"] != _BUILT_IN
    }
    stages = {
        (pipeline["pipeline"], pipeline["variant"]): [
            stage for slot in pipeline["stages"].values() for stage in (slot if isinstance(slot, list) else [slot])
        ]
        for pipeline in run["experiment"]["pipelines"]
    }

    def of(row: Any) -> list[dict[str, Any]]:
        # A stage that was tuned as a whole is stored as the word "tuned".
        return [
            s if isinstance(s, dict) else {"use": "tuned"} for s in stages.get((row["pipeline"], row["variant"]), [])
        ]

    for row in run["rows"]:
        row["random"] = any(stage["use"] in (*_RANDOM_IN_VERSION_1, *others, "tuned") for stage in of(row))
    weights = [any(stage.get("weights") for stage in of(row)) for row in leaderboard.to_dict("records")]
    leaderboard.insert(leaderboard.columns.get_loc("synthetic"), "unknown_weights", pd.Series(weights, dtype=bool))
    if "tied" in leaderboard:
        leaderboard["untested"] = ""
    run["format_version"] = 2
