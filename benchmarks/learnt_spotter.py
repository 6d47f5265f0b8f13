"""The lead of softnet over feature-difference in `megc-spotting-synthetic`, with other drawn people and events.

python -m benchmarks.learnt_spotter
"""

import tempfile

import merbench

# The settings were chosen on the seeds from 100 up.
SEEDS = range(5)
OTHERS = ("mdmd", "mean", "softnet-oracle")


def main() -> None:
    for seed in SEEDS:
        data = {"use": "synthetic-videos", "height": 102, "width": 84, "seed": seed}
        plan = {
            "extends": "megc-spotting-synthetic",
            "datasets": {"d": data},
            "pipelines": dict.fromkeys(OTHERS, False),
        }
        with tempfile.TemporaryDirectory() as folder:
            f1 = merbench.run(plan, folder, progress=False).leaderboard.set_index("pipeline")["f1"]
        lead = f1["softnet"] - f1["feature-difference"]
        print(f"seed {seed}: {f1.round(3).to_dict()}; softnet leads by {lead:.3f}", flush=True)


if __name__ == "__main__":
    main()
