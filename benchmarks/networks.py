"""Eight folds of a network through the runner, against a plain PyTorch loop. Both have one core.

Both train for fewer epochs than the default, which only makes the runner's own time weigh more.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measuring import Finding, in_turn, ratio, real_data
from benchmarks.plain_networks import LOOPS
from benchmarks.runner import HELPERS, cold
from benchmarks.trivial import SomeSubjects
from merbench import create


def off_apexnet() -> Iterator[Finding]:
    """It is nearest to its target, so a busy minute on the machine must not decide."""
    yield _against_a_plain_loop("off-apexnet", 60, ("p", "q"), rounds=2)


def ststnet() -> Iterator[Finding]:
    yield _against_a_plain_loop("ststnet", 200, ("p", "q", "strain"))


def rcn_a() -> Iterator[Finding]:
    yield _against_a_plain_loop("rcn-a", 25, ("p", "q", "strain"))


def _against_a_plain_loop(name: str, epochs: int, components: tuple[str, ...], rounds: int = 1) -> Finding:
    folder = real_data() / "megc2019-flow"
    samples, extractor = create("dataset", "flow-images", path=folder).samples(), {"components": components}
    centre, image = create("preprocess", "median-centre"), create("features", "flow-image", **extractor)
    X = np.array([image.extract(centre.process(sample.load())) for sample in samples])
    y, folds = np.array([int(sample.label) for sample in samples]), list(SomeSubjects().folds(samples))

    def plain(epochs: int) -> list[np.ndarray]:
        return [LOOPS[name].predictions(X[fold.train], y[fold.train], X[fold.test], epochs) for fold in folds]

    def through_the_runner(epochs: int) -> np.ndarray:
        pipeline = {"features": {"use": "flow-image", **extractor}, "classifier": {"use": name, "epochs": epochs}}
        data = {"data": {"use": "flow-images", "path": folder}}
        plan = {"protocol": "some-subjects", "datasets": data, "pipelines": {"p": pipeline}}
        return cold(plan, device="cpu", plugins=[HELPERS]).predictions["prediction"].astype(int).to_numpy()

    for work in (through_the_runner, plain):
        work(1)
    ours, theirs, our_guesses, guesses = in_turn(partial(through_the_runner, epochs), partial(plain, epochs), rounds)
    truth = np.concatenate([y[fold.test] for fold in folds])
    right = [np.mean(own == truth) for own in (our_guesses, np.concatenate(guesses))]
    assert abs(right[0] - right[1]) < 0.1, right
    agreement = f"{epochs} epochs, accuracies {right[0]:.3f} and {right[1]:.3f} on {len(truth)} clips"
    return ratio(f"{name}, eight folds", ours, theirs, 2, agreement)
