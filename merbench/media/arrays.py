"""Reads the arrays in NumPy's files, and in MATLAB's files of any version. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from merbench import Array, InputError

ARRAY_SUFFIXES = frozenset({".mat", ".npy", ".npz"})
"""The endings of the files that `ArrayFile` reads."""
_PICKLED = "holds pickled objects, which could run code. Save it as a plain array, with .astype(str) or .astype(float)."
_MATLAB_OBJECT = "is a MATLAB object, such as a string or a table. Save it as a matrix, or with cellstr(...)."

# An array, or else why it can't be read.
_Entry = tuple[str, Array | str]


class ArrayFile:
    """The named arrays of a file. The field of a MATLAB struct is named ``struct.field``.

    Parameters
    ----------
    path : Path
        An ``.npz`` or ``.mat`` file, or an ``.npy`` file, whose one array has the name of the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        read = {".npy": _read_npy, ".npz": _read_npz}.get(path.suffix.lower(), _read_mat)
        try:
            self._entries = dict(read(path))
        except Exception as error:  # Each of the three libraries has several errors for a damaged file.
            raise InputError(f"{path} can't be read: {error}") from None
        self.keys = list(self._entries)

    def get(self, key: str) -> Array:
        """Give one array. Raises `InputError` if it is missing or can't be read.

        Parameters
        ----------
        key : str
            The array's name, which is one of `keys`.
        """
        if key not in self._entries:
            raise InputError(f'{self.path} has no key "{key}". It has: {", ".join(self.keys)}.')
        if isinstance(array := self._entries[key], str):
            raise InputError(f'"{key}" in {self.path} {array}')
        return array

    def numbers(self) -> dict[str, Array]:
        """The arrays that hold numbers, by key."""
        return {key: a for key, a in self._entries.items() if not isinstance(a, str) and a.dtype.kind in "biuf"}


def _read_npy(path: Path) -> Iterator[_Entry]:
    try:
        # Mapped, so that one flow of a large stack can be read without the others.
        yield path.stem, np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        yield path.stem, _PICKLED


def _read_npz(path: Path) -> Iterator[_Entry]:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not an .npz archive")
    with np.load(path, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                yield key, archive[key]
            except ValueError:
                yield key, _PICKLED


def _read_mat(path: Path) -> Iterator[_Entry]:
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            for key in file:
                yield from () if key.startswith("#") else _from_hdf5(key, file[key])
    else:
        for key, value in loadmat(path).items():
            yield from () if key.startswith("__") else _from_older_matlab(key, value)


def _from_older_matlab(key: str, value: Any) -> Iterator[_Entry]:
    from scipy.io.matlab import MatlabOpaque

    if isinstance(value, MatlabOpaque):
        yield key, _MATLAB_OBJECT
    elif value.dtype.names:
        for field in value.dtype.names:
            inner = value[field]
            yield from _from_older_matlab(f"{key}.{field}", inner.item() if inner.size == 1 else inner)
    elif value.dtype == object:
        yield key, _from_cells(list(value.ravel()), value.shape)
    else:
        yield key, value.toarray() if hasattr(value, "toarray") else value


def _from_hdf5(key: str, item: Any) -> Iterator[_Entry]:
    """Version 7.3 stores arrays transposed, text as character codes, and cells as references."""
    import h5py
    from scipy.sparse import csc_array

    if "MATLAB_object_decode" in item.attrs:
        yield key, _MATLAB_OBJECT
    elif "MATLAB_sparse" in item.attrs:
        values, rows, starts = (item[name][()] if name in item else np.empty(0, int) for name in ("data", "ir", "jc"))
        yield key, csc_array((values, rows, starts), (int(item.attrs["MATLAB_sparse"]), len(starts) - 1)).toarray()
    elif isinstance(item, h5py.Group):
        for field in item:
            yield from _from_hdf5(f"{key}.{field}", item[field])
    elif item.attrs.get("MATLAB_empty"):
        yield key, np.empty(0)
    elif item.attrs.get("MATLAB_class") in (b"char", "char"):
        yield key, np.array(["".join(map(chr, row)) for row in np.atleast_2d(item[()].T)])
    elif h5py.check_ref_dtype(item.dtype):
        references = item[()].T
        cells = [dict(_from_hdf5(key, item.file[reference])).get(key, "") for reference in references.ravel()]
        yield key, _MATLAB_OBJECT if any(isinstance(c, str) for c in cells) else _from_cells(cells, references.shape)
    else:
        yield key, np.asarray(item[()]).T


def _from_cells(cells: list[Any], shape: tuple[int, ...]) -> Array:
    """A list of equal matrices becomes one array, with the list as its first axis."""
    is_list = len(cells) == max(shape, default=0)
    if is_list and len({cell.shape for cell in cells}) == 1 and cells[0].size > 1 and cells[0].dtype.kind in "biuf":
        return np.stack([np.squeeze(cell) for cell in cells])
    return np.fromiter(cells, object, len(cells)).reshape(shape)
