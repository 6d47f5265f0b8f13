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
from merbench.tables import TABLE_SUFFIXES, Record, loose, name_key, read_table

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
    table : Path, optional
        It has the columns dataset (optional), subject, clip and label, or those four without a header. By default it is
        the one table in `path`.
    labels : table or "megc2019", optional
        Renames classes. "megc2019" names the official list's 0, 1 and 2.
    people : str, optional
        Names a group of datasets whose subject ids mean the same people.
    columns : table, optional
        Your heading for some columns, such as { label = "Mood" }.
    encoding : str, optional
        That of a text table, such as "shift_jis". By default it is detected.
    """

    postflow: ClassVar[tuple[str, ...]] = ("median-centre",)

    path: Path
    table: Path | None = None
    labels: Literal["megc2019"] | LabelMap | None = None
    people: str = ""
    columns: Columns | None = None
    encoding: str | None = None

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
        samples, files = zip(*(self._sample(record, images) for record in self._records()), strict=True)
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

    def _records(self) -> list[Record]:
        table, columns, encoding = self.table or self._only_table(), self.columns, self.encoding
        return read_table(
            table, _ORDER[1:], optional=_ORDER[:1], columns=columns, encoding=encoding, headerless=_ORDER
        ).records

    def _only_table(self) -> Path:
        tables = _tables_in(self.path)
        if len(tables) != 1:
            found = " and ".join(file.name for file in tables) or "no table"
            raise InputError(f'{self.path} holds {found}. Name the list of clips with table = "...".')
        return tables[0]

    def _sample(self, record: Record, images: dict[str, list[Path]]) -> tuple[Sample, Path | None]:
        sample = listed_in(record, record.get("clip"), self.people, _ORDER[1:])
        dataset, name = name_key(sample.dataset), f"{name_key(record.get('subject'))}_{name_key(sample.clip)}"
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
