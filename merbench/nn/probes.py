"""Looks inside a network while it runs. Use these functions inside `Hardware.session`."""

from collections.abc import Callable
from contextlib import ExitStack

from torch import Tensor, nn

from merbench import Array
from merbench.nn.hardware import Hardware, outputs
from merbench.nn.rows import Rows, take


def feature_maps(network: nn.Module, X: Rows, hardware: Hardware) -> dict[str, Array]:
    """The (channels, H, W) output of each 2-D convolution and pooling layer, for the first row.

    Parameters
    ----------
    network : nn.Module
    X : array or dict of arrays
    hardware : Hardware
    """
    maps: dict[str, Array] = {}

    def keep(name: str) -> Callable[..., None]:
        return lambda _, __, output: maps.update({name: output[0].float().cpu().numpy().copy()})

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d):
                hooks.enter_context(layer.register_forward_hook(keep(name)))
        outputs(network, take(X, slice(1)), hardware)
    return maps


def embeddings(network: nn.Module, X: Rows, hardware: Hardware, batch_size: int) -> Array:
    """What goes into the last ``nn.Linear`` that the network calls, or its output if it calls none.

    Parameters
    ----------
    network : nn.Module
    X : array or dict of arrays
    hardware : Hardware
    batch_size : int

    Returns
    -------
    (N, d) array
    """
    seen: dict[str, Tensor] = {}

    def keep_input(_: nn.Module, arguments: tuple[Tensor, ...], named: dict[str, Tensor]) -> None:
        # A later step may change the tensor in place.
        seen["input"] = (*arguments, *named.values())[0].clone()

    def answer_with_it(_: nn.Module, __: object, output: Tensor) -> Tensor:
        return seen.pop("input", output).reshape(len(output), -1)

    with ExitStack() as hooks:
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(keep_input, with_kwargs=True))
        hooks.enter_context(network.register_forward_hook(answer_with_it))
        return outputs(network, X, hardware, batch_size)


def last_layer(network: nn.Module, X: Rows, hardware: Hardware) -> set[str]:
    """The names, as in ``state_dict()``, of the tensors of the last layer that is called and has parameters.

    Parameters
    ----------
    network : nn.Module
    X : array or dict of arrays
    hardware : Hardware
    """
    called: list[nn.Module] = []
    with ExitStack() as hooks:
        for layer in network.modules():
            if list(layer.parameters(recurse=False)):
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: called.append(layer)))
        outputs(network, take(X, slice(1)), hardware)
    own = {id(tensor) for layer in called[-1:] for tensor in layer.state_dict(keep_vars=True).values()}
    return {name for name, tensor in network.state_dict(keep_vars=True).items() if id(tensor) in own}
