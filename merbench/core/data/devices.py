"""Where the networks run."""

import re
from typing import NamedTuple

from merbench.core.data.errors import InputError


class Device(NamedTuple):
    """`precision` is the lowest that the hardware has. Both count in the keys of stages that use them."""

    name: str = "cpu"
    precision: str = "float32"


def resolve_device(requested: str, *, used: bool) -> Device:
    """Whether a named device exists is for the worker to find out: on a cluster, this process may not have one."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", requested):
        raise InputError(f'--device {requested}: choose "auto", "cpu", "cuda", "cuda:N" or "mps"')
    if not used:
        return Device("cpu" if requested == "auto" else requested)
    if requested == "auto":
        import torch

        requested = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    return Device(requested, cpu_precision() if requested == "cpu" else "float32")


def cpu_precision() -> str:
    from llvmlite.binding import get_host_cpu_features

    return "bfloat16" if get_host_cpu_features().get("avx512bf16") else "float32"
