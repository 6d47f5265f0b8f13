"""Compiles a pipeline to its graph of nodes. The graph is the same for every clip, fold and seed."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from merbench.core.engine.nodes.augmenting import Augment, ExtractExtra, WithMirrorImages
from merbench.core.engine.nodes.each_label import AllLabels, ClassifyOneLabel, OneLabel, Threshold
from merbench.core.engine.nodes.joining import Collect, Join
from merbench.core.engine.nodes.per_clip import (
    ClipNode,
    Cut,
    EstimateFlow,
    EstimateSequence,
    Extract,
    Postflow,
    Preprocess,
    Spot,
    Start,
    WithApex,
)
from merbench.core.engine.nodes.per_fold import FoldNode, Gather
from merbench.core.engine.nodes.predicting import AdaptersAnswer, Classify, Pretrain
from merbench.core.engine.nodes.transforming import Adapt, FitFeatures, Project, Regions
from merbench.core.engine.stacks import matrix_of
from merbench.core.experiment.pipeline import Input, Pipeline
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import AdapterTraits, ClassifierTraits
from merbench.core.targets.base import TrainedTarget
from merbench.core.targets.classes import CLASSES


def frames_of(part: Input) -> ClipNode:
    """Give the node of an input's preprocessed clip."""
    node: ClipNode = Start()
    for stage in part.preprocess:
        node = Preprocess((node,), stage)
    return node


def apex_of(part: Input) -> ClipNode:
    """Give the node of its apex: the annotated one, unless it names a spotter."""
    return Spot((frames_of(part),), part.spotter or part.fallback_spotter, unless_annotated=not part.spotter)


def clip_of(part: Input, beside: int = 0) -> ClipNode:
    """Give the node of its preprocessed clip, with the apex if it needs one."""
    return WithApex((frames_of(part), apex_of(part)), beside=beside) if part.needs_apex else frames_of(part)


def flow_of(part: Input, *, beside: int = 0, timed: bool = False) -> ClipNode:
    """Give the node of its flow, or of the sequence of flows if its extractor takes one."""
    node: ClipNode = Start()
    if part.flow and part.features and part.consumes == "flow-sequence":
        node = EstimateSequence((_spanned(part),), part.flow, part.features.traits.from_onset)
    elif part.flow:
        node = EstimateFlow((clip_of(part, beside),), part.flow, part.span or "onset-apex", timed)
    for stage in part.postflow:
        node = Postflow((node,), stage)
    return node


def features_of(part: Input, *, derive_strain: bool = False, mirrored: bool = False) -> ClipNode:
    """Give the node of what its extractor makes of each clip."""
    if part.features is None:
        return Start()
    source = _spanned(part) if part.consumes == "clip" else flow_of(part)
    filmed = (_spanned(part),) if part.features.traits.takes_clip else ()
    return Extract((source, *filmed), part.features, derive_strain, mirrored)


def _spanned(part: Input) -> ClipNode:
    if part.span in ("onset-apex", "apex-offset"):
        return Cut((clip_of(part),), span=part.span)
    return clip_of(part) if part.consumes == "clip" else frames_of(part)


@dataclass(frozen=True)
class Compiler:
    """Lays out the nodes that run in each fold.

    Attributes
    ----------
    shares_matrix : bool
        Whether a classifier's pairwise matrix may be computed once over all clips.
    pretrains : bool
        Whether there is data to pretrain on.
    saved_as : str or None
        What the places of its states start with, if the graph is that of a saved model.
    embeds : bool
        Whether the test rows' embeddings are wanted.
    derive_strain : bool
        Whether a saved model was trained beside extra fields.
    trains : bool
        False for a saved model, which has no training side to mirror.
    """

    target: TrainedTarget
    shares_matrix: bool = False
    pretrains: bool = False
    saved_as: str | None = None
    embeds: bool = False
    derive_strain: bool = False
    trains: bool = True

    def predictions(self, pipeline: Pipeline) -> FoldNode:
        """Give the node that answers for the test rows."""
        rows, classifier = self.rows(pipeline), pipeline.classifier
        if classifier is None:
            return AdaptersAnswer((rows,), title=pipeline.adapter[-1].title, embeds=self.embeds)
        rows, starts = self._with_matrix(rows, pipeline), self._pretraining(pipeline)
        if self.target.multilabel and not classifier.traits.multilabel:
            node: FoldNode = self._copy_for_each_label(rows, starts, classifier)
        else:
            place = self._place("classifier")
            node = Classify((rows, *starts), classifier, place=place, target=self.target, embeds=self.embeds)
        return node if pipeline.threshold is None else Threshold((node,), level=pipeline.threshold)

    def rows(self, pipeline: Pipeline) -> FoldNode:
        """Give the node of what the classifier gets. Without one, inputs stay apart unless an adapter follows."""
        classifier = pipeline.classifier and (pipeline.classifier.name, pipeline.classifier.traits)
        if (
            rows := self._known.get(memo := (pipeline.inputs, pipeline.augmenter, pipeline.adapter, classifier))
        ) is None:
            rows = self._known[memo] = self._rows(pipeline)
        return rows

    @cached_property
    def _known(self) -> dict[Hashable, FoldNode]:
        """The rows of a sweep over a classifier's parameters share all the nodes before it."""
        return {}

    def _rows(self, pipeline: Pipeline) -> FoldNode:
        inputs, classifier = pipeline.inputs, pipeline.classifier
        nodes = tuple(self.input(pipeline, position) for position in range(len(inputs)))
        names, weights = tuple(part.key for part in inputs), tuple(part.weight for part in inputs)
        apart = classifier.traits.consumes == "inputs" if classifier else len(inputs) > 1 and not pipeline.adapter
        if apart and not pipeline.adapter:
            return Collect(nodes, names=names, weights=weights)
        if len(inputs) == 1 and weights == (1,):
            (joined,) = nodes
        else:
            for_stacks = classifier.name if classifier and classifier.traits.consumes == "stacks" else ""
            joined = Join(nodes, names=names, weights=weights, for_stacks=for_stacks, place=self._place("join"))
        node = self._adapted(joined, pipeline.adapter, "")
        if any(stage.traits.transductive for stage in pipeline.adapter):
            node = Project((node, joined))
        return Collect((node,), names=names, weights=(1,)) if apart else node

    def input(self, pipeline: Pipeline, position: int) -> FoldNode:
        """Give the node of one input's rows."""
        part = pipeline.inputs[position]
        extractor, prefix = part.features, f"input {position} " if part.name else ""
        node = self._extracted(pipeline, part)
        if self.trains and pipeline.classifier and pipeline.classifier.traits.wants_mirror_images:
            node = WithMirrorImages((node, self._extracted(pipeline, part, mirrored=True)))
        if extractor and extractor.traits.learns:
            node = FitFeatures((node,), extractor, place=self._place(f"{prefix}features"))
        elif extractor and extractor.traits.has_groups and self._asks_for_regions(pipeline):
            node = Regions((node,), extractor)
        return self._adapted(node, part.adapter, prefix)

    def _pretraining(self, pipeline: Pipeline) -> list[FoldNode]:
        if not (self.pretrains and pipeline.classifier and pipeline.classifier.traits.pretrains):
            return []
        plain = replace(self, saved_as=None, derive_strain=bool(pipeline.augmenter))
        return [Pretrain((plain.rows(replace(pipeline, augmenter=())),), pipeline.classifier)]

    def _copy_for_each_label(
        self, rows: FoldNode, starts: list[FoldNode], classifier: Stage[ClassifierTraits]
    ) -> FoldNode:
        copies = [
            ClassifyOneLabel(
                (OneLabel((rows,), column=column), *starts),
                classifier,
                place=self._place(f"classifier of {title}"),
                target=CLASSES,
                embeds=self.embeds and classifier.traits.embeds,
                column=column,
                title=title,
            )
            for column, title in enumerate(self.target.label_names)
        ]
        return AllLabels((*copies, *([rows] if self.embeds else [])), embeds=self.embeds)

    def _extracted(self, pipeline: Pipeline, part: Input, *, mirrored: bool = False) -> FoldNode:
        """What the extractor makes of the real clips, and of the augmenters' fields."""
        source = features_of(part, derive_strain=self.derive_strain or bool(pipeline.augmenter), mirrored=mirrored)
        node = Gather(source=source, view=part.view, pictures=not part.features or part.consumes == "clip")
        if not pipeline.augmenter:
            return node
        fields = Gather(source=flow_of(part), view=part.view)
        others: list[FoldNode] = [
            Gather(source=flow_of(part, beside=offset), view=part.view)
            for offset in pipeline.augmenter[0].traits.apex_offsets
        ]
        for number, augmenter in enumerate(pipeline.augmenter):
            others = [Augment((fields, *others), augmenter, number)]
        return ExtractExtra((node, others[0], fields), part.features, mirrored)

    def _adapted(self, node: FoldNode, adapters: tuple[Stage[AdapterTraits], ...], prefix: str) -> FoldNode:
        for position, adapter in enumerate(adapters):
            node = Adapt((node,), adapter, place=self._place(f"{prefix}adapter {position}"), part=f"{prefix}{position}")
        return node

    def _with_matrix(self, node: FoldNode, pipeline: Pipeline) -> FoldNode:
        """The matrix can be shared only if no fold changes the rows."""
        assert pipeline.classifier
        traits = pipeline.classifier.traits
        if not self.shares_matrix or not traits.pairwise_name or self.saved_as is not None:
            return node
        if isinstance(node, Regions) and isinstance(gather := node.inputs[0], Gather):
            return replace(node, inputs=(replace(gather, pairwise=pipeline.classifier),))
        if isinstance(node, Gather):
            reads = traits.reads_features or self.embeds or bool(traits.scorer and not traits.scorer_takes_pairwise)
            if (memo := (node, reads, matrix_of(pipeline.classifier))) not in self._known:
                self._known[memo] = replace(node, pairwise=pipeline.classifier, blank=not reads)
            return self._known[memo]
        return node

    def _place(self, name: str) -> str:
        return "" if self.saved_as is None else f"{self.saved_as}{name}"

    @staticmethod
    def _asks_for_regions(pipeline: Pipeline) -> bool:
        """They reach a stage through its context."""
        return bool(pipeline.adapters) or pipeline.classifier is None or pipeline.classifier.traits.reports
