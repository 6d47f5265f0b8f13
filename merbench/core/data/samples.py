"""What a dataset lists. Only the runner and the protocol see a sample; the stages get its content alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from merbench.core.data.clips import Array, Clip, Flow

Form = Literal["clip", "flow", "features"]
Role = Literal["test", "train", "pretrain"]


class Lazy:
    """Content that is loaded by ``function(*args)``, in a worker, and only if a result is missing from the cache.

    The cache knows the content by the function's source and the arguments, so pass everything that it depends on. An
    argument that is a `pathlib.Path`, or a list of them, stands for the bytes of those files.

    Parameters
    ----------
    form : "clip", "flow" or "features"
        Whether `function` returns a `Clip`, a `Flow` or an array.
    function : function
        Loads the content.
    *args
        The arguments that `function` is called with.
    """

    def __init__(self, form: Form, function: Callable[..., Any], *args: Any) -> None:
        if form not in get_args(Form):
            raise ValueError(f'the first argument of Lazy is "clip", "flow" or "features", not {form!r}')
        self.form = form
        self.function = function
        self.args = args

    def load(self) -> Any:
        """Call the function, and give its `Clip`, `Flow` or array."""
        return self.function(*self.args)


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled clip, as a dataset lists it.

    Parameters
    ----------
    subject : str or None
        The id of the person whom it shows. It is None where the data doesn't say.
    clip : str
        The clip's name. It is unique within the subject.
    label : str
        A class or, with `units`, the action units that it shows, as in ``4+7`` or ``none``.
    content : Lazy, Clip, Flow or array of features
        The data itself. With `Lazy`, it is loaded only when it is needed.
    dataset : str, optional
        The database that it comes from. By default, the name of its table in the experiment file.
    people : str, optional
        Names the group within which equal subject ids mean one person. By default, `dataset`.
    source : str, optional
        Says what the clips are, whatever their table is called, so that reports rank only like with like.
    units : tuple of int
        The action units that are to be predicted, in rising order. Without any, the label is a class.
    apex : float, optional
        The annotated apex, on the scale of the clip's `times`.
    true_flow : Lazy or Flow, optional
        The real motion from onset to apex, NaN where it is unknown.
    synthetic : bool
        Marks every result that the sample contributes to.
    note : str
        Something that the user should hear about this clip, or several things, each on a line.
    left_out : str
        Why the experiment excludes this clip. It then takes no part, and the results record that.
    problem : str
        Why the clip can't be used, such as a missing folder. The user hears of all problems at once, and no run starts
        until they are mended or the experiment leaves those clips out.
    columns : tuple of str
        The names of ready-made features, where they have any.
    intervals : Intervals, or pairs of numbers
        In a long video, the first and last frame of each event, on the scale of its `times`. An `Interval` can also
        give the event's kind, class and apex.
    length : int, optional
        How many frames the annotation spans. With `fps`, it lets the runner name a clip that is implausibly long.
    fps : float, optional
        The frames in one second, if that is known.
    place : str
        Where the clip is listed, such as a file and a line, for messages.
    domain : str
        Set by the runner: the side that the sample is on in a cross-database task.
    role : str
        Set by the runner: the ``role`` of the sample's dataset.

    Examples
    --------
    >>> import numpy as np
    >>> sample = Sample("s01", "take1", "surprise", Lazy("features", np.zeros, 3), dataset="mine")
    >>> sample.id, sample.form, sample.load().shape
    ('mine/s01/take1', 'features', (3,))
    """

    subject: str | None
    clip: str
    label: str
    content: Lazy | Clip | Flow | Array
    _: KW_ONLY
    dataset: str = ""
    people: str = ""
    source: str = ""
    units: tuple[int, ...] = ()
    apex: float | None = None
    true_flow: Lazy | Flow | None = None
    synthetic: bool = False
    note: str = ""
    left_out: str = ""
    problem: str = ""
    columns: tuple[str, ...] = ()
    intervals: tuple[tuple[float, float], ...] = ()
    length: int | None = None
    fps: float | None = None
    place: str = ""
    domain: str = ""
    role: Role = "test"

    @property
    def id(self) -> str:
        """The clip's full name, as DATASET/SUBJECT/CLIP."""
        return "/".join(part for part in (self.dataset, self.subject, self.clip) if part)

    @property
    def person(self) -> str | None:
        """The same for all of one person's clips, whichever camera or table they come from."""
        return None if self.subject is None else f"{self.people or self.dataset}/{self.subject}"

    @property
    def form(self) -> Form:
        """Where the sample enters the pipeline."""
        if isinstance(self.content, Lazy):
            return self.content.form
        if isinstance(self.content, Clip):
            return "clip"
        return "flow" if isinstance(self.content, Flow) else "features"

    def load(self) -> Any:
        """The `Clip`, `Flow` or features."""
        return loaded(self.content)


def loaded(content: object) -> Any:
    return content.load() if isinstance(content, Lazy) else content
