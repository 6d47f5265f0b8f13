"""Finished rows wait here until MLflow has them, so that a server that is down loses nothing."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from merbench.core.data.storage import write_whole
from merbench.core.results.files import FORMAT_VERSION, check_version


@dataclass
class PendingRun:
    """Everything that one MLflow run holds. `metrics` are (key, value, step); `figures` are PNG files in base 64."""

    experiment: str
    fingerprint: str
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: list[tuple[str, float, int]]
    predictions: str
    figures: dict[str, str]
    report: str


class Outbox:
    def __init__(self, out: Path) -> None:
        self.folder = out / ".outbox"

    def add(self, pending: PendingRun) -> None:
        content = json.dumps({"format_version": FORMAT_VERSION, **asdict(pending)})
        write_whole(self.folder / f"{pending.fingerprint}.json", content.encode())

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)

    def discard(self, fingerprints: Collection[str]) -> None:
        for path in self.waiting():
            if path.stem in fingerprints:
                path.unlink()

    def hand_over(self, path: Path, deliver: Callable[[PendingRun], None]) -> None:
        """The run is removed only once `deliver` has returned."""
        try:
            content = json.loads(path.read_bytes())
        except ValueError:  # Cut short by a power failure. Running its experiment again writes it anew.
            path.rename(path.with_suffix(".damaged"))
            return
        check_version(content, path)
        del content["format_version"]
        deliver(PendingRun(**content))
        path.unlink()
