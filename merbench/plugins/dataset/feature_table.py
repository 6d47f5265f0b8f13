"""Features, or a stack of flows, that were computed elsewhere."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from merbench import Array, InputError, Lazy, Sample
from merbench.media import ARRAY_SUFFIXES, ArrayFile, count_flows, read_flow
from merbench.plugins.dataset import clip_lists
from merbench.plugins.dataset.columns import Columns
from merbench.plugins.dataset.feature_columns import Features, bare_features, features_of
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.plugins.dataset.recordings import with_note, with_problem
from merbench.plugins.dataset.unit_labels import UNITS_COLUMN, Units, units_to_predict
from merbench.tables import Record, Table, column_key, headings_of, loose, one_error, read_sheets


@dataclass(frozen=True)
class FeatureTable:
    """One row for each clip, in an .npz or .npy file, a MATLAB file of any version, or a table such as CSV or .xlsx.

    Parameters
    ----------
    path : Path
        The file that holds the features.
    x : str or list of str, optional
        The key of the features. In a table, a list of columns or a pattern such as "lbp_*"; by default, every column
        that doesn't name or label the clips.
    y, subject, clip : str, optional
        The key or column of the labels (`y`), of the subject ids (`subject`) and of the clips' names (`clip`). You need
        them only if the file has none of the usual names.
    labels : table or "action-units", optional
        A table renames classes. With "action-units", the labels are in the column or key action_units, or AU.
        In a file of arrays they may also be 0 or 1, in a column for each of the `units` in rising order.
    people : str, optional
        Names a group of datasets whose subject ids mean the same people.
    regions : int, optional
        The features are those of so many facial regions, one after the other, as region-aware adapters need.
    table : Path, optional
        Another file with the labels and subjects. Its rows are matched by clip where both files name the clips, and
        otherwise by their order.
    form : "features" or "flow"
        With "flow", the array is a stack of flow fields, such as (N, H, W, 2) or (N, 3, H, W).
    columns : table, optional
        Your heading for some columns, such as { dataset = "Corpus" }.
    encoding : str, optional
        The encoding of a text table, such as "shift_jis". By default it is detected.
    units : list of int, optional
        The action units to predict. By default, the twelve of CD6ME.
    """

    path: Path
    x: str | tuple[str, ...] | None = None
    y: str | None = None
    subject: str | None = None
    clip: str | None = None
    labels: Literal["action-units"] | LabelMap | None = None
    people: str = ""
    regions: PositiveInt | None = None
    table: Path | None = None
    form: Literal["features", "flow"] = "features"
    columns: Columns | None = None
    encoding: str | None = None
    units: Units | None = None

    def __post_init__(self) -> None:
        units_to_predict(self.labels, self.units)

    def groups(self, length: int) -> Array | None:
        """The region of each of `length` features, if `regions` is set."""
        if self.regions and length % self.regions:
            raise InputError(f"regions: {length:,} features don't split into {self.regions} equal parts")
        return np.arange(length) // (length // self.regions) if self.regions else None

    def samples(self) -> list[Sample]:
        """A clip for each row."""
        if self.path.suffix.lower() in ARRAY_SUFFIXES:
            listed = self._from_arrays()
        elif self.form == "flow":
            raise InputError(f'form = "flow" needs an .npy, .npz or .mat file, and {self.path} is none')
        else:
            listed = self._from_table()
        return relabelled((replace(sample, people=self.people, units=self._units) for sample in listed), self.labels)

    def view_parameters(self, path: Path) -> dict[str, Any]:
        """The parameters that change for a view: another file of features for the same clips.

        Parameters
        ----------
        path : Path
            The view's file. Unless it names and labels its clips, it takes this dataset's list of them. Its rows are
            then matched by clip where both files name the clips, and otherwise by their order.
        """
        table = self.table or self.path
        clips, named = self._clips(table)
        view = replace(self, path=path, x=self._x_in(path))
        try:
            labelled, _ = self._clips(path)
        except InputError:  # It has no labels. Any other fault shows when its features are read.
            labelled = []
        if named and view._names_its_clips():
            return {"x": view.x, "table": self.table if labelled else table}
        if self.table and [clip.place for clip in clips] != [sample.place for sample in self.samples()]:
            raise InputError(
                f"{path} doesn't name its clips, and {self.path} and {self.table} list them in different orders. "
                "Give it a column or a key `clip`."
            )
        for row, clip in zip(labelled, clips, strict=False):
            if loose(row.label) != loose(clip.label):
                raise InputError(
                    f'{row.place} has the label "{row.label}", but {clip.place} "{clip.label}". Give both files one '
                    "order, or a column or a key `clip` to match them by."
                )
        return {"x": view.x, "table": table}

    def _x_in(self, path: Path) -> str | tuple[str, ...] | None:
        """`x`, unless another file can't have its features under that name."""
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return self.x if self.x in ArrayFile(path).keys else None
        return None if self.path.suffix.lower() in ARRAY_SUFFIXES or bare_features(path, self.encoding) else self.x

    def _names_its_clips(self) -> bool:
        if self.path.suffix.lower() in ARRAY_SUFFIXES:
            file = ArrayFile(self.path)
            return "clip" in clip_lists.detail_keys(
                file, {d: key for d, key in self._chosen.items() if key in file.keys}
            )
        return not bare_features(self.path, self.encoding) and self._table_of_features().has("clip")

    @property
    def _chosen(self) -> Columns:
        named = {self._label: self.y, "subject": self.subject, "clip": self.clip}
        of_units = headings_of(UNITS_COLUMN)
        columns = {UNITS_COLUMN if column_key(c) in of_units else c: name for c, name in (self.columns or {}).items()}
        return columns | {detail: name for detail, name in named.items() if name}

    @property
    def _units(self) -> tuple[int, ...]:
        return units_to_predict(self.labels, self.units)

    @property
    def _label(self) -> str:
        """The column that holds what is to be predicted."""
        return UNITS_COLUMN if self._units else "label"

    def _clips(self, path: Path) -> tuple[list[Sample], bool]:
        """The clips that a file lists, and whether it names them."""
        if path.suffix.lower() in ARRAY_SUFFIXES:
            file = ArrayFile(path)
            chosen = {self._label: file.keys[0]} if len(file.keys) == 1 else self._chosen
            keys = clip_lists.detail_keys(file, chosen, self._units)
            return clip_lists.clips_in_arrays(file, keys, self._units), "clip" in keys
        # Bare numbers are more likely to be the codes of classes than action units.
        table = _one_label_a_line(path, self.encoding) if not (self._chosen or self._units) else None
        table = table or clip_lists.read_list(path, [self._label], self._chosen, self.encoding, self._units)
        named = "clip" in self._chosen or clip_lists.names_its_clips(table)
        return clip_lists.clips_in_table(table, numbered=not named, units=self._units), named

    def _from_table(self) -> list[Sample]:
        if self.table is None:
            table = clip_lists.read_list(self.path, [self._label], self._chosen, self.encoding, self._units)
            named = "clip" in self._chosen or clip_lists.names_its_clips(table)
            clips = clip_lists.clips_in_table(table, numbered=not named, units=self._units)
            return self._filled(clips, features_of(table, self.x, clips))
        clips, named = self._clips(self.table)
        if not self.x and (features := bare_features(self.path, self.encoding)):
            return self._filled(clips, features)
        table = self._table_of_features()
        rows = clip_lists.clips_in_table(table, numbered=not table.has("clip"))
        clips = self._matched(clips, rows, by_name=named and table.has("clip"))
        return self._filled(clips, features_of(table, self.x, clips))

    def _table_of_features(self) -> Table:
        """It need not have any known heading, so its header is its first line of full width."""
        lines = [cells for sheet in read_sheets(self.path, encoding=self.encoding) for _, cells in sheet.lines[:20]]
        header = max(lines, key=lambda cells: sum(map(bool, cells)) + (not cells[0]), default=[""])
        own = {detail: name for detail, name in self._chosen.items() if column_key(name) in map(column_key, header)}
        return clip_lists.read_list(self.path, [cell for cell in header if cell][-1:], own, self.encoding, self._units)

    def _from_arrays(self) -> list[Sample]:
        if isinstance(self.x, tuple):
            raise InputError(f"x: give one key of {self.path}, not a list")
        file = ArrayFile(self.path)
        own = {detail: key for detail, key in self._chosen.items() if key in file.keys or not self.table}
        keys = clip_lists.detail_keys(file, own, self._units)
        if self.table is None:
            clips = clip_lists.clips_in_arrays(file, keys, self._units)
        else:
            clips, named = self._clips(self.table)
            if names := {detail: key for detail, key in keys.items() if detail != self._label}:
                rows = clip_lists.clips_in_arrays(file, names | {"label": next(iter(names.values()))})
                clips = self._matched(clips, rows, by_name=named and "clip" in keys)
        key = self.x or _key_of_features(file, set(keys.values()))
        if self.form == "flow":
            self._check_counts(len(clips), count_flows(self.path, key))
            return [replace(c, content=Lazy("flow", read_flow, self.path, row, key)) for row, c in enumerate(clips)]
        X = np.require(file.get(key), requirements="W")  # A mapped file is copied, since it may change.
        if X.dtype.kind not in "biuf" or X.ndim < 2:
            raise InputError(f"x: the features in {self.path} must be a matrix of numbers, with a row for each clip")
        X = X.T if X.ndim == 2 and len(X) != len(clips) == X.shape[1] else X
        if len(X) != len(clips):
            raise InputError(
                f"{self.path}: the features have the shape {X.shape}, but {self.table or 'it'} has labels for "
                f"{len(clips):,} clips"
            )
        return self._filled(clips, Features(X))

    def _matched(self, clips: list[Sample], rows: list[Sample], *, by_name: bool) -> list[Sample]:
        """The `clips` of the second file, in the order of the `rows` of features."""
        both_have = (all(s.dataset for s in (clips[0], rows[0])), all(s.subject for s in (clips[0], rows[0])), by_name)

        def name(sample: Sample) -> str:
            parts = (sample.dataset, sample.subject or "", sample.clip)
            return "/".join(loose(part) for part, used in zip(parts, both_have, strict=True) if used)

        if not by_name:
            self._check_counts(len(clips), len(rows))
            pairs = zip(rows, clips, strict=True)
            problems = [
                f"{a.place} is of {name(a)}, but {b.place} of {name(b)}" for a, b in pairs if name(a) != name(b)
            ]
            if problems:
                raise one_error([*problems[:3], "Give both files one order, or a column `clip` to match them by."])
            return [replace(clip, subject=clip.subject or row.subject) for row, clip in zip(rows, clips, strict=True)]
        listed: dict[str, list[Sample]] = {}
        for clip in clips:
            listed.setdefault(name(clip), []).append(clip)
        return [
            replace(found[0], subject=found[0].subject or row.subject)
            if len(found := listed.get(name(row), [])) == 1
            else with_problem(replace(row, label="?"), f"{self.table} has {len(found)} rows for {name(row)}, not one")
            for row in rows
        ]

    def _check_counts(self, clips: int, rows: int) -> None:
        if clips != rows:
            raise InputError(
                f"{self.path} has {self.form} for {rows:,} clips, but {self.table or 'it'} has labels for {clips:,}"
            )

    def _filled(self, clips: list[Sample], features: Features) -> list[Sample]:
        self._check_counts(len(clips), len(features.values))
        samples = []
        for row, (clip, values) in enumerate(zip(clips, features.values, strict=True)):
            problem = clip.problem or features.problems.get(row, "")
            if not problem and not np.isfinite(values).all():
                on_its_line = features.names and not self.table
                which = f"{clip.place}: the features" if on_its_line else f"{self.path}: the features of row {row + 1}"
                problem = f"{which} hold NaN or infinity. Compute them again, or remove the row."
            content = Lazy("features", np.asarray, values) if problem else values
            sample = replace(clip, content=content, columns=features.names, problem=problem)
            samples.append(with_note(sample, features.note))
        return samples


def _key_of_features(file: ArrayFile, details: set[str]) -> str:
    matrices = [key for key, a in file.numbers().items() if key not in details and a.size > max(a.shape, default=1)]
    found = [key for key in ("X", "x") if key in file.keys][:1] or (file.keys if len(file.keys) == 1 else matrices)
    if len(found) != 1:
        raise InputError(f'x: {file.path} has no key "x". It has: {", ".join(file.keys)}. Name the features with `x`.')
    return found[0]


def _one_label_a_line(path: Path, encoding: str | None) -> Table | None:
    """A list of labels without a header. A header would occur only once, and would be no number."""
    sheets = [sheet for sheet in read_sheets(path, encoding=encoding) if sheet.lines]
    if len(sheets) != 1 or any(any(cells[1:]) for _, cells in sheets[0].lines):
        return None
    first, *others = (loose(cells[0]) for _, cells in sheets[0].lines)
    if first not in others and not first.isdigit():
        return None
    return Table(["label"], [Record(sheets[0], line, cells, {"label": 0}) for line, cells in sheets[0].lines])
