"""``merbench run``."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

import click

import merbench
from merbench.cli import options
from merbench.core.data.devices import JOBS_PER_GPU


def _quoted(path: Path) -> str:
    """For the user's shell. Windows' own takes no single quotes, and a Windows path can't hold a double one."""
    if sys.platform == "win32":
        return str(path) if re.fullmatch(r"[\w.:\\/-]+", str(path)) else f'"{path}"'
    return shlex.quote(str(path))


@click.command()
@click.argument("experiment", default="demo")
@options.out
@options.data
@options.jobs
@options.device
@click.option(
    "--jobs-per-gpu", default=JOBS_PER_GPU, show_default=True, metavar="N", help="How many workers may use one GPU."
)
@options.plugins
@click.option("--cluster", metavar="tcp://HOST:PORT", help='A Dask scheduler. "none" ignores the [cluster] table.')
@click.option(
    "--recompute", multiple=True, metavar="NAME", help="Don't use the cached results of that method or pipeline."
)
@click.option("--timeout", type=float, metavar="SECONDS", help="Fail a row if one clip or fold takes longer.")
@click.option(
    "--dry-run", is_flag=True, help="Check everything, count the rows, fits and cached results, and estimate the time."
)
def run(
    experiment: str,
    out: Path,
    data: dict[str, str],
    jobs: int | None,
    device: str,
    jobs_per_gpu: int,
    plugins: list[str],
    cluster: str | None,
    recompute: list[str],
    timeout: float | None,
    dry_run: bool,
) -> None:
    """Run an experiment and print its leaderboard.

    EXPERIMENT is a TOML file or a bundled name (merbench list experiments); the default is demo. A stored run.json is
    repeated, and what differs from it is listed. The exit status is 1 if a row failed, and 2 for bad input.
    """
    from merbench.report.mlflow_ui import live_links
    from merbench.report.terminal import show_plan, show_results

    shared: dict[str, Any] = {
        "data": data,
        "device": device,
        "plugins": plugins,
        "cluster": cluster,
        "recompute": recompute,
        "timeout": timeout,
    }
    if dry_run:
        show_plan(merbench.dry_run(experiment, out, **shared), jobs)
        return
    results = merbench.run(experiment, out, jobs=jobs, jobs_per_gpu=jobs_per_gpu, **shared)
    show_results(results)
    click.echo(
        f"Results: {out / results.folder.relative_to(out.expanduser().resolve())}"
        + ", with report.html" * (len(results.leaderboard) > 0)
    )
    if links := live_links(out.expanduser().resolve(), results.run["name"]):
        click.echo(f"Compare: {links['Runs']}\nAll runs: {links['All runs']}")
    else:
        click.echo("Compare: merbench ui" + ("" if out == options.DEFAULT_OUT else f" --out {_quoted(out)}"))
    if results.failures:
        raise SystemExit(1)
