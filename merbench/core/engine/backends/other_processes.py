"""Checks that a method is the same in a worker, which imports its module afresh, as it is here."""

import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from merbench.core.cache.audit import auditing
from merbench.core.cache.code import Code, code_of
from merbench.core.cache.modules.scopes import dumps, entered
from merbench.core.methods.stage import Stage
from merbench.core.methods.traits import Traits


class SentMethod(NamedTuple):
    """A method's class as it travels, with the fingerprint that it has in the parent."""

    title: str
    plugin: Path | None
    code: Code
    pickled: bytes

    @classmethod
    def all_of(cls, stages: Iterable[Stage[Traits]]) -> tuple["SentMethod", ...]:
        """Pack each class once. One that can't be pickled fails later, with the jobs that need it."""
        sent = []
        for stage in {stage.target: stage for stage in stages if stage.kind != "protocol"}.values():
            try:
                sent.append(cls(stage.title, stage.plugin, stage.code, dumps(stage.target)))
            except (pickle.PicklingError, TypeError):
                continue
        return tuple(sent)

    def code_here(self) -> Code:
        """Fingerprint the class as this process has it."""
        with entered(self.plugin):
            with auditing():
                target = pickle.loads(self.pickled)
            return code_of(target)


def first_that_differs(methods: Iterable[SentMethod]) -> str | None:
    """In a fresh worker, name a method whose module has other values than in the parent, and say why that matters."""
    for method in methods:
        try:
            same = method.code_here().in_memory == method.code.in_memory
        except Exception:  # Its import may fail with any error.
            same = False
        if not same:
            return (
                f"the {method.title} is not the same in a new process. A value in its module was set after the import, "
                "or is made from the time or from random numbers"
            )
    return None
