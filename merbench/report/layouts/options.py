"""What a user may ask of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from merbench.core.data.errors import InputError, suggest


@dataclass(frozen=True)
class Options:
    """The parameters of `merbench.table`, which describes them."""

    pipelines: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    rows: str | None = None
    columns: str | None = None
    intervals: bool = False
    spread: bool = True
    published: bool = True
    percent: bool | None = None
    decimals: int | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    width: float | None = None

    def __post_init__(self) -> None:
        if self.decimals is not None and self.decimals not in range(9):
            raise InputError(f"--decimals {self.decimals}: give a whole number from 0 to 8")
        if self.width is not None and not 80 <= self.width <= 500:
            raise InputError(f"--width {self.width:g}: give the width of the text in millimetres, from 80 to 500")

    def chosen_scores(self, known: Iterable[str], default: Iterable[str]) -> list[str]:
        """Give the scores that were asked for, which must be among the `known` ones, or else the `default` ones."""
        spellings = {name.lower(): name for name in known}
        for score in self.scores:
            if score.lower() not in spellings:
                raise InputError(f'--score: this table has no score "{score}". {suggest(score, spellings.values())}')
        return list(dict.fromkeys(spellings[score.lower()] for score in self.scores)) or list(default)

    def position(self, *names: str) -> int | None:
        """Give the place among `pipelines` of a row that goes by those `names`, or None if it is not wanted."""
        if not self.pipelines:
            return 0
        return next((i for i, wanted in enumerate(self.pipelines) if wanted in names), None)
