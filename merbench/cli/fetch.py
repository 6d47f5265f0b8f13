"""``merbench fetch``."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from merbench.cli import options
from merbench.core.data.errors import InputError, count, suggest

if TYPE_CHECKING:
    from merbench.core.cache.downloads import Download
    from merbench.core.methods.registry import Registry


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option(
    "--from",
    "copies",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="Use no network, but this file, archive or folder, which you downloaded elsewhere.",
)
@options.plugins
def fetch(names: tuple[str, ...], copies: tuple[Path, ...], plugins: list[str]) -> None:
    """Download the files that a method needs, such as the weights of face-mesh.

    Each NAME is that of a method. The files go to ~/.cache/merbench, or to the folder that the environment variable
    MERBENCH_DOWNLOADS names. Each file's SHA-256 is checked, and one that is there already is replaced if it is
    damaged.
    """
    from merbench.core.cache.downloads import downloads_folder
    from merbench.core.methods.registry import Registry

    registry = Registry(plugins)
    files = {name: _files_of(registry, name) for name in names}
    wanted = list(dict.fromkeys(file for own in files.values() for file in own))
    try:
        if copies:
            _copy(copies, wanted)
        else:
            _download(wanted)
    except KeyboardInterrupt:
        click.echo("\nInterrupted. Complete files were kept, and the same command fetches the rest.", err=True)
        raise SystemExit(130) from None
    for name, own in files.items():
        licences = ", ".join(dict.fromkeys(file.licence for file in own))
        ready = f"{name} is ready: {count(len(own), 'file')} in {downloads_folder()} (licence: {licences})"
        click.echo(ready if own else f"{name} has nothing to fetch. If it takes weights, merbench show says whose.")


def _files_of(registry: Registry, name: str) -> list[Download]:
    """Methods of several kinds may share a name, and then all their files are meant."""
    from merbench.core.methods.fetched import downloads_of

    entries = [entry for entry in registry.entries if name in (entry.method.name, entry.full_name)]
    if not entries:
        near = suggest(name, (entry.method.name for entry in registry.entries))
        raise InputError("\n".join([f'no method "{name}". {near} (merbench list)', *registry.problems]))
    return [file for entry in entries for file in downloads_of(entry, entry.load())]


def _download(wanted: list[Download]) -> None:
    from rich.filesize import decimal

    from merbench.core.cache.fetching import by_source, download

    for source, files in by_source(file for file in wanted if file.problem()).items():
        click.echo(f"Downloading {source.url} ({decimal(source.size)}, licence: {source.licence})")
        try:
            with click.progressbar(length=source.size, hidden=not sys.stdout.isatty()) as bar:
                download(source, files, bar.update)
        except InputError as error:
            raise InputError(f"{error}\nTry again, or download it another way and add --from PATH.") from None


def _copy(copies: tuple[Path, ...], wanted: list[Download]) -> None:
    from merbench.core.cache.fetching import by_source, copy

    def still_needed() -> str:
        sources = by_source(file for file in wanted if file.problem())
        return "".join(f"\nStill needed: {source.url}" for source in sources)

    for path in copies:
        try:
            copy(path, wanted)
        except InputError as error:
            raise InputError(f"{error}{still_needed()}") from None
    if missing := still_needed():
        raise InputError(f"only some of the files were there, and they were kept. Give the rest with --from.{missing}")
