"""What every workflow begins with: a checked study, and a scheduler that can compute for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.store import Cache
from merbench.core.data.devices import JOBS_PER_GPU, Device, resolve_device
from merbench.core.data.progress import Progress
from merbench.core.engine.backends.cluster import patience
from merbench.core.engine.backends.cluster.cluster_workers import ClusterWorkers
from merbench.core.engine.backends.dispatch import Dispatcher
from merbench.core.engine.backends.workers import Setup
from merbench.core.engine.planner import Planner
from merbench.core.engine.scheduler import Scheduler
from merbench.core.experiment.choices import Choice
from merbench.core.experiment.reading import Experiment
from merbench.core.experiment.resolver import Resolver
from merbench.core.experiment.study import Study
from merbench.core.methods.registry import Registry
from merbench.core.workflows.joins import check_joins
from merbench.core.workflows.recompute import methods_named


@dataclass(frozen=True)
class Options:
    """Where and how the work is done. None of this changes a prediction, but for the device."""

    registry: Registry
    out: Path
    jobs: int = 1
    device: str = "auto"
    cluster: str | None = "none"
    jobs_per_gpu: int = JOBS_PER_GPU
    recompute: Iterable[str] = ()
    progress: Progress = field(default_factory=Progress)

    def cluster_for(self, experiment: Experiment) -> str | Choice | None:
        """Give the scheduler's address or the ``[cluster]`` table to use, or None for this machine."""
        return None if self.cluster == "none" else self.cluster or experiment.cluster

    def resolver(self, experiment: Experiment, *, read_only: bool = False) -> Resolver:
        """Open the cache, and give what configures the experiment's stages."""
        return Resolver(experiment, self.registry, Fingerprinter(Cache.open(self.out / "cache", read_only=read_only)))


class Session:
    """A study with its cache, its device and its planner."""

    def __init__(self, study: Study, resolver: Resolver, options: Options) -> None:
        self.study, self.resolver, self.options = study, resolver, options
        self.cache = resolver.prints.cache.renew(methods_named(options.recompute, study))
        self.device: Device = resolve_device(options.device, used=study.uses_device)
        self.planner = Planner(study, self.device)

    @contextmanager
    def scheduler(self) -> Iterator[Scheduler]:
        """Give a scheduler, whose workers last until the end of the block. A cluster may change the precision."""
        options, experiment = self.options, self.study.experiment
        setup = Setup(
            self.cache, self.device, options.registry.files, self.study.stages, experiment.timeout, options.jobs_per_gpu
        )
        place = options.cluster_for(experiment)
        cluster = ClusterWorkers(place, setup, options.progress, patience.DEFAULT) if place else None
        with Dispatcher(options.jobs, setup, options.progress, cluster) as dispatcher:
            if cluster and (device := cluster.settle_device()) != self.device:
                self.device, self.planner = device, Planner(self.study, device)
            scheduler = Scheduler(self.planner, self.cache, dispatcher, options.progress)
            check_joins(scheduler)
            yield scheduler
