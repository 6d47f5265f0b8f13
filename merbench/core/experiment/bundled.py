"""The experiments that come with merbench."""

from pathlib import Path


def bundled_experiments() -> dict[str, Path]:
    return {
        file.stem: file
        for file in sorted((Path(__file__).parents[2] / "experiments").glob("*.toml"), key=lambda file: file.stem)
    }
