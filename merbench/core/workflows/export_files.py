"""The files and the table of an export."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from merbench.core.data.clips import Array, Clip, Flow
from merbench.core.data.errors import MethodError
from merbench.core.data.samples import Sample
from merbench.core.data.storage import UniqueNames, safe_name, writing
from merbench.core.results.files import to_csv

TABLE, FEATURES = "clips.csv", "features.npz"


def names_of(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """A table can't say that two datasets show the same people. So such datasets become one, named by its group.

    That is safe also for a reader of the bare table, who doesn't know of ``people``.
    """
    datasets = defaultdict(set)
    for sample in samples:
        datasets[sample.person].add(sample.dataset)
    shared = {name for person, names in datasets.items() if person and len(names) > 1 for name in names}
    names = {
        "dataset": [s.people or s.dataset if s.dataset in shared else s.dataset for s in samples],
        "subject": [s.subject or "" for s in samples],
        "clip": [f"{s.dataset}-{s.clip}" if s.dataset in shared else s.clip for s in samples],
        "action_units" if samples[0].units else "label": [s.label for s in samples],
    }
    return {column: own for column, own in names.items() if any(own)}


def write_features(draft: Path, table: pd.DataFrame, values: Iterator[Array], *, single: bool) -> None:
    """Write one file, or a folder with the features and the table."""
    rows = list(values)
    if len(shapes := {row.shape for row in rows}) > 1:
        raise MethodError(f"the clips' features differ in shape: {' and '.join(map(str, sorted(shapes)[:2]))}")
    if draft.suffix.lower() == ".csv":
        features = pd.DataFrame(np.reshape(rows, (len(rows), -1)).astype(np.float64)).add_prefix("f")
        draft.write_bytes(to_csv(table.join(features)).encode())
        return
    with (draft if single else draft / FEATURES).open("wb") as file:
        columns = {name: column.to_numpy(dtype=str) for name, column in table.items()}
        np.savez(file, allow_pickle=False, X=np.stack(rows), **columns)
    if not single:
        (draft / TABLE).write_bytes(to_csv(table).encode())


class ClipFiles:
    """Writes each clip's files into a `folder`, if there is one, and gives its further cells of the table."""

    def __init__(self, folder: Path | None, *, key_frames: bool) -> None:
        self.masked = False
        self._folder, self._key_frames, self._names = folder, key_frames, UniqueNames()

    def write(self, sample: Sample, value: Clip | Flow) -> dict[str, Any]:
        parts = (sample.dataset, sample.subject, sample.clip)
        name = self._names.claim("/".join(safe_name(part) for part in parts if part))
        if self._folder:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.masked |= value.mask is not None
        return self._flow(name, value) if isinstance(value, Flow) else self._clip(name, value)

    def _flow(self, name: str, flow: Flow) -> dict[str, Any]:
        assert self._folder
        np.save(
            self._folder / f"{name}.npy", flow.field if flow.strain is None else np.dstack([flow.field, flow.strain])
        )
        return {"path": f"{name}.npy"}

    def _clip(self, name: str, clip: Clip) -> dict[str, Any]:
        from PIL import Image

        kept = sorted({0, clip.apex or 0, len(clip) - 1}) if self._key_frames else list(range(len(clip)))
        # Frames keep their numbers in the source, unless a step has made new ones between those.
        numbers = clip.times.round().astype(int)
        if self._folder and (numbers[0] < 0 or (np.diff(numbers[kept]) < 1).any()):
            numbers = np.arange(len(clip))
        cells = {"onset": numbers[0], "apex": numbers[clip.apex], "offset": numbers[-1], "fps": clip.fps}
        if not self._folder:
            return cells
        (self._folder / name).mkdir()
        for t in kept:
            Image.fromarray(clip.frames[t]).save(self._folder / name / f"{numbers[t]:06}.png", compress_level=1)
        if clip.landmarks is None:
            return cells | {"path": name}
        np.save(self._folder / f"{name}.landmarks.npy", clip.landmarks)
        return cells | {"path": name, "landmarks": f"{name}.landmarks.npy"}


@contextmanager
def appearing(to: Path, *, single: bool) -> Iterator[Path]:
    """Give a place to write, which becomes `to` only once all is there."""
    with writing(to):
        to.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=to.parent) as folder:
            draft = Path(folder, f"draft{to.suffix}" if single else "draft")
            if not single:
                draft.mkdir()
            yield draft
            if single or not to.exists():
                draft.rename(to)
            else:  # An empty folder may be where the user's shell is.
                for item in draft.iterdir():
                    item.rename(to / item.name)
