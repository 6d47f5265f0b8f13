"""The keys of an experiment file, and their types."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from merbench.core.data.errors import InputError, suggest
from merbench.core.data.samples import Role
from merbench.core.experiment.choices import Choice, parse_one, parse_steps
from merbench.core.experiment.grids import Search
from merbench.core.experiment.selection_rules import RULES
from merbench.core.experiment.validation import Table

MAX_SEEDS = 1000
# 46 days. Windows can wait no longer than 49.
MAX_TIMEOUT = 4_000_000

Span = Literal["onset-apex", "apex-offset", "onset-offset"]
Kept = Literal["models", "embeddings", "submission"]


def folder_name(name: Any) -> str:
    """Check the name of an experiment, which is that of its results' folder."""
    if not isinstance(name, str) or not re.fullmatch(r'[^\s.\\/:*?"<>|\0-\37][^\\/:*?"<>|\0-\37]{0,79}', name):
        raise InputError(f"{name!r} can't name the results' folder. Use up to 80 letters, digits, spaces or dashes.")
    if name.lower() in ("cache", "mlflow.db", "mlflow-artifacts"):
        raise InputError(f'"{name}" is taken by merbench\'s own files. Choose another name.')
    return name


def seconds(timeout: Any) -> float:
    """Check a time limit, from the file or from the command."""
    if type(timeout) not in (int, float) or not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"write the seconds that one clip or fold may take, up to {MAX_TIMEOUT:,}, not {timeout!r}")
    return float(timeout)


def _one_of(noun: str, choices: tuple[str, ...], value: Any) -> Any:
    if value not in choices:
        raise InputError(f'no {noun} "{value}". {suggest(str(value), choices)}')
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else list(value) if isinstance(value, tuple) else value


def _without_repeats(noun: str, values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise InputError(f"a {noun} is listed twice. Remove one.")
    return values


def _few_seeds(seeds: list[int]) -> list[int]:
    if len(seeds) > MAX_SEEDS:
        raise InputError(f"{len(seeds):,} seeds are past the limit of {MAX_SEEDS:,}")
    return _without_repeats("seed", seeds)


def _members(names: list[str]) -> list[str]:
    if not names:
        raise InputError("name at least one pipeline")
    return _without_repeats("member", names)


def _input_name(name: str) -> str:
    if not name or "." in name:
        raise InputError("an input's name can't be empty or hold a dot, since a sweep writes inputs.NAME.STAGE")
    return name


Steps = Annotated[tuple[Choice, ...], PlainValidator(parse_steps)]
OneStep = Annotated[tuple[Choice, ...], PlainValidator(parse_one)]
Method = Annotated[Choice | None, PlainValidator(Choice.parse)]
Points = Annotated[Search, PlainValidator(Search.parse)]
Rule = Annotated[str, BeforeValidator(partial(_one_of, "selection rule", RULES))]
Names = Annotated[list[Annotated[str | int, AfterValidator(str)]], BeforeValidator(_as_list)]


class _ClipStages(Table):
    """The keys that a pipeline and each of its inputs have.

    Attributes
    ----------
    preprocess : method, or list of them
        The steps that change each clip's frames, such as cropping the face. A list is applied in order.
    spotter : method
        Finds each clip's apex, or the expressions in a long video. If it is left out, the annotated apex is used, and
        `default_spotter` serves the clips without one.
    flow : method
        The optical flow estimator. It runs from onset to apex, or between all frames if the extractor takes a sequence.
    postflow : method, or list of them
        The steps that change each flow, such as "resize-flow". Some datasets bring their own, and "none" removes those.
    features : method, or list of them
        The extractor, which turns each clip or flow into an array. In a pipeline, a list gives several inputs.
    adapter : method, or list of them
        The domain adapters or scalings, which run in each fold. A list is applied in order. An input's own work on that
        input alone, before the inputs are joined.
    view : str
        The name of one of the dataset's `views`, which is read in place of its own content.
    span : "onset-apex", "apex-offset" or "onset-offset"
        The two frames of a flow, or the part of the clip that any other extractor gets. By default a flow runs from
        onset to apex, and the others get the whole clip.
    """

    preprocess: Steps = ()
    spotter: OneStep = ()
    flow: OneStep = ()
    postflow: Steps = ()
    features: Steps = ()
    adapter: Steps = ()
    view: Annotated[str, BeforeValidator(lambda view: "" if view == "none" else view)] = ""
    span: Annotated[Span | None, BeforeValidator(partial(_one_of, "span", get_args(Span)))] = None


class InputTable(_ClipStages):
    """One input of a pipeline. What it leaves out is the pipeline's.

    Attributes
    ----------
    weight : float
        Multiplies this input's features, after any scaling.
    """

    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0


class PipelineTable(_ClipStages):
    """One table under ``[pipelines]``, or ``[common]``.

    Attributes
    ----------
    inputs : table of tables
        Several inputs for one classifier, each under a name of your choice.
    augmenter : method, or list of them
        Adds flow fields to the training side of each fold. A list is applied in order.
    classifier : method
        Learns the labels in each fold. If it is left out, the last adapter's own predictions are scored.
    threshold : float
        For action units: a unit is predicted where its score is above this. By default the classifier decides.
    ensemble : list of str
        The names of other pipelines. This one then predicts by the mean of their class scores, and has no stages of its
        own.
    keep : list of "models", "embeddings" and "submission"
        What to store with the results: each fold's model, the embeddings of its test clips, or the MEGC challenges'
        tables.
    sweep : table, or list of tables
        Values to compare. Each key is a stage or STAGE.PARAMETER, and has a list of values. Every combination gets a
        row of its own.
    tune : table, or list of tables
        Values to choose from, written like `sweep`. There is one row, and `select` says how its values are chosen.
    select : "nested", "oracle" or "oracle-per-fold"
        How this pipeline's `tune` chooses. By default, as the experiment's `select` says.
    """

    inputs: dict[Annotated[str, AfterValidator(_input_name)], InputTable] = Field(default_factory=dict)
    augmenter: Steps = ()
    classifier: OneStep = ()
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    ensemble: Annotated[list[str], BeforeValidator(_as_list), AfterValidator(_members)] = Field(default_factory=list)
    keep: Annotated[
        list[Annotated[Kept, BeforeValidator(partial(_one_of, "thing to keep", get_args(Kept)))]],
        BeforeValidator(_as_list),
    ] = Field(default_factory=list)
    sweep: Points = Search()
    tune: Points = Search()
    select: Rule | None = None

    @property
    def is_ensemble(self) -> bool:
        return bool(self.ensemble) or "ensemble" in self.sweep.keys | self.tune.keys

    def given(self) -> dict[str, Any]:
        """The keys that the file has, with their checked values."""
        return {key: value for key, value in self if key in self.model_fields_set}


class DatasetOptions(Table):
    """The options that every dataset has, whatever its reader.

    Attributes
    ----------
    exclude : list of str
        The clips to leave out, as SUBJECT/CLIP or SUBJECT and, in a composite, as DATABASE or DATABASE/SUBJECT.
    skip_missing : bool
        Leave out the clips that can't be listed, such as one whose folder is missing. Otherwise they stop the run.
    optional : bool
        Leave the whole dataset out, with a note, if it has no `path` and ``--data`` gives none.
    preprocess : method, or list of them
        Steps for this dataset's frames alone, which run before the pipeline's.
    people : str
        A name for the group of people. Equal subject ids in two datasets mean one person only if both have the same
        name here.
    distinct : list of str
        Names of subjects or classes that look like other spellings of one name, but are right as they are.
    role : "test", "train" or "pretrain"
        With "test", the protocol splits the clips. With "train", they are added to every training side. With
        "pretrain", each network is first trained on them.
    views : table
        Other content for the same clips. Each name has a path, or a table of the dataset's options that differ.
    """

    exclude: Names = Field([], description='a list such as ["SUBJECT/CLIP", "SUBJECT", "DATABASE"]')
    skip_missing: bool = Field(False, description="true or false")
    optional: bool = Field(False, description="true or false")
    preprocess: Steps = ()
    people: str = Field("", description='a name such as "smic"')
    distinct: Names = Field([], description='a list such as ["s01", "others"]')
    role: Annotated[Role, BeforeValidator(partial(_one_of, "role", get_args(Role)))] = "test"
    views: dict[str, str | Path | dict[str, Any]] = Field({}, description='a table such as { second = "PATH" }')


class ExperimentFile(Table):
    """The whole file, after ``extends``.

    Attributes
    ----------
    name : str
        The name of the results' folder, and of the experiment in MLflow. In a file, the default is the file's name.
    description : str
        A line that says what the experiment is about.
    protocol : method
        How the clips are split into folds, and what is scored. By default it is "loso".
    default_spotter : method
        Finds the apex of the clips that have no annotated one. By default it is "divide-conquer".
    cluster : table
        Runs the work as batch jobs. `use` is "slurm", "pbs" or "sge", `jobs` is their number, and `cores` that of each
        job. Other keys, such as `memory` and `walltime`, go to dask-jobqueue.
    seeds : list of int
        The experiment is repeated with each seed, and the scores are averaged.
    select : "nested", "oracle" or "oracle-per-fold"
        How `tune` chooses. "nested" looks only at each fold's training side. The other two choose on the test labels,
        once or in each fold, and their rows rank apart.
    timeout : float
        The seconds that one clip or fold may take, before its row fails. By default it is a day in workers, and
        there is no limit with one job.
    datasets : table of tables
        The data. There must be at least one table, under a name of your choice.
    common : table
        The keys of a pipeline, for all pipelines that don't give their own. It can't have `ensemble` or `select`.
    pipelines : table of tables
        The methods to compare, each under a name of your choice. false drops one that comes from `extends`.
    """

    name: Annotated[str, PlainValidator(folder_name)] = "experiment"
    description: Annotated[str, PlainValidator(lambda text: str(text).strip())] = ""
    protocol: Method = None
    default_spotter: Method = None
    cluster: Method = None
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1), AfterValidator(_few_seeds)] = Field(
        [0], description="a list of whole numbers from 0 up, such as [0, 1, 2]"
    )
    select: Rule = RULES[0]
    timeout: Annotated[float | None, PlainValidator(seconds)] = None
    datasets: dict[str, Annotated[Choice, PlainValidator(Choice.parse)]] = Field(default_factory=dict)
    common: PipelineTable = Field(default_factory=PipelineTable)
    pipelines: Annotated[
        dict[str, PipelineTable],
        BeforeValidator(
            lambda own: {k: v for k, v in own.items() if v is not False} if isinstance(own, Mapping) else own
        ),
    ] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.datasets:
            raise InputError("datasets: add at least one table, headed [datasets.NAME]")
        if own := sorted(self.common.model_fields_set & {"ensemble", "select"}):
            raise InputError(f"common.{own[0]}: write this key in each pipeline that it is for")
        return self
