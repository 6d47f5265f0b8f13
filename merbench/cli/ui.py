"""``merbench ui``."""

import signal
import sys
from pathlib import Path

import click

from merbench.cli import options


@click.command()
@options.out
@click.option("--port", type=click.IntRange(1, 65535), help="The port to serve on.  [default: 5000, or a free one]")
def ui(out: Path, port: int | None) -> None:
    """Start MLflow's UI on 127.0.0.1, and print links to the runs.

    Result folders that were put into --out are added to MLflow first.
    """
    from merbench.report import mlflow_ui
    from merbench.report.progress import TerminalProgress

    # As an exception, so that this command ends only after the server has.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    out = out.expanduser().resolve()
    views = mlflow_ui.views(out, TerminalProgress())
    try:
        with mlflow_ui.serving(out, port, lambda: click.echo("Starting MLflow …", err=True)) as (address, wait):
            for experiment, links in views.items():
                click.echo(f"\n{experiment}")
                for title, link in links.items():
                    click.echo(f"  {title + ':':<11}{address}{link}")
            if wait:
                click.echo("\nPress Ctrl-C to stop.")
                wait()
    except KeyboardInterrupt:
        pass
