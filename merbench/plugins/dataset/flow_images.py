"""Onset-to-apex flow that was saved as colour images, the form in which the MEGC 2019 composite is passed around."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from merbench import InputError, Lazy, Sample
from merbench.media import is_image, read_flow_image, visible
from merbench.plugins.dataset.columns import ALIASES, dataset_of
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import unusable
from merbench.tables import TABLE_SUFFIXES, Record, loose, read_table

_MEGC2019: LabelMap = {
    key: name for i, name in enumerate(("negative", "positive", "surprise")) for key in (str(i), name)
}


@dataclass(frozen=True)
class FlowImages:
    """Images named SUBJECT_CLIP anywhere under `path`, with red = p, green = q and blue = strain.

    `table` has the columns dataset (optional), subject, clip and label, or those four without a header. By default it
    is the one table in `path`. The values stay 0 to 255, so put "median-centre" under postflow for a method that needs
    directions. `labels` renames classes ("megc2019" names the official list's 0, 1 and 2), and `people` names a group
    of datasets whose subject ids mean the same people.
    """

    path: Path
    table: Path | None = None
    labels: Literal["megc2019"] | LabelMap | None = None
    people: str = ""

    def samples(self) -> list[Sample]:
        if not self.path.is_dir():
            raise InputError(f"path: {self.path} is a file. Give the folder that holds the images.")
        return relabelled(self._listed(), _MEGC2019 if self.labels == "megc2019" else self.labels)

    def _listed(self) -> Iterator[Sample]:
        images = defaultdict(list)
        for file in sorted(self.path.rglob("*")):
            if is_image(file):
                images[loose(file.stem)].append(file)
        order = ("dataset", "subject", "clip", "label")
        records = read_table(self.table or self._only_table(), order[1:], aliases=ALIASES, headerless=order).records
        for record in records:
            subject, clip, label = (record.text(column) for column in order[1:])
            details: dict[str, Any] = {"dataset": dataset_of(record), "people": self.people}
            try:
                content = Lazy("flow", read_flow_image, self._image(record, images))
            except InputError as error:
                yield unusable(subject, clip, label, str(error), **details)
            else:
                yield Sample(subject, clip, label, content, **details)

    def _only_table(self) -> Path:
        tables = [file for file in visible(self.path) if file.suffix.lower() in TABLE_SUFFIXES and file.name[0] != "~"]
        if len(tables) != 1:
            found = " and ".join(file.name for file in tables) or "no table"
            raise InputError(f'{self.path} holds {found}. Name the list of clips with table = "...".')
        return tables[0]

    def _image(self, record: Record, images: dict[str, list[Path]]) -> Path:
        name = f"{record.text('subject')}_{record.text('clip')}"
        found = images.get(loose(name)) or images.get(loose(f"{record.get('dataset')}_{name}"), [])
        if len(found) > 1:
            found = [file for file in found if file.stem.strip() == name] or found
        if len(found) > 1:
            found = [file for file in found if record.get("dataset") in file.relative_to(self.path).parts] or found
        if not found:
            raise record.error(f"there is no image {name}.png under {self.path}. Add it, or remove the row.")
        if len(found) > 1:
            raise record.error(f"both {found[0]} and {found[1]} could be its image. Remove one, or narrow `path`.")
        return found[0]
