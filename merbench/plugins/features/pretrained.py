"""Frozen features: what a pretrained network sees in a flow image or in frames."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from merbench import Array, Clip, Flow, InputError, PretrainedModel
from merbench.motion import Component
from merbench.plugins.features.flow_image import FlowImage
from merbench.plugins.features.sequences import Frames


@dataclass(frozen=True, kw_only=True)
class Pretrained:
    """A map from inside a pretrained network, as a stack of the shape (channels, grid, grid). Nothing is trained.

    Each three planes are one picture to the network, and the channels of several pictures follow one another. One or
    two planes are filled up with their mean. Planes from 0 to 1 are scaled as the model's training images were. Others
    lie around 0 already, and go in as they are.

    Parameters
    ----------
    model : name or folder
        A name on the Hugging Face hub, such as "timm/resnet18.a1_in1k", or a folder with a .safetensors file. It is a
        ResNet-18, -34 or -50 or, with the extra "transformers", a ViT or DINOv2.
    layer : int, optional
        The stage of a ResNet, from 1 to 4, or the block of a transformer, counted from 1. By default the middle one.
    size : int
        The height and the width of the network's input, in pixels.
    grid : int
        The map is averaged to this height and width. With 1, it no longer says where in the face something is.
    components : list of str
        The planes of the flow image, as in flow-image.
    normalise : "minmax", "standardise" or "none"
        How each plane of the flow image is scaled, as in flow-image.
    at : list of "onset", "apex" and "offset", optional
        The frames that the network gets, in colour, in place of the flow. By default it gets the flow.
    subtract_onset : bool
        With `at`, the network gets each frame's difference from the onset, as in the extractor "frames".
    """

    colour: ClassVar[bool] = True

    model: PretrainedModel
    layer: PositiveInt | None = None
    size: Annotated[int, Field(ge=16, le=1024)] = 224
    grid: PositiveInt = 4
    components: Annotated[tuple[Component, ...], Field(min_length=1)] = FlowImage.components
    normalise: Literal["minmax", "standardise", "none"] = FlowImage.normalise
    at: Annotated[tuple[Literal["onset", "apex", "offset"], ...], Field(min_length=1)] | None = None
    subtract_onset: bool = False

    def __post_init__(self) -> None:
        if self.at and (self.components, self.normalise) != (FlowImage.components, FlowImage.normalise):
            raise InputError("`at` asks for frames, and `components` and `normalise` are for flow. Remove one of them.")
        if self.subtract_onset and not self.at:
            raise InputError('subtract_onset is for frames. Remove it, or add at = ["apex"].')
        self._frames()
        from merbench.plugins.features.pretrained_networks import frozen_network

        frozen_network(self.model).check(self.layer, self.size, self.grid)

    @property
    def consumes(self) -> str:
        """Whether it is given the clip or its flow."""
        return "clip" if self.at else "flow"

    @property
    def needs_apex(self) -> bool:
        """Whether the pictures depend on the apex."""
        return self._frames().needs_apex

    def extract(self, source: Flow | Clip) -> Array:
        """The stack of one clip.

        Parameters
        ----------
        source : Flow, or Clip if `at` is given
        """
        from merbench.plugins.features.pretrained_networks import frozen_network

        if isinstance(source, Clip):
            planes, from_0_to_1 = self._frames().extract(source), not self.subtract_onset
        else:
            image = FlowImage(components=self.components, size=self.size, normalise=self.normalise)
            planes, from_0_to_1 = image.extract(source), self.normalise == "minmax"
        return frozen_network(self.model).embed(planes, self.layer, self.grid, scale=from_0_to_1)

    def _frames(self) -> Frames:
        return Frames(at=self.at, size=self.size, colour=True, subtract_onset=self.subtract_onset)
