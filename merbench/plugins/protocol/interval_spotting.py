"""The protocols of the MEGC challenges on long videos."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import Field

from merbench import Fold, Sample
from merbench.plugins.protocol.loso import LOSO


@dataclass(frozen=True)
class IntervalSpotting:
    """Ranks spotters on a dataset's whole videos, also those without any event. Counts are pooled.

    It leaves one subject out, which matters to a spotter that learns or is tuned. A true event and a spotted interval
    are matched one to one. Where the events are micro- and macro-expressions, only those of one kind match.

    Parameters
    ----------
    overlap : float
        The intersection over union with a true event at which a spotted interval is a hit.
    """

    evaluates: ClassVar[str] = "intervals"

    overlap: Annotated[float, Field(gt=0, le=1)] = 0.5

    def folds(self, samples: Sequence[Sample]) -> Iterator[Fold]:
        """Give a fold for each person among the `samples`, or one without a training side if there are no two."""
        people = {sample.person for sample in samples}
        if None in people or len(people) < 2:
            yield Fold("all", [], range(len(samples)))
        else:
            yield from LOSO().folds(samples)


@dataclass(frozen=True)
class SpotThenRecognise(IntervalSpotting):
    """A spotter finds intervals, and the usual chain names the class of each. One subject is left out.

    Rows rank by STRS: the F1 of spotting, times the F1 of the classes of the hits. The pipeline's `preprocess` and
    `spotter` work on the whole video. Its other stages learn from the annotated events of the training videos.

    Parameters
    ----------
    classes : list of str, optional
        The classes that are learnt and scored; by default, all. An event of another class counts only for spotting.
    """

    evaluates: ClassVar[str] = "named-intervals"

    classes: tuple[str, ...] = ()
