"""The file of a saved model: a zip of plain arrays, and a header in JSON. Nothing in it is code."""

import io
import json
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from merbench.core.data.clips import Array
from merbench.core.data.errors import InputError
from merbench.core.data.storage import write_whole

FORMAT = "merbench model"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class SavedModel:
    """`states` has the arrays of each stage that learnt, by its place in the pipeline."""

    header: dict[str, Any]
    states: dict[str, dict[str, Array]]

    def write(self, path: Path) -> None:
        check_replaceable(path)
        write_whole(path, self.content())

    def content(self) -> bytes:
        header = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **self.header}, indent=1)
        arrays = {f"{place}/{name}": array for place, state in self.states.items() for name, array in state.items()}
        content = io.BytesIO()
        np.savez_compressed(content, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **arrays)
        return content.getvalue()

    @classmethod
    def read(cls, path: Path) -> "SavedModel":
        states: dict[str, dict[str, Array]] = defaultdict(dict)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                for place, _, name in (key.partition("/") for key in archive.files if key != "header"):
                    states[place][name] = archive[f"{place}/{name}"]
                version = header["format_version"] if header["format"] == FORMAT else None
        except FileNotFoundError:
            raise InputError(f"there is no {path}. merbench fit makes a model.") from None
        except Exception:  # Damage to a zip can surface as almost any error.
            raise InputError(f"{path} is damaged, or is not a model from merbench fit") from None
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format version {version}, and this merbench reads up to {FORMAT_VERSION}. Upgrade it."
            )
        return cls(_upgraded(header), states)


def read_header(path: Path) -> dict[str, Any] | None:
    """Read a model's header, whatever the file is called. It is None for any other file."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("header.npy") as stream:
            header = json.loads(np.load(stream, allow_pickle=False).tobytes())
        return _upgraded(header) if header["format"] == FORMAT else None
    except Exception:  # A file of another kind can give almost any error.
        return None


def check_replaceable(path: Path) -> None:
    """Raise `InputError` if a file that is no model is there."""
    if path.exists() and read_header(path) is None:
        raise InputError(f"{path} is there already, and isn't a merbench model. Name another file.")


def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """Version 1 recorded neither the people behind a model nor its plugins' code."""
    if header["format_version"] == 1:
        header["trained_on"] = {"people": [], "marks": [], "unknown": True}
        for stage in (stage for slot in header["stages"].values() for stage in slot):
            stage["fingerprint"] = None
        header["format_version"] = FORMAT_VERSION
    return {"evaluates": "classifier"} | header
