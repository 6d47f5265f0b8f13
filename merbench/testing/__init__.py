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
    """List methods as (kind, name), for ``pytest.mark.parametrize``.

    Parameters
    ----------
    provider : str, optional
        The name of the package whose methods are wanted. By default, all are listed.
    plugins : paths
        Python files whose hooks offer further methods.

    Examples
    --------
    >>> ("flow", "tvl1") in methods("merbench")
    True
    """
    return [(e.kind, e.method.name) for e in Registry(plugins).entries if provider in (None, e.provider.name)]


def check(
    kind: str,
    name: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    time_limit: float = TIME_LIMIT,
) -> Report:
    """Run every check on one method, in a process of its own.

    Parameters
    ----------
    kind, name : str
        The method, as ``merbench list`` shows it.
    parameters : dict, optional
        The parameters to build it with. By default it has its own.
    plugins : paths
        Python files whose hooks offer further methods.
    time_limit : float
        The seconds that each check may take.

    Returns
    -------
    Report
        The outcome of each check.
    """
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
    """Check one method inside a pytest test. The test fails with the reasons, or is skipped if a file wasn't given.

    Parameters
    ----------
    kind, name, parameters, plugins, time_limit
        As for `check`.
    """
    __tracebackhide__ = True
    report = check(kind, name, parameters, plugins=plugins, time_limit=time_limit)
    if report.status == "failed":
        raise AssertionError(str(report))
    if report.status == "skipped":
        import pytest

        pytest.skip(str(report))
