"""A network's weights as plain arrays, and the files that they can come from."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from merbench import Array, InputError
from merbench.core.data.model_files import SavedModel, read_header

__all__ = ["load_weights", "set_weights", "weights_of"]

Convert = Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]]

_PREFIX = "network."


def weights_of(network: nn.Module) -> dict[str, Array]:
    """A copy of the network's ``state_dict()``, as arrays.

    Parameters
    ----------
    network : nn.Module
        The network, on any device.
    """
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def set_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    """Replace all weights of a network.

    Parameters
    ----------
    network : nn.Module
        The network that gets them.
    weights : dict of arrays
        As `weights_of` gives them.
    """
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def set_fitting_weights(network: nn.Module, weights: Mapping[str, Array | Tensor]) -> list[str]:
    """Copy in each of the weights whose name and shape the network has.

    Parameters
    ----------
    network : nn.Module
    weights : dict of arrays or tensors

    Returns
    -------
    list of str
        The names of those that were copied.
    """
    own = network.state_dict()
    fitting = {
        name: value if torch.is_tensor(value) else torch.tensor(value)
        for name, value in weights.items()
        if name in own and value.shape == own[name].shape
    }
    network.load_state_dict(fitting, strict=False)
    return list(fitting)


def weights_to_state(weights: Mapping[str, Array]) -> dict[str, Array]:
    """The weights, under the keys that they have in a classifier's state.

    Parameters
    ----------
    weights : dict of arrays
    """
    return {_PREFIX + name: array for name, array in weights.items()}


def weights_from_state(state: Mapping[str, Array]) -> dict[str, Array]:
    """The weights that `weights_to_state` stored.

    Parameters
    ----------
    state : dict of arrays
    """
    return {key.removeprefix(_PREFIX): state[key] for key in state if key.startswith(_PREFIX)}


def load_weights(network: nn.Module, path: Path, convert: Convert = dict) -> list[str]:
    """Copy in each tensor of a file whose name and shape the network has.

    Parameters
    ----------
    network : nn.Module
        The network that gets them.
    path : Path
        A merbench model, or a state dict as .safetensors, .npz or .pt.
    convert : callable, optional
        Gives the file's tensors the network's names.

    Returns
    -------
    list of str
        The names of the network's tensors that got none.
    """
    own, given = network.state_dict(), convert(_read_weights(path))
    if not (copied := set(set_fitting_weights(network, given))):
        example = next(iter(own))
        raise InputError(
            f"weights: nothing in {path} fits the network, which starts with {example} {tuple(own[example].shape)}. "
            f"The file has {', '.join(list(given)[:4]) or 'no network'}."
        )
    # Many files leave out this counter of batch normalisation, which is no weight.
    return [name for name in own if name not in copied and not name.endswith("num_batches_tracked")]


def _read_weights(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    try:
        if read_header(path):
            state = SavedModel.read(path).states["classifier"]
            return {name: torch.tensor(array) for name, array in weights_from_state(state).items()}
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                return {name: torch.tensor(archive[name]) for name in archive.files}
        loaded = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor for name, tensor in loaded.get("state_dict", loaded).items() if isinstance(tensor, Tensor)}
    except Exception:  # Each of the three readers has several errors for a file that isn't its own.
        raise InputError(
            f"weights: {path} is not a plain set of tensors. Save the state_dict() as .safetensors, .npz or .pt, or "
            "give a model from merbench fit."
        ) from None
