"""The residual networks of He et al. (2016), without their head, and how pretrained weights get into them."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from merbench import InputError, PretrainedModel
from merbench.core.cache.pretrained import IMAGENET_SCALING as IMAGENET_SCALING

__all__ = ["IMAGENET_SCALING", "Backbone", "as_colours", "pretrained_backbone"]

# The number of blocks in each of the four stages, by depth (their table 1).
BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}

# From the names in transformers to those in timm and torchvision, which the layers here have.
_RENAMED = (
    (r"^resnet\.", ""),
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.convolution", lambda found: f".conv{int(found[1]) + 1}"),
    (r"\.layer\.(\d)\.normalization", lambda found: f".bn{int(found[1]) + 1}"),
    (r"\.shortcut\.convolution", ".downsample.0"),
    (r"\.shortcut\.normalization", ".downsample.1"),
)
# Other values give networks that have the same tensors, and compute something else with them.
_PLAIN = {
    "model_type": "resnet",
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}
_COUNTER = "num_batches_tracked"


class Block(nn.Module):
    """Two 3×3 convolutions, or a bottleneck of 1×1, 3×3 and 1×1, added to their input.

    A bottleneck takes its stride in the 3×3 convolution, as the published weights of "ResNet v1.5" expect.

    Parameters
    ----------
    inputs, width : int
        The number of channels that go in, and of those in the 3×3 convolutions.
    stride : int
    bottleneck : bool
    """

    def __init__(self, inputs: int, width: int, stride: int, *, bottleneck: bool) -> None:
        super().__init__()
        self.bottleneck, self.channels = bottleneck, 4 * width if bottleneck else width
        if bottleneck:
            self.conv1, self.bn1 = _convolution(inputs, width, 1)
            self.conv2, self.bn2 = _convolution(width, width, 3, stride)
            self.conv3, self.bn3 = _convolution(width, self.channels, 1)
        else:
            self.conv1, self.bn1 = _convolution(inputs, width, 3, stride)
            self.conv2, self.bn2 = _convolution(width, width, 3)
        keeps_shape = stride == 1 and inputs == self.channels
        self.downsample = nn.Sequential(*(() if keeps_shape else _convolution(inputs, self.channels, 1, stride)))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.bottleneck:
            residual = self.bn3(self.conv3(residual.relu_()))
        return (residual + self.downsample(x)).relu_()


class Backbone(nn.Module):
    """A ResNet with random weights, up to its last map. That has `channels` planes, at 1/32 of the input's size.

    Parameters
    ----------
    depth : 18, 34 or 50
        The number of layers.
    """

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.depth, self.channels = depth, 64
        self.conv1, self.bn1 = _convolution(3, 64, 7, 2)
        self.pool = nn.MaxPool2d(3, 2, padding=1)
        for stage, count in enumerate(BLOCKS[depth]):
            blocks = nn.Sequential()
            for position in range(count):
                stride = 2 if stage > 0 and position == 0 else 1
                blocks.append(Block(self.channels, 64 * 2**stage, stride, bottleneck=depth == 50))
                self.channels = blocks[-1].channels
            self.add_module(f"layer{stage + 1}", blocks)

    def forward(self, x: Tensor, stage: int = 4) -> Tensor:
        """The map after a stage. Its side is that of the input over 2 ** (stage + 1), rounded up.

        Parameters
        ----------
        x : (N, 3, H, W) tensor
            The images.
        stage : int
            The stage whose map is wanted, from 1 to 4.
        """
        x = self.pool(self.bn1(self.conv1(x)).relu_())
        for blocks in (self.layer1, self.layer2, self.layer3, self.layer4)[:stage]:
            x = blocks(x)
        return x


def pretrained_backbone(model: PretrainedModel) -> Backbone:
    """A new ResNet of the model's depth, in which every tensor is the model's. It draws no random number.

    Parameters
    ----------
    model : PretrainedModel
        A ResNet-18, -34 or -50, with the tensors' names of timm, torchvision or transformers.
    """
    if other := _other_architecture(model.config()):
        raise _not_a_resnet(model, f"its config.json says {other}")
    given = {_renamed(name): tensor for name, tensor in model.tensors().items()}
    given = {name: tensor for name, tensor in given.items() if not name.startswith(("fc.", "classifier."))}
    depth = 50 if "layer1.0.conv3.weight" in given else 34 if "layer1.2.conv1.weight" in given else 18
    with torch.device("meta"):
        backbone = Backbone(depth)
    # Many files leave out this counter of batch normalisation, which is no weight.
    given |= {name: torch.tensor(0) for name in backbone.state_dict() if name.endswith(_COUNTER)}
    if misfit := _misfit(backbone.state_dict(), given):
        raise _not_a_resnet(model, misfit)
    backbone.to_empty(device="cpu").load_state_dict(given)
    return backbone


def as_colours(images: Tensor) -> Tensor:
    """Fill one or two planes up to three with their mean. So a grey picture is repeated in red, green and blue.

    Parameters
    ----------
    images : (N, planes, H, W) tensor
        With three planes or more, it is returned as it is.
    """
    missing = 3 - images.shape[1]
    return torch.cat([images, *[images.mean(dim=1, keepdim=True)] * missing], dim=1) if missing > 0 else images


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, bias=False)
    if not convolution.weight.is_meta:
        nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return convolution, nn.BatchNorm2d(outputs)


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMED:
        name = re.sub(pattern, replacement, name)
    return name


def _other_architecture(config: Mapping[str, object]) -> str | None:
    if not re.fullmatch(r"(\w+_)?resnet(18|34|50)", str(name := config.get("architecture", "resnet18"))):
        return f"architecture = {name}"
    return next((f"{key} = {config[key]}" for key, value in _PLAIN.items() if config.get(key, value) != value), None)


def _misfit(own: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> str | None:
    for name, tensor in own.items():
        if name not in given:
            return f"it has no tensor {name}"
        if given[name].shape != tensor.shape:
            return f"its {name} has the shape {tuple(given[name].shape)}, and not {tuple(tensor.shape)}"
        if not given[name].isfinite().all():
            return f"its {name} holds NaN or infinity"
    return next((f"it has a further tensor, {name}" for name in given if name not in own), None)


def _not_a_resnet(model: PretrainedModel, reason: str) -> InputError:
    return InputError(
        f'model: "{model}" is not a plain ResNet-18, -34 or -50: {reason}. Name one such as "timm/resnet18.a1_in1k".'
    )
