"""Onset-to-apex flow that was saved as colour images, the form in which the MEGC 2019 composite is passed around."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from merbench import InputError, Lazy, Sample
from merbench.media import is_image, read_flow_image, visible
from merbench.plugins.dataset.columns import Columns, listed_in
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import with_problem, without_sharing
from merbench.plugins.dataset.unit_labels import ACTION_UNITS, UNITS_COLUMN, Units, units_to_predict
from merbench.plugins.dataset.unit_table import with_units_from
from merbench.tables import TABLE_SUFFIXES, Record, column_key, headings_of, loose, name_key, read_table

_ORDER = ("dataset", "subject", "clip", "label")
_MEGC2019: LabelMap = {
    key: name for i, name in enumerate(("negative", "positive", "surprise")) for key in (str(i), name)
}


@dataclass(frozen=True)
class FlowImages:
    """Images named SUBJECT_CLIP anywhere under `path`, with red = p, green = q and blue = strain.

    The values run from 0 to 255, and the zero of the motion is lost. So each pipeline gets "median-centre" under
    postflow, unless it says postflow = "none".

    Parameters
    ----------
    path : Path
        The folder that holds the images, also in its subfolders.
    table : Path, optional
        The list of clips. It has the columns dataset (optional), subject, clip and label, or those four without a
        header. By default it is the one table in `path`.
    labels : table, "megc2019" or "action-units", optional
        A table renames classes. "megc2019" names the official list's 0, 1 and 2. With "action-units", a column
        action_units or AU takes the place of label.
    people : str, optional
        Names a group of datasets whose subject ids mean the same people.
    columns : table, optional
        Your heading for some columns, such as { label = "Mood" }.
    encoding : str, optional
        The encoding of a text table, such as "shift_jis". By default it is detected.
    units : list of int, optional
        The action units to predict. By default, the twelve of CD6ME.
    action_units : Path, optional
        A second table with the columns dataset (optional), subject, clip and action_units, if `table` has no action
        units. A clip that has no row in it is left out.
    """

    postflow: ClassVar[tuple[str, ...]] = ("median-centre",)

    path: Path
    table: Path | None = None
    labels: Literal["megc2019", "action-units"] | LabelMap | None = None
    people: str = ""
    columns: Columns | None = None
    encoding: str | None = None
    units: Units | None = None
    action_units: Path | None = None

    def __post_init__(self) -> None:
        if not units_to_predict(self.labels, self.units) and self.action_units:
            raise InputError(f'action_units: to predict those, set labels = "{ACTION_UNITS}" too')

    def samples(self) -> list[Sample]:
        """A flow for each row of the table."""
        if not self.path.is_dir():
            raise InputError(
                f"path: {self.path} is a file. Give the folder that holds the images. For a stack of flows in one "
                'file, use "feature-table" with form = "flow".'
            )
        images = defaultdict(list)
        for file in sorted(self.path.rglob("*")):
            if is_image(file):
                images[loose(file.stem)].append(file)
        samples, files = zip(*(self._with_image(sample, images) for sample in self._listed()), strict=True)
        listed = without_sharing(samples, files, "Give each its own image.")
        return relabelled(listed, _MEGC2019 if self.labels == "megc2019" else self.labels)

    def view_parameters(self, path: Path) -> dict[str, Any]:
        """The parameters that change for a view: another folder of images for the same clips.

        Parameters
        ----------
        path : Path
            The view's folder. If it holds one table, that lists its clips. Otherwise this dataset's table does.
        """
        has_its_own = path.is_dir() and len(_tables_in(path)) == 1
        return {"table": None if has_its_own else self.table or self._only_table()}

    def _listed(self) -> list[Sample]:
        units, records = units_to_predict(self.labels, self.units), self._records()
        if not self.action_units:
            return [listed_in(record, record.get("clip"), self.people, _ORDER[1:], units) for record in records]
        clips = [listed_in(record, record.get("clip"), self.people, _ORDER[1:3]) for record in records]
        return with_units_from(clips, self.action_units, units, self._columns(of_units=True), self.encoding)

    def _records(self) -> list[Record]:
        path, encoding = self.table or self._only_table(), self.encoding
        columns = self._columns(of_units=False) if self.action_units else self.columns
        required = _ORDER[1:3] if self.labels == ACTION_UNITS else _ORDER[1:]
        optional = ("dataset", UNITS_COLUMN) if self.labels == ACTION_UNITS else ("dataset",)
        table = read_table(path, required, optional=optional, columns=columns, encoding=encoding, headerless=_ORDER)
        if self.labels == ACTION_UNITS and not self.action_units and not table.has(UNITS_COLUMN):
            raise InputError(
                f'{path} has no column action_units or AU. Name a second table that has, with action_units = "..." '
                "or with --data NAME.action_units=PATH."
            )
        return table.records

    def _columns(self, *, of_units: bool) -> Columns:
        """The user's heading for the action units, or those for all other columns."""
        chosen = (self.columns or {}).items()
        return {name: own for name, own in chosen if (column_key(name) in headings_of(UNITS_COLUMN)) == of_units}

    def _only_table(self) -> Path:
        tables = _tables_in(self.path)
        if len(tables) != 1:
            found = " and ".join(file.name for file in tables) or "no table"
            raise InputError(f'{self.path} holds {found}. Name the list of clips with table = "...".')
        return tables[0]

    def _with_image(self, sample: Sample, images: dict[str, list[Path]]) -> tuple[Sample, Path | None]:
        dataset, name = name_key(sample.dataset), f"{name_key(sample.subject or '')}_{name_key(sample.clip)}"
        found = images.get(loose(name)) or images.get(loose(f"{dataset}_{name}"), [])
        found = [file for file in found if name_key(file.stem) == name] or found
        found = [file for file in found if dataset in map(name_key, file.relative_to(self.path).parts)] or found
        if sample.problem or not found:
            missing = f"there is no image {sample.subject}_{sample.clip}.png under {self.path}"
            return with_problem(sample, f"{missing}. Add it, or remove the row."), None
        if len(found) > 1:
            both = f"both {found[0]} and {found[1]} could be its image"
            return with_problem(sample, f"{both}. Remove one, or narrow `path`."), None
        return replace(sample, content=Lazy("flow", read_flow_image, found[0])), found[0]


def _tables_in(folder: Path) -> list[Path]:
    return [file for file in visible(folder) if file.suffix.lower() in TABLE_SUFFIXES]
