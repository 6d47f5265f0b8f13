"""All the pages of the reference."""

from pathlib import Path

from tools.reference import commands, experiment_file, methods, python

FOLDER = Path(__file__).parents[2] / "docs" / "reference"


def pages() -> dict[str, str]:
    """Give the text of each page, by its path under `FOLDER`."""
    return methods.pages() | {
        "commands.md": commands.page(),
        "experiment-file.md": experiment_file.page(),
        "python.md": python.page(),
    }
