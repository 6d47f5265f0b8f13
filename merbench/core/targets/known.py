"""Every target, by the name that a protocol gives as ``evaluates``."""

from merbench.core.targets.apex import Apex
from merbench.core.targets.base import Target
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.flow import FlowField
from merbench.core.targets.intervals import Intervals

TARGETS: dict[str, Target] = {target.name: target for target in (CLASSES, Apex(), FlowField(), Intervals())}
