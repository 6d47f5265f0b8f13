"""The checks of what a method may offer beyond its kind's contract. Each applies only where that is declared."""

import math
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from merbench import Array, InputError
from merbench.core.cache.code import code_of
from merbench.core.experiment import corpus
from merbench.core.methods import contracts
from merbench.core.targets.base import MeasuredTarget
from merbench.core.targets.intervals import NamedIntervals
from merbench.core.targets.known import target_of_protocol
from merbench.core.targets.units import ActionUnits
from merbench.nn.rows import count, each
from merbench.testing.trials import CLASS_NAMES, Candidate, Failure, NotDeclared, contents

_FORGETS = (
    "A new instance was expected to answer alike after load_state(). The usual cause is something that fit() sets and "
    "state() leaves out."
)


def _declared(offered: object) -> None:
    if not offered:
        raise NotDeclared


def _seeded(candidate: Candidate) -> Any:
    """A new instance, with the global generators as the runner leaves them."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
    return candidate.build()


def provides_landmarks(candidate: Candidate) -> None:
    _declared("landmarks" in candidate.traits.provides)
    bare = {name: value.replace(landmarks=None) for name, value in candidate.inputs().items()}
    with suppress(InputError):  # It may need a model of the user's.
        if candidate.answer(bare).landmarks is None:
            raise Failure("It declares that it provides landmarks, and its output has none.")


def takes_sample_weights(candidate: Candidate) -> None:
    _declared(candidate.traits.takes_weights)
    classifier, (X, y, test) = candidate.build(), candidate.inputs().values()
    candidate.call(classifier, "fit", X, y, sample_weight=np.linspace(0.5, 2, len(y)))
    contracts.labels(candidate.call(classifier, "predict", test), count(test), y, "the predictions")


def pauses_where_a_fit_would_end(candidate: Candidate) -> None:
    if (name := candidate.traits.staged) is None:
        raise NotDeclared
    last, (X, y, test) = candidate.setting(name), candidate.inputs().values()
    values = [last // 2, last] if isinstance(last, int) and last > 1 else [last]
    classifier = _seeded(candidate)
    paused = [_answers(candidate, classifier, test) for _ in candidate.call(classifier, "fit_staged", X, y, values)]
    if len(paused) != len(values):
        raise Failure(f"fit_staged() was expected to yield once for each of {values}, and it did {len(paused)} times.")
    for value, answers in zip(values, paused, strict=True):
        plain = _seeded(replace(candidate, parameters=candidate.parameters | {name: value}))
        candidate.call(plain, "fit", X, y)
        if not _close(answers, _answers(candidate, plain, test)):
            raise Failure(
                f"fit_staged() at {name} = {value} was expected to answer as fit() does with that value. The usual "
                f"cause is a schedule that depends on the last value of {name}. Then declare staged = None."
            )


def takes_slices_of_its_matrix(candidate: Candidate) -> None:
    _declared(candidate.traits.pairwise_name and candidate.traits.consumes != "inputs")
    given = candidate.inputs()
    X, y, test = given.values()
    classifier, both = _seeded(candidate), np.concatenate([X, test]).reshape(len(X) + len(test), -1)
    matrix = contracts.finite_array(candidate.call(classifier, "pairwise", both, both), "the pairwise matrix")
    part = candidate.call(classifier, "pairwise", both[: len(X)], both[: len(X)])
    if matrix.shape != (len(both), len(both)) or not _close(matrix[: len(X), : len(X)], part):
        raise Failure(
            "Each entry of pairwise(A, B) was expected to depend on its two rows alone. The matrix is computed once "
            "for all clips, so a mean or a scale over the rows would bring the test clips into the training."
        )
    if not candidate.traits.reads_features:
        X, test = np.empty((len(X), 0)), np.empty((len(test), 0))
    candidate.call(classifier, "fit", X, y, pairwise=matrix[: len(X), : len(X)])
    sliced = candidate.call(classifier, "predict", test, pairwise=matrix[len(X) :, : len(X)])
    if not np.array_equal(sliced, candidate.answer(given, _seeded(candidate))):
        raise Failure("It was expected to give the same answers with `pairwise` as without.")


def scores_each_class(candidate: Candidate) -> None:
    _declared(candidate.traits.scorer)
    given, classifier = candidate.inputs(), candidate.build()
    rows = len(candidate.answer(given, classifier))
    contracts.scores(candidate.call(classifier, candidate.traits.scorer, given["test"]), rows, len(set(given["y"])))


def embeds_each_row(candidate: Candidate) -> None:
    _declared(candidate.traits.embeds)
    given, classifier = candidate.inputs(), candidate.build()
    rows = len(candidate.answer(given, classifier))
    contracts.rows(candidate.call(classifier, "embed", given["test"]), rows, "embed()")


def starts_from_its_pretraining(candidate: Candidate) -> None:
    _declared(candidate.traits.pretrains)
    given, classifier = candidate.inputs(), candidate.build()
    # The classes of pretraining are other ones, so there are two here, and three afterwards.
    state = contracts.state(candidate.call(candidate.build(), "pretrain", given["X"], given["y"] % 2))
    candidate.call(classifier, "start_from", state)
    candidate.answer(given, classifier)


def _can_be_saved(candidate: Candidate) -> None:
    # A classifier's state is checked even if it has no scores.
    if missing := [f"{name}()" for name in candidate.traits.lacks_for_saving if name != "predict_scores"]:
        raise Failure(f"To be saved by `merbench fit`, it also needs {' and '.join(missing)}.")


def restores_its_state(candidate: Candidate) -> None:
    _declared(candidate.traits.has_state)
    _can_be_saved(candidate)
    fitted = candidate.build()
    if candidate.kind == "features":
        test = np.stack([candidate.answer(candidate.inputs(number)) for number in range(3)])
        candidate.call(fitted, "fit", np.concatenate([test, test[::-1]]), candidate.labels(np.arange(6) % 3))
    else:
        test = (given := candidate.inputs())["test"]
        answer = candidate.answer(given, fitted)
        if candidate.kind == "adapter" and not _close(answer.test, candidate.call(fitted, "transform", test)):
            raise Failure("transform() was expected to give the test rows as adapt() gave them.")
    state = contracts.state(candidate.call(fitted, "state"))
    candidate.call(loaded := candidate.build(), "load_state", state)
    if not _close(_answers(candidate, fitted, test), _answers(candidate, loaded, test)):
        raise Failure(_FORGETS)


def takes_several_labels(candidate: Candidate) -> None:
    _declared(candidate.traits.multilabel)
    several = replace(candidate, multilabel=True)
    given, method = several.inputs(), several.build()
    output = several.answer(given, method)
    if candidate.kind == "classifier" and candidate.traits.scorer:
        ActionUnits().checked_scores(several.call(method, candidate.traits.scorer, given["test"]), *output.shape)
    if candidate.kind != "augmenter" and candidate.traits.has_state:
        restores_its_state(several)


def estimates_its_time(candidate: Candidate) -> None:
    _declared(candidate.traits.estimates_time)
    given = candidate.inputs()
    seconds = candidate.call(candidate.build(), "estimate_seconds", given["X"], given["y"])
    if not 0 <= float(seconds) < math.inf:
        raise Failure(f"estimate_seconds() was expected to give a number from 0 up, not {seconds!r}.")


def names_each_features_region(candidate: Candidate) -> None:
    _declared(candidate.traits.has_groups)
    method = candidate.build()
    output = candidate.answer(instance=method)
    if candidate.kind == "features" and candidate.traits.learns:
        rows = np.stack([candidate.answer(candidate.inputs(number % 3)) for number in range(6)])
        candidate.call(method, "fit", rows, np.array([0, 1, 2, 2, 1, 0]))
        output = candidate.call(method, "transform", rows)[0]
    elif candidate.kind == "dataset" and not isinstance(output := output[1], np.ndarray):
        raise NotDeclared
    if (groups := candidate.call(method, "groups", output.size)) is not None and np.shape(groups) != (output.size,):
        raise Failure(f"groups() was expected to give one region for each of the {output.size} features.")


def finds_intervals(candidate: Candidate) -> None:
    _declared(candidate.traits.finds_intervals and not candidate.spots_only_videos)
    candidate.spotted(candidate.long_video(), candidate.build())


def copes_with_two_frames(candidate: Candidate) -> None:
    _declared(candidate.traits.finds_intervals)
    spotter, ((name, video),) = candidate.build(), candidate.long_video().items()
    try:
        candidate.spotted({name: video}, spotter)
    except contracts.InvalidOutput:  # Another check reports that.
        raise NotDeclared from None
    short = video[:2] if isinstance(video, np.ndarray) else video.replace(frames=video.frames[:2], times=())
    candidate.spotted({name: short}, spotter, learn=False)


def restores_a_spotters_state(candidate: Candidate) -> None:
    _declared(candidate.traits.learns and candidate.traits.has_state)
    _can_be_saved(candidate)
    fitted, loaded, given = _seeded(candidate), candidate.build(), candidate.long_video()
    answer = candidate.spotted(given, fitted)
    candidate.call(loaded, "load_state", contracts.state(candidate.call(fitted, "state")))
    if candidate.spotted(given, loaded, learn=False) != answer:
        raise Failure(_FORGETS)


def lists_videos_and_counts(candidate: Candidate) -> None:
    _declared(candidate.traits.has_videos or candidate.traits.has_published)
    dataset = candidate.build()
    counts = dict(dataset.published()) if candidate.traits.has_published else {}
    if not all(isinstance(name, str) and isinstance(number, int) for name, number in counts.items()):
        raise Failure('published() was expected to give counts by name, such as {"clips": 164}.')
    videos = list(map(corpus.checked, candidate.call(dataset, "videos"))) if candidate.traits.has_videos else []
    corpus.check_unique(videos)
    for video in [video for video in videos if not video.problem][:1]:
        contracts.frame(contracts.clip(video.load()).frames[0], None)
        if any(first > last for first, last in video.intervals):
            raise Failure(f"Each interval of {video.id} was expected to be a first and then a last frame.")


def fills_its_columns(candidate: Candidate) -> None:
    import pandas as pd

    _declared(candidate.traits.scores or candidate.traits.columns)
    protocol, given, target, lines = candidate.build(), candidate.inputs(), target_of_protocol(candidate.traits), []
    if isinstance(target, NamedIntervals):
        target = replace(target, classes=target.classes or CLASS_NAMES)
    for fold in candidate.answer(given, protocol):
        for sample in (given["samples"][i] for i in fold.test):
            line = {name: getattr(sample, name) for name in ("dataset", "subject", "clip", "label", "person")}
            if isinstance(target, MeasuredTarget):
                line |= protocol.measure(sample, target.example()) | target.details(0.1)
            else:
                line |= {"label": (label := target.label_of(sample)), "prediction": label, "chosen": ""}
            lines.append(line | {"fold": fold.name, "seed": 0})
    scores = target.scores(table := pd.DataFrame(lines))
    scores |= dict(protocol.score(table)) if candidate.traits.scores else {}
    for column in candidate.traits.columns:
        if not math.isfinite(scores.get(column, math.nan)):
            raise Failure(f'score() was expected to give a finite value for its column "{column}".')


def draws_its_pictures(candidate: Candidate) -> None:
    if "illustrated" not in code_of(candidate.target).names:
        raise NotDeclared
    drawing = replace(candidate, illustrated=True)
    if contents(drawing.answer(instance=_seeded(drawing))) != contents(candidate.answer(instance=_seeded(candidate))):
        raise Failure("It was expected to give the same output whether or not the context is `illustrated`.")


def _answers(candidate: Candidate, method: Any, test: Any) -> Array:
    use = candidate.traits.scorer or "predict" if candidate.kind == "classifier" else "transform"
    return np.array(candidate.call(method, use, each(np.copy, test)))


def _close(a: Array, b: Array) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-4, atol=1e-6)


_LEARNERS = ("features", "adapter", "classifier")
_STAGES = ("preprocess", "spotter", "flow", "augmenter", *_LEARNERS)
# Each check, with the kinds that can declare what it is about.
CAPABILITIES: dict[str, tuple[Callable[[Candidate], None], tuple[str, ...]]] = {
    "provides landmarks": (provides_landmarks, ("preprocess",)),
    "takes sample weights": (takes_sample_weights, ("classifier",)),
    "pauses where a plain fit would end": (pauses_where_a_fit_would_end, ("classifier",)),
    "takes slices of its pairwise matrix": (takes_slices_of_its_matrix, ("classifier",)),
    "scores each class": (scores_each_class, ("classifier",)),
    "embeds each row": (embeds_each_row, ("classifier",)),
    "starts from its pretraining": (starts_from_its_pretraining, ("classifier",)),
    "restores its state": (restores_its_state, _LEARNERS),
    "takes several labels": (takes_several_labels, ("augmenter", *_LEARNERS)),
    "estimates its time": (estimates_its_time, ("augmenter", "adapter", "classifier")),
    "names each feature's region": (names_each_features_region, ("features", "dataset")),
    "finds intervals": (finds_intervals, ("spotter",)),
    "copes with a video of two frames": (copes_with_two_frames, ("spotter",)),
    "restores what it has learnt": (restores_a_spotters_state, ("spotter",)),
    "lists its videos and published counts": (lists_videos_and_counts, ("dataset",)),
    "fills its columns": (fills_its_columns, ("protocol",)),
    "draws its pictures": (draws_its_pictures, _STAGES),
}
