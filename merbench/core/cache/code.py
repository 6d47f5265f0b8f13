"""The fingerprint of a method's code, as far as it can be known before the method runs."""

import sys
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from merbench.core.cache.hints import Hints, variable_digest
from merbench.core.cache.keys import digest
from merbench.core.cache.libraries import library_digest
from merbench.core.cache.live_code import LiveCode
from merbench.core.cache.origins import NOTEBOOK, is_importable, is_own
from merbench.core.cache.sources import Sources


@dataclass(frozen=True)
class Code:
    """What is known of a class or a function.

    Attributes
    ----------
    digest : str
        Of everything. This is what cache keys hold.
    installed : str
        Of the source and the libraries, which another machine must have too.
    in_memory : str
        Of the objects and their values, which another process must have too.
    portable : str
        Of the own code alone, wherever it lies. Saved models hold it. It is empty if there is no own code.
    files : tuple of (path, modification time)
        The files that were read.
    own_modules : tuple of (name, file)
        Code without a file is listed as ``__main__``.
    hints : tuple of (folder, Hints)
    libraries : frozenset of str
    names : frozenset of str
        The names in the own functions that it reaches.
    unkeyable : str
        Why its results can't be cached, if so.
    """

    digest: str
    installed: str = field(default="", compare=False)
    in_memory: str = field(default="", compare=False)
    portable: str = field(default="", compare=False)
    files: tuple[tuple[Path, int], ...] = field(default=(), compare=False)
    own_modules: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    hints: tuple[tuple[Path, Hints], ...] = field(default=(), compare=False)
    libraries: frozenset[str] = field(default=frozenset(), compare=False)
    names: frozenset[str] = field(default=frozenset(), compare=False)
    unkeyable: str = field(default="", compare=False)

    @classmethod
    def joined(cls, codes: Iterable["Code"]) -> "Code":
        """Join the code of several things that run together. The first one's `in_memory` is kept."""
        first, *others = unique = list(dict.fromkeys(codes))
        if not others:
            return first
        return cls(
            digest([code.digest for code in unique]),
            first.installed,
            first.in_memory,
            digest([code.portable for code in unique]) if any(code.portable for code in others) else first.portable,
            tuple(dict.fromkeys(file for code in unique for file in code.files)),
            tuple(dict.fromkeys(module for code in unique for module in code.own_modules)),
            tuple(dict.fromkeys(hint for code in unique for hint in code.hints)),
            frozenset().union(*(code.libraries for code in unique)),
            frozenset().union(*(code.names for code in unique)),
            next((code.unkeyable for code in unique if code.unkeyable), ""),
        )

    @classmethod
    def unknown(cls, opaque: list[str]) -> "Code":
        """Stand for values that can't be seen, with a digest that no later run has."""
        return cls(uuid.uuid4().hex, unkeyable=f"merbench can't see what its {opaque[0]} holds")

    def edited_file(self) -> Path | None:
        """Find a file that has changed since it was read."""
        return next((f for f, time in self.files if not f.exists() or f.stat().st_mtime_ns != time), None)


def code_of(target: Any) -> Code:
    """Fingerprint a class or a function. Comments, docstrings, and other classes in its module don't count."""
    live, own = LiveCode(), is_own(target)
    in_memory = live.of(target)
    only = (target.__module__, target.__qualname__) if is_importable(target) else None
    sources = Sources().follow(
        sorted(live.modules), by_own=own or not target.__module__.startswith("merbench"), only=only
    )
    libraries = {name: library_digest(name, thorough=by_own) for name, by_own in sources.libraries.items()}
    installed = digest(sorted(source.digest for source in sources.modules.values()), sorted(libraries.items()))
    own_sources = {name: source for name, source in sources.modules.items() if source.own}
    files = [s.file for name, s in sources.modules.items() if not hasattr(sys.modules.get(name), "__plugin_source__")]
    times = tuple((file, file.stat().st_mtime_ns) for file in files)
    if not own:
        return Code(digest(in_memory, installed), installed, in_memory, files=times, libraries=frozenset(libraries))

    modules = [(name, str(source.file)) for name, source in own_sources.items()]
    hints = [(source.file.parent, source.hints) for source in own_sources.values()]
    portable = [target.__qualname__, sorted(source.digest for source in own_sources.values())]
    if home := own_sources.get(target.__module__):
        hints.append((home.file.parent, live.hints))
    else:
        hints.append((Path.cwd(), live.hints))
        portable.append(LiveCode(portable=True).of(target))
    if not home or live.hints.names:
        modules.append((NOTEBOOK, NOTEBOOK))
    variables = sorted({(name, variable_digest(name)) for _, hint in hints for name in hint.variables()})
    # The same text in two folders is two methods, since each reads the files beside it.
    places = sorted(file for _, file in modules)
    code = Code(
        digest(in_memory, installed, places, variables), installed, in_memory, digest(portable),
        times, tuple(modules), tuple(hints), frozenset(libraries), frozenset(live.names),
    )  # fmt: skip
    return Code.joined([code, Code.unknown(live.opaque)]) if live.opaque else code
