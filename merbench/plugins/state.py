"""Saving a fitted method whose whole state is a few arrays."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from merbench import Array


class ArrayState:
    """`fitted` names the attributes that ``fit`` sets."""

    fitted: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Array]:
        return {name.lstrip("_"): np.asarray(getattr(self, name)) for name in self.fitted}

    def load_state(self, state: Mapping[str, Array]) -> None:
        for name in self.fitted:
            setattr(self, name, state[name.lstrip("_")])
