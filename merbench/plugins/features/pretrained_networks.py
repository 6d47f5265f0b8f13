"""The PyTorch side of the extractor `pretrained`."""

from abc import ABC, abstractmethod
from functools import lru_cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from merbench import Array, InputError, PretrainedModel
from merbench.nn.hardware import Hardware
from merbench.nn.resnet import as_colours, pretrained_backbone

# By the model_type in config.json: the class in transformers, and what leaves out its head.
TRANSFORMERS = {"vit": ("ViTModel", {"add_pooling_layer": False}), "dinov2": ("Dinov2Model", {})}


class FrozenNetwork(ABC):
    """A pretrained network that gives a map after each of its `layers`.

    Parameters
    ----------
    model : PretrainedModel
    layers : int
    """

    def __init__(self, model: PretrainedModel, layers: int) -> None:
        self.model, self.layers = model, layers
        self._mean, self._std = (torch.tensor(values).reshape(-1, 1, 1) for values in model.image_scaling())

    @abstractmethod
    def side(self, size: int, layer: int) -> int:
        """The height and width of the map after `layer`, for an input of that `size`."""

    @abstractmethod
    def maps(self, images: Tensor, layer: int) -> Tensor:
        """The (N, channels, side, side) maps of (N, 3, size, size) `images` after `layer`."""

    def check(self, layer: int | None, size: int, grid: int) -> None:
        """Raise `InputError` unless the network has that `layer`, and its map at that `size` can fill the `grid`."""
        if (layer := self._or_the_middle(layer)) > self.layers:
            raise InputError(f'layer = {layer}: "{self.model}" has the layers 1 to {self.layers}')
        if grid > (side := self.side(size, layer)):
            raise InputError(
                f"grid = {grid}: at size = {size}, the map of layer {layer} is only {side}×{side}. Lower grid, or "
                "raise size."
            )

    def embed(self, planes: Array, layer: int | None, grid: int, *, scale: bool) -> Array:
        """The (channels, grid, grid) stack of one clip.

        Parameters
        ----------
        planes : (planes, size, size) array
        layer : int, optional
        grid : int
        scale : bool
            Whether the planes run from 0 to 1, and need the scaling of the model's training images.
        """
        # One thread on the CPU, so that no bit depends on --jobs or --device.
        with Hardware().session(), torch.no_grad():
            images = torch.cat([as_colours(three[None]) for three in torch.tensor(planes).split(3)])
            maps = self.maps((images - self._mean) / self._std if scale else images, self._or_the_middle(layer))
            return nn.functional.adaptive_avg_pool2d(maps, grid).reshape(-1, grid, grid).numpy()

    def _or_the_middle(self, layer: int | None) -> int:
        return layer or (self.layers + 1) // 2


class _ResNet(FrozenNetwork):
    def __init__(self, model: PretrainedModel) -> None:
        super().__init__(model, layers=4)
        self._backbone = pretrained_backbone(model).eval()

    def side(self, size: int, layer: int) -> int:
        return -(-size // 2 ** (layer + 1))

    def maps(self, images: Tensor, layer: int) -> Tensor:
        return self._backbone(images, layer)


class _Transformer(FrozenNetwork):
    """Its map is the patches' tokens after a block and the final normalisation, each in its place."""

    def __init__(self, model: PretrainedModel) -> None:
        self._network = _loaded_by_transformers(model)
        super().__init__(model, self._network.config.num_hidden_layers)

    def side(self, size: int, layer: int) -> int:
        if size % (patch := self._network.config.patch_size):
            raise InputError(
                f'size = {size}: "{self.model}" reads patches of {patch} pixels. Give a multiple of that, such as '
                f"{max(round(size / patch), 2) * patch}."
            )
        return size // patch

    def maps(self, images: Tensor, layer: int) -> Tensor:
        # DINOv2 always fits its positions to the input's size, and ViT only if it is told to.
        options = {"interpolate_pos_encoding": True} if self._network.config.model_type == "vit" else {}
        tokens = self._network(images, output_hidden_states=True, **options).hidden_states[layer]
        side = self.side(images.shape[-1], layer)
        patches = self._network.layernorm(tokens)[:, -side * side :]
        return patches.transpose(1, 2).unflatten(2, (side, side))


@lru_cache(maxsize=4)
def frozen_network(model: PretrainedModel) -> FrozenNetwork:
    """Load a network, once in each process.

    Parameters
    ----------
    model : PretrainedModel
    """
    kind = str(model.config().get("model_type", "resnet"))
    if kind != "resnet" and kind not in TRANSFORMERS:
        raise InputError(
            f'model: "{model}" is of the type "{kind}". Name a ResNet, a ViT or a DINOv2, such as '
            '"timm/resnet18.a1_in1k" or "facebook/dinov2-small".'
        )
    with Hardware().session():
        return _ResNet(model) if kind == "resnet" else _Transformer(model)


def _loaded_by_transformers(model: PretrainedModel) -> nn.Module:
    """It is given the tensors and no folder, so it can neither download anything nor run a model's own code."""
    if not find_spec("transformers"):
        raise InputError(
            f'model: "{model}" needs the library transformers, which is not installed. In merbench\'s folder, run: '
            'pip install ".[transformers]"'
        )
    import transformers

    config, tensors, logging = model.config(), model.tensors(), transformers.logging
    name, options = TRANSFORMERS[config["model_type"]]
    network_class = getattr(transformers, name)
    # A config may ask for an attention kernel from the hub, so it is told which one to use.
    settings = {key: value for key, value in config.items() if "attn_implementation" not in key}
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # It would list the tensors of the head, which are not needed.
    logging.disable_progress_bar()
    try:
        network, report = network_class.from_pretrained(
            None,
            config=network_class.config_class.from_dict(settings),
            state_dict=tensors,
            dtype=torch.float32,
            attn_implementation="sdpa",
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **options,
        )
    except Exception as error:  # A wrong value in the config can surface as almost any error.
        raise InputError(f'model: transformers can\'t build "{model}" from its config.json: {error}') from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
    if fresh := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise InputError(f'model: the weights of "{model}" don\'t fit its config.json: there are none for {fresh[0]}')
    if network.config.num_channels != 3 or not isinstance(network.config.patch_size, int):
        raise InputError(f'model: "{model}" must take colour pictures, in square patches')
    return network.eval()
