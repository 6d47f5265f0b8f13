"""A parameter that names a pretrained model, on the Hugging Face hub or in a folder."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from merbench.core.cache.keys import file_digest
from merbench.core.data.errors import InputError, describe, some
from merbench.core.data.hub import CONFIG, IMAGE_CONFIG, WEIGHTS, files_from_hub, is_hub_name

if TYPE_CHECKING:
    from pydantic_core import CoreSchema
    from torch import Tensor

IMAGENET_SCALING = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and the standard deviation of red, green and blue in ImageNet, for values from 0 to 1."""


@dataclass(frozen=True)
class PretrainedModel:
    """The weights of a pretrained network. Annotate a parameter with this class, and users give a name as text.

    merbench fetches the files once, before the run starts, and their content counts in the cache key. Only
    safetensors and JSON are read, so no code from the model runs. It can be the key of an ``lru_cache``.

    Parameters
    ----------
    name : str
        A folder, or else a name on the Hugging Face hub: ``OWNER/MODEL`` or ``OWNER/MODEL@REVISION``.
    files : tuple of Path
        The weights, and then the JSON files. `fetched` fills in this and the next two.
    digests : tuple of str
        The first 32 digits of each file's SHA-256.
    revision : str, optional
        The commit on the hub that the files come from.

    Examples
    --------
    >>> PretrainedModel("timm/resnet18.a1_in1k").tensors()["conv1.weight"].shape  # doctest: +SKIP
    torch.Size([64, 3, 7, 7])
    """

    name: str
    files: tuple[Path, ...] = ()
    digests: tuple[str, ...] = ()
    revision: str | None = None

    def __str__(self) -> str:
        return self.name

    def fetched(self, start: Path = Path()) -> PretrainedModel:
        """The same model with its files, which are downloaded if need be. Raises `InputError` if they can't be had.

        Parameters
        ----------
        start : Path
            The folder at which a relative path starts.
        """
        if self.files:
            return self
        if not self.name.strip():
            raise InputError('the name is empty. Give a folder, or a name on the hub such as "timm/resnet18.a1_in1k".')
        place, revision = (start / self.name).absolute(), None
        try:
            place = (start / Path(self.name).expanduser()).absolute()
            files = _files_in(place) if place.exists() else None
        except (OSError, RuntimeError) as error:  # RuntimeError is for ~ with an unknown user.
            raise InputError(f"can't read {place}: {getattr(error, 'strerror', error)}") from None
        if files is None:
            if not is_hub_name(self.name):
                raise InputError(
                    f'there is no folder {place}, and "{self.name}" is not a name on the Hugging Face hub, which has '
                    'the form "timm/resnet18.a1_in1k". Check the spelling.'
                )
            files, revision = files_from_hub(self.name, place)
        model = PretrainedModel(self.name, files, tuple(map(file_digest, files)), revision)
        # A damaged file is to stop the run now, and not in its first fold.
        model.shapes(), model.config(), model.image_scaling()
        return model

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor, by name. PyTorch is not imported for this."""
        from safetensors import safe_open

        with self._reading(self.fetched().files[0]) as file, safe_open(file, "np") as opened:
            return {name: tuple(opened.get_slice(name).get_shape()) for name in opened.keys()}  # noqa: SIM118

    def tensors(self) -> dict[str, Tensor]:
        """The weights, by name, on the CPU."""
        from safetensors.torch import load_file

        with self._reading(self.fetched().files[0]) as file:
            return load_file(file)

    def config(self) -> dict[str, Any]:
        """The content of ``config.json``. It is empty for a folder without that file."""
        return self._json(CONFIG)

    def image_scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The mean and the standard deviation of each colour, by which the network's images from 0 to 1 were scaled.

        They are ImageNet's, unless the model's files give others.
        """
        of_timm, of_transformers = self.config().get("pretrained_cfg", {}), self._json(IMAGE_CONFIG)
        if not of_transformers.get("do_normalize", True):
            return (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
        try:
            mean = of_transformers.get("image_mean") or of_timm.get("mean") or IMAGENET_SCALING[0]
            std = of_transformers.get("image_std") or of_timm.get("std") or IMAGENET_SCALING[1]
            return tuple(map(float, mean)), tuple(map(float, std))
        except (AttributeError, TypeError, ValueError):
            raise InputError(f'the JSON files of "{self}" must give the mean and std as lists of numbers') from None

    def record(self) -> dict[str, Any]:
        """What identifies the exact weights. `source` is a name that gives them again."""
        model = self.fetched()
        pinned = f"{model.name.partition('@')[0]}@{model.revision}"
        return {
            "source": pinned if model.revision else str(model.files[0].parent),
            "sha256": dict(zip((WEIGHTS, *(file.name for file in model.files[1:])), model.digests, strict=True)),
        }

    def _json(self, name: str) -> dict[str, Any]:
        if (found := next((file for file in self.fetched().files if file.name == name), None)) is None:
            return {}
        with self._reading(found) as file:
            return dict(json.loads(file.read_bytes()))

    @contextmanager
    def _reading(self, file: Path) -> Iterator[Path]:
        if not (now := file_digest(file)):
            raise InputError(
                f"can't read {file}. Check that you may read it. On a cluster, the model's folder, or the hub's cache "
                "(HF_HOME), must be on a disk that all machines share."
            )
        # Results are cached under the digest from the start of the run.
        if now != dict(zip(self.files, self.digests, strict=True)).get(file, now):
            raise InputError(f"{file} was changed during the run. Run again.")
        try:
            yield file
        except Exception as error:  # The errors of safetensors and json share no class.
            cure = f"Delete {file.resolve()}, and it is downloaded anew." if self.revision else "Copy it again."
            raise InputError(f"{file} is damaged or incomplete ({describe(error)}). {cure}") from None

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        """Lets pydantic turn the text of a parameter into this class."""
        from pydantic_core import core_schema

        text = core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
        path = core_schema.no_info_after_validator_function(
            lambda path: cls(str(path)), core_schema.is_instance_schema(Path)
        )
        return core_schema.json_or_python_schema(
            text, core_schema.union_schema([core_schema.is_instance_schema(cls), path, text])
        )


def _files_in(folder: Path) -> tuple[Path, ...]:
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Name the folder that holds the model's {WEIGHTS}.")
    there = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    candidates = [WEIGHTS] if WEIGHTS in there else [name for name in there if name.endswith(".safetensors")]
    if not candidates:
        raise InputError(
            f"{folder} has no .safetensors file (it holds {some(there) or 'nothing'}). Other formats can run code when "
            "they are loaded, so they are not read. Convert them with safetensors.torch.save_file()."
        )
    if len(candidates) > 1:
        raise InputError(f"{folder} has several files of weights: {some(candidates)}. Put them all in one {WEIGHTS}.")
    return tuple(folder / name for name in (candidates[0], CONFIG, IMAGE_CONFIG) if name in there)
