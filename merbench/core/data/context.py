"""The optional ``context`` argument of a stage, and what the stage reports through it."""

from __future__ import annotations

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.lettering import choose_fonts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USES = ("seed", "device")


@dataclass
class Records:
    """What is cached with a result, and passed on to those that are made from it.

    `private_figures` may show a face, so they stay on this machine. `used` has the keys of the records of what the
    methods used, and `random` says that one of them drew on the experiment's seed. `choices` are what they chose inside
    a fold, such as an epoch.
    """

    notes: list[str] = field(default_factory=list)
    metrics: list[tuple[str, float, int]] = field(default_factory=list)
    figures: dict[str, bytes] = field(default_factory=dict)
    private_figures: dict[str, bytes] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    random: bool = False
    choices: dict[str, str] = field(default_factory=dict)

    def copy(self) -> Records:
        """A copy that can be added to."""
        copied = Records()
        copied.extend(self)
        return copied

    def extend(self, other: Records) -> None:
        self.notes += other.notes
        self.metrics += other.metrics
        self.choices |= other.choices
        self.figures |= other.figures
        self.private_figures |= other.private_figures
        self.inherit(other)

    def with_choices(self, point: str) -> str:
        """Give the name of a tuned point, followed by what the methods chose."""
        return ", ".join(filter(None, [point, *(f"{name}={value}" for name, value in self.choices.items())]))

    def inherit(self, other: Records) -> None:
        """Take over what another result rests on, without its reports."""
        self.used |= other.used
        self.random |= other.random


class Context:
    """What a run tells a stage, and through which the stage reports back.

    Any method of a stage gets one if it has an argument named ``context``. In a test, ``Context()`` will do. The
    attributes can be given as keyword arguments too.

    Parameters
    ----------
    seed : int
        The seed of `rng`.
    device : str
        The PyTorch device that the stage is to use.
    precision : str
        "float32" or "bfloat16", for training a network.
    uses : names
        Which of "seed" and "device" count in the stage's cache key. Reading one that doesn't is an error.
    records : Records, optional
        Where the notes, curves and pictures are collected. By default, a new collection.
    name : str
        The stage's name, which is put before all that it reports.
    private : bool
        Whether the stage can see a face. Its pictures then stay out of MLflow.

    Attributes
    ----------
    illustrated : bool
        True in the first fold of each task. A stage that draws only then spares the run a picture for every fold.
    classes : tuple of str
        Inside a fold, the name of each label code.
    subjects, domains : int array or None
        Inside a fold, an anonymous code for the person and for the database of each training row. The codes count from
        0. They are -1 for a person who isn't known, and for an extra field that was made from no one row.
    originals : bool array or None
        Inside a fold, true for the training rows that may be validated on: the tested datasets' own clips. It is false
        for extra data, an augmenter's fields and mirror images.
    mirrored : bool
        True if the second half of the training rows are the mirror images of the first half, in the same order.
    groups : int array or None
        Inside a fold, the facial region of each feature, where the extractor says.
    """

    def __init__(
        self,
        seed: int = 0,
        device: str = "cpu",
        precision: str = "float32",
        *,
        illustrated: bool = False,
        classes: Sequence[str] = (),
        subjects: Array | None = None,
        domains: Array | None = None,
        originals: Array | None = None,
        mirrored: bool = False,
        groups: Array | None = None,
        uses: Collection[str] = USES,
        records: Records | None = None,
        name: str = "",
        private: bool = False,
    ) -> None:
        self.classes = tuple(classes)
        self.subjects = subjects
        self.domains = domains
        self.originals = originals
        self.mirrored = mirrored
        self.origins: Array | None = None
        self.groups = groups
        self.illustrated = illustrated
        self._precision = precision
        self.records = Records() if records is None else records
        self._seed = seed
        self._device = device
        self._uses = uses
        self._name = name
        self._private = private

    @cached_property
    def rng(self) -> np.random.Generator:
        """Seeded by the experiment's seed, the fold or clip, and the stage."""
        self._require("seed")
        self.records.random = True
        return np.random.default_rng(self._seed)

    @property
    def device(self) -> str:
        """The PyTorch device that ``--device`` chose. With several GPUs it is this worker's, such as ``cuda:1``."""
        self._require("device")
        return self._device

    @property
    def precision(self) -> str:
        """``bfloat16`` where the device computes in it natively and gains by that, and otherwise ``float32``."""
        self._require("device")
        return self._precision

    def note(self, text: str) -> None:
        """Tell the user something, beside the leaderboard and in ``run.json``.

        Parameters
        ----------
        text : str
            The message, as a short sentence.
        """
        self.records.notes.append(f"{self._name}: {text}" if self._name else str(text))

    def note_origins(self, rows: Sequence[int] | Array) -> None:
        """Say, in an augmenter, what its extra fields were made from. They then keep their subjects and domains.

        Parameters
        ----------
        rows : sequence of int
            For each extra field, the position of a training row.
        """
        self.origins = np.asarray(rows)

    def note_choice(self, name: str, value: object) -> None:
        """Say what was chosen inside this fold. It goes into the column ``chosen`` of ``predictions.csv``.

        Parameters
        ----------
        name : str
            What was chosen, such as "epoch".
        value : number or str
            The choice.
        """
        self.records.choices[self._qualified(name)] = str(value)

    def log_metric(self, name: str, value: float, step: int = 0) -> None:
        """Add a point to a curve in MLflow, which shows the mean over folds or clips.

        Parameters
        ----------
        name : str
            The name of the curve, such as "loss".
        value : float
            The height of the point.
        step : int
            Its place along the curve, such as the epoch.
        """
        self.records.metrics.append((self._qualified(name), float(value), int(step)))

    def log_figure(self, name: str, figure: Figure) -> None:
        """Save a Matplotlib figure with the results. It goes to MLflow unless the stage can see a face.

        Parameters
        ----------
        name : str
            The name of the picture.
        figure : Figure
            The figure. `merbench.pictures` makes some common ones.
        """
        figures = self.records.private_figures if self._private else self.records.figures
        figures[self._qualified(name)] = to_png(figure)

    def _qualified(self, name: str) -> str:
        return f"{self._name}.{name}" if self._name else name

    def _require(self, what: str) -> None:
        if what not in self._uses:
            raise RuntimeError(f'the {what} is not part of this stage\'s cache key. Add "{what}" to its `uses`.')


def to_png(figure: Figure) -> bytes:
    """Draw a `figure` as a PNG file, with fonts for all its characters."""
    choose_fonts(figure)
    figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": "merbench"})
    return png.getvalue()
