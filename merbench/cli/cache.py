"""``merbench cache``."""

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click

from merbench.cli import options
from merbench.core.data.errors import InputError, count, suggest


@click.command()
@click.argument("action", required=False, type=click.Choice(["prune"]), metavar="[prune]")
@options.out
@click.option("--stage", "stages", multiple=True, help="Only that stage's entries, such as flow.")
@click.option(
    "--older-than", type=click.FloatRange(0), default=0, metavar="DAYS", help="Only entries unused for so long."
)
def cache(action: str | None, out: Path, stages: tuple[str, ...], older_than: float) -> None:
    """Show the cache's size by stage. With "prune", delete the entries that it would show.

    Pruning loses no result: a later run computes again what it needs.
    """
    from rich.filesize import decimal

    from merbench.core.cache.store import Cache
    from merbench.report.terminal import console, table

    files = list(Cache(out.expanduser() / "cache").files())
    known = {stage for stage, _ in files}
    if known and (unknown := set(stages) - known):
        raise InputError(f'--stage: the cache has no "{min(unknown)}". {suggest(min(unknown), known)}')
    entries, sizes, before = Counter[str](), Counter[str](), time.time() - older_than * 86400
    for stage, file in files:
        with suppress(FileNotFoundError):  # A run may be renaming it.
            status = file.stat()
            if stage in (stages or known) and (not older_than or max(status.st_atime, status.st_mtime) < before):
                entries[stage] += 1
                sizes[stage] += status.st_size
                if action:
                    file.unlink()
    if entries:
        lines = [(stage, f"{entries[stage]:,}", decimal(size)) for stage, size in sizes.most_common()]
        console().print(table(("Stage", "Entries", "Size"), lines, numbers=("Entries", "Size")))
    click.echo(
        f"{'Deleted' if action else 'In all'}: {count(entries.total(), 'file')}, {decimal(sizes.total())}, in "
        f"{out / 'cache'}"
    )
