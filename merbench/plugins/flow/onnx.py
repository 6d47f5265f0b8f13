"""A flow network that the user exported."""

import os
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from merbench import Array, InputError
from merbench.motion import resize, to_rgb


@dataclass(frozen=True)
class ONNX:
    """Runs a flow network that you exported to the ONNX format, on the CPU.

    Parameters
    ----------
    model : Path
        The .onnx file. It takes two inputs of the shape (1, 3, H, W), or one of (1, 6, H, W) or (1, 2, 3, H, W). Its
        first output is the flow, x then y.
    input_range : float
        The value that white has in the network's input, such as 1 or 255. Black is 0.
    channels : "rgb" or "bgr"
        The order of the colours that the network expects.
    multiple : int
        If the network takes any size, the frames are enlarged to a multiple of so many pixels. Otherwise they are
        resized to the network's size.
    scale : float
        The factor that turns the output into pixels of the network's input. PWC-Net's raw output needs 20.
    """

    colour: ClassVar[bool] = True

    model: Path
    input_range: PositiveFloat = 1.0
    channels: Literal["rgb", "bgr"] = "rgb"
    multiple: PositiveInt = 64
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not find_spec("onnxruntime"):
            raise InputError('onnxruntime is not installed. In merbench\'s folder, run: pip install ".[onnx]"')
        self._session()

    def estimate(self, first: Array, second: Array) -> Array:
        session, (height, width) = self._session(), first.shape[:2]
        inputs = session.get_inputs()
        sides = zip(inputs[0].shape[-2:], (height, width), strict=True)
        size = [fixed if isinstance(fixed, int) else -(-side // self.multiple) * self.multiple for fixed, side in sides]
        pair = np.array([self._planes(frame, size[0], size[1]) for frame in (first, second)])
        if len(inputs) == 2:
            given = list(pair[:, None])
        elif len(inputs[0].shape) == 4:
            given = [pair.reshape(1, 6, *size)]
        else:
            given = [(pair.swapaxes(0, 1) if inputs[0].shape[1] == 3 else pair)[None]]
        output = np.squeeze(session.run(None, {port.name: x for port, x in zip(inputs, given, strict=True)})[0])
        if output.ndim != 3 or 2 not in (output.shape[0], output.shape[2]):
            raise InputError(f"the first output of {self.model.name} has the shape {output.shape}, and is no flow")
        field = np.ascontiguousarray(np.moveaxis(output, 0, 2) if len(output) == 2 else output, np.float32)
        return (
            resize(field, height, width)
            * np.float32(self.scale)
            * np.array([width / size[1], height / size[0]], np.float32)
        )

    def _planes(self, frame: Array, height: int, width: int) -> Array:
        colour = to_rgb(frame).astype(np.float32)
        planes = np.moveaxis(resize(colour, height, width), 2, 0) * np.float32(self.input_range / 255)
        return planes[::-1] if self.channels == "bgr" else planes

    def _session(self) -> Any:
        return _open(self.model, self.model.stat().st_ctime_ns, self.model.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _open(model: Path, *version: int) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Nothing else stops it, and only before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no class.
        raise InputError(f"model: {model} is not an ONNX model that can be run: {error}") from None
    if len(session.get_inputs()) > 2 or len(session.get_inputs()[0].shape) not in (4, 5):
        raise InputError(f"model: {model} doesn't take a pair of images")
    return session
