"""SL-Swin's scores for the micro-expressions of CAS(ME)², with the threshold chosen honestly and on the test data.

python -m benchmarks.real_scores
"""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import merbench
from benchmarks.measuring import real_data


def experiment_on_micro_scores(data: Path, folder: Path) -> dict[str, Any]:
    """Write the table of events into the `folder`, from the challenge's labels."""
    columns = ["subject", "video", "type", "onset", "apex", "offset"]
    labels = pd.read_csv(data / "spotting/mdmd/ME2_all_Info.txt", sep=" ", names=columns, dtype={"video": str})
    labels[labels["type"] == "micro-expression"].to_csv(table := folder / "events.csv", index=False)
    scores = {"use": "frame-scores", "path": data / "spotting/slswin/casme_sq_micro.npz", "table": table}
    tuned = {"spotter": "peaks", "tune": {"spotter.p": [step / 20 for step in range(1, 20)]}}
    return {
        "name": "sl-swin",
        "protocol": "interval-spotting",
        "datasets": {"casme-sq": scores | {"k": 6, "count_from": 1}},
        "pipelines": {
            "published": {"spotter": {"use": "peaks", "p": 0.6}},
            "nested": tuned,
            "oracle": tuned | {"select": "oracle"},
        },
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = merbench.run(experiment_on_micro_scores(real_data(), Path(folder)), folder)
    columns = ["pipeline", "tp", "fp", "fn", "f1", "f1_low", "f1_high", "f1_median", "p_leader"]
    print(results.leaderboard[columns].to_string())
    print(results.predictions.groupby(["pipeline", "chosen"])["fold"].nunique())


if __name__ == "__main__":
    main()
