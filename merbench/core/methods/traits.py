"""What a method declares about itself, as one typed record for each kind. Nothing else probes a plugin's class.

Wherever a method is silent, its record has the safe answer. docs/plugins.md says what each declaration does.
"""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

from pydantic import InstanceOf

from merbench.core.cache.downloads import Download
from merbench.core.data.context import USES
from merbench.core.methods.declarations import Declarations, WrongDeclaration
from merbench.core.methods.hookspecs import KINDS

Evaluated = Literal["classifier", "spotter", "flow", "intervals", "named-intervals"]
Need = Literal["landmarks", "colour", "non-negative"]
Shape = tuple[int, ...]

_DRAWS = {"random", "rand", "randn", "randint", "randperm"}
_DOWNLOADS = "a tuple of merbench.Download records, as a class attribute"
_DOWNLOAD_RECORDS = tuple[InstanceOf[Download], ...]
_LABELLED = (
    "adapt", "augment", "fit", "fit_staged", "predict", "predict_scores",
    "criterion", "loss", "trainer", "training_step",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What every kind can declare.

    `uses` is for its work on each clip, and `uses_in_fold` for the rest. Both are presumed unless it `declares_uses`.
    It `reports` if it takes a context. If it is `multilabel`, it copes with a column of `y` for each label.
    """

    works_in_folds: ClassVar[bool] = False

    uses: frozenset[str]
    uses_in_fold: frozenset[str]
    declares_uses: bool
    reports: bool
    needs: frozenset[Need]
    provides: frozenset[str]
    training_only: frozenset[str]
    estimates_time: bool
    multilabel: bool

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        """Give the fields that this kind adds."""
        return {}


@dataclass(frozen=True, kw_only=True)
class DatasetTraits(Traits):
    """`postflow` names the steps that its flow needs."""

    postflow: tuple[str, ...]
    has_videos: bool
    has_published: bool
    has_groups: bool
    has_view_parameters: bool

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        offered = {
            f"has_{name}": declared.offers(name) for name in ("videos", "published", "groups", "view_parameters")
        }
        return {"postflow": declared.value("postflow", tuple[str, ...], (), "a tuple of methods' names"), **offered}


@dataclass(frozen=True, kw_only=True)
class PreprocessorTraits(Traits):
    """It works on a clip or on a flow."""

    consumes: Literal["clip", "flow"]

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        return {"consumes": _one_of(declared, "consumes", "clip", "flow")}


@dataclass(frozen=True, kw_only=True)
class FlowTraits(Traits):
    """With `colour`, it gets RGB frames."""

    colour: bool

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        return {"colour": declared.flag("colour")}


@dataclass(frozen=True, kw_only=True)
class LearnerTraits(Traits):
    """`lacks_for_saving` names the methods that it would need in order to be part of a saved model."""

    has_state: bool
    lacks_for_saving: tuple[str, ...]

    @staticmethod
    def saving(declared: Declarations, answer: str) -> dict[str, Any]:
        """Give those two fields, for a kind whose saved instances are asked through the method `answer`."""
        lacking = tuple(name for name in ("state", "load_state", answer) if not declared.offers(name))
        return {"has_state": declared.offers("state") or declared.offers("load_state"), "lacks_for_saving": lacking}


@dataclass(frozen=True, kw_only=True)
class SpotterTraits(LearnerTraits):
    """A `baseline` looks at no frame. It `learns` if it has fit() and intervals().

    Without `preparation_parameters`, prepare_video() may read all but the `decision_parameters`.
    """

    colour: bool
    baseline: bool
    consumes: Literal["clip", "scores"] | None
    finds_apex: bool
    finds_intervals: bool
    prepares: bool
    prepares_with_context: bool
    learns: bool
    scores_videos: bool
    recognises: bool
    preparation_parameters: tuple[str, ...] | None
    decision_parameters: tuple[str, ...]

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        names = "a tuple of parameters' names"
        return cls.saving(declared, "intervals") | {
            "colour": declared.flag("colour"),
            "baseline": declared.flag("baseline"),
            "consumes": declared.value("consumes", Literal["clip", "scores"], None, "'clip' or 'scores'"),
            "finds_apex": declared.offers("spot"),
            "finds_intervals": declared.offers("intervals"),
            "prepares": declared.offers("prepare_video"),
            "prepares_with_context": declared.takes("prepare_video", "context"),
            "learns": declared.offers("fit", "intervals"),
            "scores_videos": declared.offers("score_video"),
            "recognises": declared.flag("recognises"),
            "preparation_parameters": declared.value("preparation_parameters", tuple[str, ...], None, names),
            "decision_parameters": declared.value("decision_parameters", tuple[str, ...], (), names),
        }


@dataclass(frozen=True, kw_only=True)
class ExtractorTraits(LearnerTraits):
    """It `learns` if it has fit() and transform(). One that `takes_clip` gets the frames beside a flow sequence."""

    consumes: Literal["flow", "clip", "flow-sequence"]
    colour: bool
    needs_apex: bool
    from_onset: bool
    takes_clip: bool
    learns: bool
    has_groups: bool

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        consumes = _one_of(declared, "consumes", "flow", "clip", "flow-sequence")
        return cls.saving(declared, "transform") | {
            "consumes": consumes,
            "colour": declared.flag("colour"),
            "needs_apex": declared.flag("needs_apex", consumes != "flow-sequence"),
            "from_onset": declared.flag("from_onset"),
            "takes_clip": consumes == "flow-sequence" and declared.takes("extract", "clip"),
            "learns": declared.offers("fit", "transform"),
            "has_groups": declared.offers("groups"),
        }


@dataclass(frozen=True, kw_only=True)
class AugmenterTraits(Traits):
    """It also gets the flows to the frames that lie `apex_offsets` beside the apex."""

    works_in_folds = True

    apex_offsets: tuple[int, ...]

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        return {"apex_offsets": declared.value("apex_offsets", tuple[int, ...], (), "a tuple of whole numbers")}


@dataclass(frozen=True, kw_only=True)
class AdapterTraits(LearnerTraits):
    """A `transductive` adapter learns from the test rows."""

    works_in_folds = True

    transductive: bool

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        return cls.saving(declared, "transform") | {"transductive": declared.flag("transductive", True)}


@dataclass(frozen=True, kw_only=True)
class ClassifierTraits(LearnerTraits):
    """`scorer` is the method that gives class scores, and `staged` the parameter whose values share one fit.

    It holds out so many `validation_subjects` of the training side.
    """

    works_in_folds = True

    consumes: Literal["vectors", "stacks", "inputs"]
    scorer: str | None
    scorer_takes_pairwise: bool
    pairwise_name: str | None
    reads_features: bool
    staged: str | None
    takes_weights: bool
    wants_mirror_images: bool
    validation_subjects: int
    embeds: bool
    pretrains: bool
    check_shape: Shape | dict[str, Shape] | None = field(hash=False)

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        scorer = next((name for name in ("predict_scores", "predict_proba") if declared.offers(name)), None)
        staged = declared.value("staged", str | None, None, "the name of a parameter")
        if not declared.offers("fit_staged") and staged:
            raise WrongDeclaration("it declares `staged`, so it needs fit_staged(X, y, values)")
        return cls.saving(declared, scorer or "predict_scores") | {
            "consumes": _one_of(declared, "consumes", "vectors", "stacks", "inputs"),
            "scorer": scorer,
            "scorer_takes_pairwise": scorer is not None and declared.takes(scorer, "pairwise"),
            "pairwise_name": declared.value("pairwise_name", str | None, None, "a word"),
            "reads_features": declared.flag("reads_features", True),
            "staged": None if declared.is_bypassed("fit", by="fit_staged") else staged,
            "takes_weights": declared.takes("fit", "sample_weight"),
            "wants_mirror_images": declared.flag("wants_mirror_images"),
            "validation_subjects": declared.value("validation_subjects", int, 0, "a whole number"),
            "embeds": declared.offers("embed"),
            "pretrains": declared.offers("pretrain", "start_from"),
            "check_shape": declared.value("check_shape", Shape | dict[str, Shape], None, "a shape, or one by input"),
        }


@dataclass(frozen=True, kw_only=True)
class ProtocolTraits(Traits):
    """`columns` maps the scores to show to "high" or "low". It is empty where the target's own are meant.

    One that leaves the matching of intervals to merbench has an `overlap`, and may name the `classes` to score.
    """

    evaluates: Evaluated
    shares_people: bool
    columns: dict[str, str]
    task_groups: dict[str, list[str]]
    scores: bool
    overlap: float | None
    classes: tuple[str, ...]

    @classmethod
    def read(cls, declared: Declarations) -> dict[str, Any]:
        evaluates = _one_of(declared, "evaluates", *get_args(Evaluated))
        columns = declared.value("columns", dict[str, Literal["high", "low"]], {}, '"high" or "low" for each score')
        needed = {"measure": declared.offers("measure"), "score": declared.offers("score"), "columns": columns}
        named = evaluates == "named-intervals"
        matched = named or (evaluates == "intervals" and not needed["measure"])
        if (
            evaluates != "classifier"
            and not matched
            and (missing := [name for name, there in needed.items() if not there])
        ):
            raise WrongDeclaration(f"it evaluates the {evaluates}, so it needs {' and '.join(missing)}")
        return {
            "evaluates": evaluates,
            "shares_people": declared.flag("shares_people"),
            "columns": columns,
            "task_groups": declared.value("task_groups", dict[str, list[str]], {}, "a list of tasks for each name"),
            "scores": needed["score"],
            "overlap": declared.value("overlap", float, 0.5, "a number") if matched else None,
            "classes": declared.value("classes", tuple[str, ...], (), "a tuple of classes") if named else (),
        }


_BY_KIND: dict[str, type[Traits]] = {
    "dataset": DatasetTraits,
    "preprocess": PreprocessorTraits,
    "spotter": SpotterTraits,
    "flow": FlowTraits,
    "features": ExtractorTraits,
    "augmenter": AugmenterTraits,
    "adapter": AdapterTraits,
    "classifier": ClassifierTraits,
    "protocol": ProtocolTraits,
}


def traits_of(kind: str, instance: Any, names: Set[str] = frozenset()) -> Any:
    """Read the record of its kind from an instance, or raise `WrongDeclaration`. `names` are those in its code."""
    declared, record = Declarations(instance), _BY_KIND[kind]
    own = record.read(declared)
    calls = (*KINDS[kind].calls, "fit", "transform", "prepare_video", "score_video")
    reports = any(declared.takes(call, "context") for call in calls)
    # Inside a fold a stage may draw from a global generator, so there the seed counts unless it says otherwise.
    draws = record.works_in_folds or bool(names & _DRAWS) or declared.takes("__init__", "random_state")
    presumed = frozenset(USES if reports else ("seed",) if draws else ())
    uses = declared.value("uses", frozenset[Literal["seed", "device"]], None, f"a tuple that holds any of {USES}")
    traits = record(
        uses=presumed if uses is None else uses,
        uses_in_fold=(presumed | {"seed"} if own.get("learns") else presumed) if uses is None else uses,
        declares_uses=uses is not None,
        reports=reports,
        needs=declared.value(
            "needs", frozenset[Need], frozenset(), "a tuple of any of 'colour', 'landmarks' and 'non-negative'"
        ),
        provides=declared.value(
            "provides",
            frozenset[Literal["landmarks", "face", "stretches"]],
            frozenset(),
            "a tuple of any of 'face', 'landmarks' and 'stretches'",
        ),
        training_only=declared.value("training_only", frozenset[str], frozenset(), "a tuple of parameters' names"),
        estimates_time=declared.offers("estimate_seconds"),
        # A subclass that reads labels or gives answers in its own way has not said that it copes too.
        multilabel=declared.flag("multilabel") and not any(declared.is_bypassed(m, "multilabel") for m in _LABELLED),
        **own,
    )
    # These are read before there is an instance. Asking here too makes their near misses known.
    for name in ("check_parameters", "earlier_defaults"):
        declared.value(name, dict[str, Any], {}, "a dictionary of parameters")
    declared.value("downloads", _DOWNLOAD_RECORDS, (), _DOWNLOADS)
    declared.refuse_near_misses()
    return traits


def check_parameters(target: type) -> dict[str, Any]:
    """Give the settings with which a class is quick enough for ``merbench check``."""
    return dict(getattr(target, "check_parameters", {}))


def earlier_defaults(target: type) -> dict[str, Any]:
    """Give the values that stand for parameters which a saved model is too old to have."""
    return dict(getattr(target, "earlier_defaults", {}))


def downloads(target: type) -> tuple[Download, ...]:
    """Give the files that ``merbench fetch`` gets for a class, or raise `WrongDeclaration`."""
    files = getattr(target, "downloads", ())
    if not isinstance(files, tuple | list) or not all(isinstance(file, Download) for file in files):
        raise WrongDeclaration(f"`downloads` must be {_DOWNLOADS}, not {files!r}")
    return tuple(files)


def _one_of(declared: Declarations, name: str, *choices: str) -> Any:
    """The first choice is the default."""
    return declared.value(name, Literal[choices], choices[0], f"one of {choices}")
