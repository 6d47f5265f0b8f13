"""Features that were computed elsewhere."""

import zipfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from merbench import Array, InputError, Sample
from merbench.plugins.dataset.labels import LabelMap, relabelled
from merbench.tables import column_key, read_table


@dataclass(frozen=True)
class FeatureTable:
    """One row for each clip, in an .npz file, a MATLAB file of any version, or a table such as CSV or .xlsx.

    `x`, `y`, `subject` and `clip` are the keys or columns; the last two are also found under those very names. In a
    table, `x` is a list of columns, a pattern such as "lbp_*", or by default every other column. `labels` renames
    classes, and `people` names a group of datasets whose subject ids mean the same people. `regions` says that the
    features are those of so many facial regions, one after the other, as region-aware adapters need.
    """

    path: Path
    x: str | tuple[str, ...] | None = None
    y: str | None = None
    subject: str | None = None
    clip: str | None = None
    labels: LabelMap | None = None
    people: str = ""
    regions: PositiveInt | None = None

    def groups(self, length: int) -> Array | None:
        if self.regions and length % self.regions:
            raise InputError(f"regions: {length:,} features don't split into {self.regions} equal parts")
        return np.arange(length) // (length // self.regions) if self.regions else None

    def samples(self) -> list[Sample]:
        X, columns = self._from_arrays() if self.path.suffix.lower() in (".npz", ".mat") else self._from_table()
        clips = columns.get("clip") or [str(row + 1) for row in range(len(X))]
        if (bad := np.flatnonzero(~np.isfinite(X.reshape(len(X), -1)).all(axis=1))).size:
            raise InputError(
                f"{self.path}: the features of row {bad[0] + 1} hold NaN or infinity ({bad.size} rows do). "
                "Compute them again, or remove those rows."
            )
        subjects, datasets = columns.get("subject") or [None] * len(X), columns.get("dataset") or [""] * len(X)
        names = tuple(columns.get("names", ()))
        rows = zip(subjects, clips, columns["y"], X, datasets, strict=True)
        return relabelled(
            (Sample(*row[:4], dataset=row[4], people=self.people, columns=names) for row in rows), self.labels
        )

    def _wanted(self, available: set[str], label: str) -> dict[str, str]:
        """The key or column of each detail that the file has."""
        named = {"y": self.y or label, "subject": self.subject, "clip": self.clip, "dataset": None}
        return {detail: name or detail for detail, name in named.items() if name or detail in available}

    def _from_table(self) -> tuple[Array, dict[str, list[Any]]]:
        table = read_table(self.path, [name for name in (self.y or "label", self.subject, self.clip) if name])
        wanted = self._wanted(set(map(column_key, table.header)), "label")
        details = {table.records[0].positions[column_key(name)] for name in wanted.values()}
        # A column without a heading is the row number that pandas and R write, and that often follows the label.
        others = {
            i: name for i, name in enumerate(table.header) if i not in details and name and name[:8] != "Unnamed:"
        }
        chosen = [] if self.x else list(others)
        for pattern in [self.x] if isinstance(self.x, str) else self.x or ():
            matches = [i for i, name in others.items() if column_key(name) == column_key(pattern)]
            matches = matches or [i for i, name in others.items() if fnmatchcase(name.casefold(), pattern.casefold())]
            if not matches:
                raise InputError(
                    f'x: {self.path} has no feature column "{pattern}". A pattern is written "{pattern}*".'
                )
            chosen += matches
        if not chosen:
            raise InputError(f"{self.path} has no columns of features")
        padded = ((record, record.cells + [""] * len(table.header)) for record in table.records)
        try:
            X = np.array([[record.to_number(cells[i], others[i]) for i in chosen] for record, cells in padded])
        except InputError as error:
            raise InputError(
                f"{error}. Mend it or, if that column is no feature, name the features with `x`."
            ) from None
        columns = {detail: [record.text(name) for record in table.records] for detail, name in wanted.items()}
        return X, columns | {"names": [column_key(others[i]) for i in chosen]}

    def _from_arrays(self) -> tuple[Array, dict[str, list[Any]]]:
        if isinstance(self.x, tuple):
            raise InputError(f"x: give one key of {self.path}, not a list")
        arrays = _Arrays(self.path)
        X = arrays.get("x", self.x or ("X" if "X" in arrays.keys else "x"))
        wanted = self._wanted(set(arrays.keys), "y")
        columns = {detail: _texts(arrays.get(detail, key), f"{self.path}: {key}") for detail, key in wanted.items()}
        rows = len(columns["y"])
        if X.ndim == 2 and len(X) != rows:
            X = X.T
        if X.dtype.kind not in "biuf" or X.ndim < 2:
            raise InputError(f"x: the features in {self.path} must be a matrix of numbers, with a row for each clip")
        if len(X) != rows or any(len(values) != rows for values in columns.values()):
            lengths = ", ".join(f"{wanted[detail]} has {len(values)} values" for detail, values in columns.items())
            raise InputError(f"{self.path}: the features have the shape {X.shape}, but {lengths}")
        return X, columns


class _Arrays:
    """The named arrays of a file. Nothing is ever unpickled."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._arrays = _read_npz(path) if path.suffix.lower() == ".npz" else _read_mat(path)
        except Exception as error:  # Each of the three libraries has several errors for a damaged file.
            raise InputError(f"{path} can't be read: {error}") from None
        self.keys = list(self._arrays)

    def get(self, option: str, key: str) -> Array:
        if key not in self._arrays:
            raise InputError(f'{option}: {self._path} has no key "{key}". It has: {", ".join(self.keys)}.')
        if (array := self._arrays[key]) is None:
            raise InputError(
                f'{option}: "{key}" in {self._path} holds pickled objects, which could run code. '
                "Save it as a plain array, with .astype(str) or .astype(float)."
            )
        return array


def _read_npz(path: Path) -> dict[str, Array | None]:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz archive")
    arrays: dict[str, Array | None] = {}
    with np.load(path, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                arrays[key] = archive[key]
            except ValueError:
                arrays[key] = None
    return arrays


def _read_mat(path: Path) -> dict[str, Array | None]:
    import h5py
    from scipy.io import loadmat

    if not h5py.is_hdf5(path):
        stored = {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
        return {key: value.toarray() if hasattr(value, "toarray") else value for key, value in stored.items()}

    def read(item: Any) -> Array:
        # Version 7.3 stores arrays transposed, text as character codes, and cells as references.
        if item.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in item[()].T])
        if h5py.check_ref_dtype(item.dtype):
            return np.array([read(item.file[reference]).item() for reference in item[()].ravel()])
        return item[()].T

    with h5py.File(path) as file:
        return {key: read(item) for key, item in file.items() if isinstance(item, h5py.Dataset)}


def _texts(values: Array, where: str) -> list[str]:
    if values.size != max(values.shape, default=0):
        raise InputError(f"{where} must be one value for each clip, not an array of the shape {values.shape}")
    texts = []
    for row, cell in enumerate(values.ravel(), 1):
        value = np.asarray(cell).item() if np.size(cell) == 1 else ""
        if value == "" or value != value:
            raise InputError(f"{where} has no value in row {row}")
        value = value.decode() if isinstance(value, bytes) else value
        texts.append(str(int(value) if isinstance(value, float) and value.is_integer() else value).strip())
    return texts
