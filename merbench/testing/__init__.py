"""The conformance checks behind ``merbench check``, for a plugin's own tests.

>>> def test_it_conforms():
...     assert_conforms("flow", "my-dis")
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from merbench.core.methods.registry import Registry
from merbench.testing.checker import TIME_LIMIT, Checker, Report, Verdict

__all__ = ["Checker", "Report", "Verdict", "assert_conforms", "check", "methods"]


def methods(provider: str | None = None, *, plugins: Iterable[str | Path] = ()) -> list[tuple[str, str]]:
    """The (kind, name) of each method of one distribution, or of all, for ``pytest.mark.parametrize``."""
    return [(e.kind, e.method.name) for e in Registry(plugins).entries if provider in (None, e.provider.name)]


def check(
    kind: str,
    name: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    time_limit: float = TIME_LIMIT,
) -> Report:
    """Run every check on one method, in a process of its own. `time_limit` is in seconds, for each check."""
    registry = Registry(plugins)
    with Checker(registry, time_limit) as checker:
        return checker.check(registry.find(kind, name), parameters)


def assert_conforms(
    kind: str,
    name: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    time_limit: float = TIME_LIMIT,
) -> None:
    """`check`, as a pytest test: it fails with the reasons, and skips a method whose files weren't given."""
    __tracebackhide__ = True
    report = check(kind, name, parameters, plugins=plugins, time_limit=time_limit)
    if report.status == "failed":
        raise AssertionError(str(report))
    if report.status == "skipped":
        import pytest

        pytest.skip(str(report))
