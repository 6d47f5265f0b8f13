"""Derives each call's seed, and sets the global generators by it."""

import hashlib
import json
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import numpy as np

from merbench.core.data.context import Records
from merbench.core.methods.registry import BUILT_IN
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits

_OWN_GENERATORS = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom"}


def derive_seed(*parts: object) -> int:
    """The same on every machine and in every process, whatever was computed before."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:4]) >> 1


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Stages are run with the global generators seeded; the caller of `merbench.run` gets their own states back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    torch_state = torch and torch.get_rng_state()
    try:
        yield
    finally:
        if torch:
            torch.set_rng_state(torch_state)
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def seeded(stage: Stage[Traits], seed: int, records: Records, *, counts: bool) -> Iterator[None]:
    """Seed the global generators. If the experiment's seed `counts`, note in `records` whether the stage drew on it."""
    if stage.code.own_modules and "torch" in stage.code.libraries:
        with suppress(ImportError):  # A method that imports it only in fit() would find it unseeded, once.
            import_module("torch")
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        # To seed the GPUs too, PyTorch formats the whole call stack, which takes longer than a quick stage.
        may_use_a_gpu = stage.provider != BUILT_IN or "torch" in stage.code.libraries
        (torch if may_use_a_gpu else torch.default_generator).manual_seed(seed)
    if stage.provider != BUILT_IN and (cv2 := sys.modules.get("cv2")):
        cv2.setRNGSeed(seed)
    certain = stage.traits.declares_uses or stage.takes_random_state or not _OWN_GENERATORS.isdisjoint(stage.code.names)
    watched = counts and not certain and not records.random
    before = torch.get_rng_state() if watched and torch else None
    yield
    drew = watched and (
        _have_moved(seed) or (before is not None and not before.equal(sys.modules["torch"].get_rng_state()))
    )
    records.random |= (counts and certain) or drew


def _have_moved(seed: int) -> bool:
    """Whether Python's or NumPy's global generator was used since it was seeded. This is quicker than their states."""
    drawn = random.random(), np.random.random()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    return drawn != (random.random(), np.random.random())  # noqa: NPY002
