"""Whether each method beats 99% of its own shuffled predictions on synthetic video: python -m benchmarks.above_chance

The rows are those of the bundled survey, and one for each other stage that the survey doesn't vary.
"""

import sys

import numpy as np

import merbench
from merbench.core.targets.class_scores import confusion, pooled_scores

SMALL = [{"use": "resize", "height": 102, "width": 84}, "dft"]
BI_WOOF = {"flow": "tvl1", "features": "bi-woof"}
OTHERS = {
    "dmdsp": BI_WOOF | {"preprocess": [*SMALL, "dmdsp"]},
    "glmm": BI_WOOF | {"preprocess": [*SMALL, "glmm"]},
    "feature-difference": BI_WOOF | {"spotter": "feature-difference"},
    "augmenters": BI_WOOF | {"postflow": "resize-flow", "sweep": {"augmenter": ["shift", "oversample", "near-apex"]}},
}


def main() -> bool:
    results, rng = (
        merbench.run({"extends": "survey", "name": "above-chance", "pipelines": OTHERS}),
        np.random.default_rng(0),
    )
    passed = not results.failures
    for (pipeline, variant), own in results.predictions.groupby(["pipeline", "variant"], sort=False):
        guesses = [own["prediction"], *(rng.permutation(own["prediction"]) for _ in range(1000))]
        uf1, *shuffled = (pooled_scores(confusion(own["label"], guess)[1])["uf1"] for guess in guesses)
        above = uf1 > (limit := np.percentile(shuffled, 99))
        passed &= above or variant in ("classifier=majority", "classifier=always-present")
        print(f"{'ok  ' if above else 'MISS'} {uf1:.3f} against {limit:.3f}  {pipeline} {variant}")
    return passed


if __name__ == "__main__":
    sys.exit(not main())
