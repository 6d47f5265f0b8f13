"""One entry of the cache as a file: a checksum, a line of JSON, and then the bytes of each array.

Most entries are a few predictions. In a zip file, writing and reading them would take longer than the fit.
"""

import json
from typing import IO, Any
from zlib import crc32

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from merbench.core.data.clips import Array


def write_entry(stream: IO[bytes], header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write plain values and plain arrays. An array of objects is refused."""
    described, contents = [], []
    for name, array in arrays.items():
        if array.dtype.hasobject:
            raise ValueError(f"the cache holds plain arrays, and {name} holds objects")
        transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        contents.append(content := _bytes_of(np.ascontiguousarray(array.T if transposed else array)))
        described.append((name, dtype_to_descr(array.dtype), array.shape, "F" if transposed else "C", crc32(content)))
    line = json.dumps([header, described]).encode() + b"\n"
    stream.writelines([b"%08x" % crc32(line), line, *contents])


def read_entry(stream: IO[bytes], *, arrays: bool = True) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give the header and, if they are wanted, the arrays. Raises `ValueError` for a damaged file."""
    if stream.read(8) != b"%08x" % crc32(line := stream.readline()):
        raise ValueError("the header is damaged")
    (header, described), found = json.loads(line), {}
    for name, kind, shape, order, checksum in described if arrays else ():
        found[name] = array = np.empty(shape, descr_to_dtype(kind), order)
        content = _bytes_of(array.T if order == "F" else array)
        if stream.readinto(content) != len(content) or crc32(content) != checksum:  # type: ignore[attr-defined]
            raise ValueError(f"{name} is damaged")
    return header, found


def _bytes_of(array: Array) -> memoryview:
    """NumPy refuses this for an array of objects, so no file can pass off its bytes as those."""
    return array.reshape(-1).view(np.uint8).data
