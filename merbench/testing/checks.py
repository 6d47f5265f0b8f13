"""The checks. Each raises `Failure` or `Skip`, or passes."""

import pickle
from collections.abc import Callable

import cloudpickle
import numpy as np

from merbench import InputError
from merbench.core.data.errors import describe
from merbench.core.experiment import corpus, folds
from merbench.core.methods import contracts
from merbench.core.methods.traits import traits_of
from merbench.nn.rows import each, take
from merbench.testing import inputs
from merbench.testing.capabilities import CAPABILITIES
from merbench.testing.in_a_run import works_in_a_run
from merbench.testing.trials import Candidate, Failure, NotDeclared, Skip, contents

Check = Callable[[Candidate], object]


def builds(candidate: Candidate) -> None:
    traits_of(candidate.kind, candidate.build(quick=False))


def survives_a_worker(candidate: Candidate) -> None:
    sent = [candidate.build(), candidate.answer()[0] if candidate.kind == "dataset" else None]
    try:
        pickle.loads(cloudpickle.dumps(sent))
    except Exception as error:
        raise Failure(
            f"It can't be pickled: {describe(error)}. The usual cause is an open file, a lock or an OpenCV object that "
            "the constructor makes. Keep only the parameters there, and make the rest where it is used."
        ) from None


def repeats(candidate: Candidate) -> None:
    first, *others = (contents(candidate.answer()) for _ in range(3))
    if any(other != first for other in others):
        raise Failure(
            "The same input and seed were expected to give the same output. The usual cause is np.random, random or "
            "default_rng() without a seed. Take a `context` argument and draw from context.rng, or use an augmenter's "
            "rng."
        )


def leaves_input_alone(candidate: Candidate) -> None:
    given = candidate.inputs()
    before = {name: contents(value) for name, value in given.items()}
    candidate.answer(given)
    if changed := [name for name, value in given.items() if contents(value) != before[name]]:
        raise Failure(
            f"It changed its input `{changed[0]}`, which other methods read too. The usual cause is an operation in "
            "place, such as x -= mean or x[mask] = 0. Work on a copy."
        )


def finite_on_flat_input(candidate: Candidate) -> None:
    try:
        with np.errstate(all="ignore"):
            candidate.answer(candidate.inputs(flat=True))
    except contracts.InvalidOutput as breach:
        raise Failure(f"Given input without any variation, {breach}") from None
    except InputError:
        pass  # A refusal that tells the user why is as good as a finite answer.
    except Exception as error:
        raise Failure(
            f"Given input without any variation, it raised {describe(error)}. A finite answer or a merbench.InputError "
            "was expected. The usual cause is a division by a norm or a variance of zero."
        ) from None


def recovers_a_shift(candidate: Candidate) -> None:
    for shift in (np.array([0.9, -0.45]), np.array([0.4, 1.0])):
        flow = candidate.answer(candidate.frame_pair(*inputs.shifted_texture(*shift))).field
        found = np.median(flow[15:-15, 15:-15], axis=(0, 1))
        causes = {
            "": shift,
            "The axes are swapped: channel 0 is x, and scikit-image returns y first.": shift[::-1],
            "The sign is flipped: the flow leads from the first frame to the second.": -shift,
            "The axes are swapped and the sign is flipped.": -shift[::-1],
            "The sign of y is flipped: y runs down.": shift * (1, -1),
            "It finds no motion. Frames are uint8, and some estimators are blind to floats from 0 to 1.": 0 * shift,
        }
        other = "The usual cause is a unit other than pixels, or a resized flow whose vectors weren't rescaled."
        if cause := next((text for text, meant in causes.items() if np.abs(found - meant).max() < 0.25), other):
            raise Failure(
                f"(x, y) = ({shift[0]}, {shift[1]}) was expected, not ({found[0]:.2f}, {found[1]:.2f}). {cause}"
            )


def finds_an_apex(candidate: Candidate) -> None:
    if candidate.spots_only_videos:
        raise NotDeclared
    if candidate.traits.baseline:
        raise Skip("It declares itself a baseline, which looks at no frame.")
    for clip, apex in inputs.planted_apexes():
        if abs((found := candidate.answer({"clip": candidate.seen(clip)}).frame) - apex) > 2:
            raise Failure(
                f"Frame {apex} of {len(clip)} was expected, give or take 2, not {found}. The usual causes are "
                "comparing neighbouring frames, which finds the fastest motion, and subtracting uint8 frames, which "
                "wraps around."
            )


def has_a_fixed_length(candidate: Candidate) -> None:
    rows = [candidate.answer(candidate.inputs(number)) for number in range(3)]
    if len(shapes := {row.shape for row in rows}) > 1:
        raise Failure(
            f"One shape was expected for all clips of one size, not {' and '.join(map(str, sorted(shapes)))}. The "
            "usual cause is a length that follows the number of frames or of values found, as np.bincount's does "
            "without minlength."
        )
    if candidate.traits.learns:
        extractor = candidate.build()
        candidate.call(extractor, "fit", np.stack(rows + rows[::-1]), np.array([0, 1, 2, 0, 1, 2]))
        contracts.rows(candidate.call(extractor, "transform", np.stack(rows)), len(rows), "transform()")


def follows_a_shuffle(candidate: Candidate) -> None:
    from scipy.spatial.distance import cdist

    given = candidate.inputs()
    order = np.random.default_rng(0).permutation(len(given["test"]))
    plain, shuffled = candidate.answer(given), candidate.answer(candidate.inputs() | {"test": given["test"][order]})
    # Distances, since the signs of a subspace's axes may differ.
    before, after = cdist(plain.test[order], plain.train), cdist(shuffled.test, shuffled.train)
    same = np.allclose(before, after, rtol=1e-3, atol=1e-3 * before.max())
    if plain.weights is not None:
        same = same and np.allclose(plain.weights, shuffled.weights, atol=0.01 * plain.weights.max())
    if not same or any((own[order] != shuffled.outputs[name]).any() for name, own in plain.outputs.items()):
        raise Failure(
            "Shuffling the target rows was expected to shuffle the output alike, and change nothing else. The usual "
            "cause is returning the rows sorted, or taking the first few of them as a sample."
        )


def answers_each_row_alone(candidate: Candidate) -> None:
    given, classifier = candidate.inputs(), candidate.build()
    together, test = candidate.answer(given, classifier), given["test"]
    with np.errstate(all="ignore"):
        rows = (take(test, [i]) for i in range(len(together)))
        alone = np.concatenate([candidate.call(classifier, "predict", row) for row in rows])
        crowd = each(lambda X: np.concatenate([X[::-1] * 5 + 5, X]), test)
        in_company = candidate.call(classifier, "predict", crowd)[len(together) :]
    if (alone != together).any() or (in_company != together).any():
        raise Failure(
            "A row was expected to get the same answer alone as among others. The usual causes are scaling by the test "
            "rows' own statistics, and a network left in training mode. What learns from test data is an adapter."
        )


def keeps_the_sides_apart(candidate: Candidate) -> None:
    given, protocol = candidate.inputs(), candidate.build()
    folds.checked_tasks(candidate.traits, "task", candidate.answer(given, protocol), given["samples"])


def has_unique_ids(candidate: Candidate) -> None:
    try:
        corpus.check_unique(candidate.answer()[0])
    except InputError as error:
        raise Failure(f"Each (dataset, subject, clip) was expected once, and some are {error}") from None


_ANSWERS = {
    "augmenter": "returns fields of its input's size, with known labels",
    "adapter": "keeps the row counts",
    "classifier": "returns a known label for each row",
}
_BY_KIND: dict[str, dict[str, Check]] = {
    "dataset": {"has unique ids": has_unique_ids},
    "spotter": {"finds a planted apex": finds_an_apex},
    "flow": {"recovers a known shift": recovers_a_shift},
    "features": {"has a fixed length": has_a_fixed_length},
    "adapter": {"follows a shuffle of the target": follows_a_shuffle},
    "classifier": {"answers each row regardless of the others": answers_each_row_alone},
    "protocol": {"keeps clips and people on one side of a fold": keeps_the_sides_apart},
}


def checks_for(kind: str) -> dict[str, Check]:
    checks: dict[str, Check] = {
        "builds with its defaults": builds,
        _ANSWERS.get(kind, "returns the right type and shape"): Candidate.answer,
        "survives being sent to a worker": survives_a_worker,
        "repeats under one seed": repeats,
    }
    if kind != "dataset":
        checks["leaves its input alone"] = leaves_input_alone
    if kind not in ("dataset", "protocol"):
        checks["gives finite output on flat input"] = finite_on_flat_input
    optional = {name: check for name, (check, kinds) in CAPABILITIES.items() if kind in kinds}
    last = {} if kind in ("dataset", "protocol") else {"works in a run": works_in_a_run}
    return checks | _BY_KIND.get(kind, {}) | optional | last
