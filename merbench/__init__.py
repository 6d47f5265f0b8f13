"""A leak-free benchmark for facial micro-expression recognition.

Names are imported on first use, so that a plugin's ``from merbench import Method, hookimpl`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from merbench.api import create as create
    from merbench.api import dry_run as dry_run
    from merbench.api import fit as fit
    from merbench.api import load_model as load_model
    from merbench.api import run as run
    from merbench.core.context import Context as Context
    from merbench.core.data import Array as Array
    from merbench.core.data import Clip as Clip
    from merbench.core.data import Flow as Flow
    from merbench.core.data import LazyFrames as LazyFrames
    from merbench.core.errors import InputError as InputError
    from merbench.core.errors import MethodError as MethodError
    from merbench.core.hookspecs import Method as Method
    from merbench.core.hookspecs import hookimpl as hookimpl
    from merbench.core.interfaces import Adapted as Adapted
    from merbench.core.interfaces import Fold as Fold
    from merbench.core.metrics import classification_scores as classification_scores
    from merbench.core.results import Results as Results
    from merbench.core.results import load as load
    from merbench.core.samples import Lazy as Lazy
    from merbench.core.samples import Sample as Sample
    from merbench.network import NetworkClassifier as NetworkClassifier

__version__ = "0.1.0"

_HOMES = {
    "Adapted": "merbench.core.interfaces",
    "Array": "merbench.core.data",
    "Clip": "merbench.core.data",
    "Context": "merbench.core.context",
    "Flow": "merbench.core.data",
    "Fold": "merbench.core.interfaces",
    "InputError": "merbench.core.errors",
    "Lazy": "merbench.core.samples",
    "LazyFrames": "merbench.core.data",
    "Method": "merbench.core.hookspecs",
    "MethodError": "merbench.core.errors",
    "NetworkClassifier": "merbench.network",
    "Results": "merbench.core.results",
    "Sample": "merbench.core.samples",
    "classification_scores": "merbench.core.metrics",
    "create": "merbench.api",
    "dry_run": "merbench.api",
    "fit": "merbench.api",
    "hookimpl": "merbench.core.hookspecs",
    "load": "merbench.core.results",
    "load_model": "merbench.api",
    "run": "merbench.api",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'merbench' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
