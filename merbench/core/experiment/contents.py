"""Fingerprints each sample's content, and the code that loads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from merbench.core.cache.code import Code
from merbench.core.cache.fingerprints import Fingerprinter
from merbench.core.cache.modules.scopes import entered
from merbench.core.data.errors import located
from merbench.core.data.progress import Progress
from merbench.core.data.samples import Sample
from merbench.core.experiment.corpus import Corpus
from merbench.core.methods.isolation.watching import Watched

_NO_CODE = Code("")


@dataclass(frozen=True)
class Content:
    """What a sample's results are keyed by.

    Attributes
    ----------
    digest : str
        Of the data alone. Seeds follow from it, so no version of merbench or of a library counts here.
    loader : Watched
    files : frozenset of str
        The digest of each file that it is read from.
    """

    digest: str
    loader: Watched
    files: frozenset[str] = frozenset()

    @classmethod
    def unkeyed(cls, name: str, plugin: Path | None = None) -> "Content":
        """For a clip whose results go into no cache."""
        return cls(name, Watched("", _NO_CODE, plugin))


def contents_of(
    samples: Sequence[Sample], data: Corpus, view: str, prints: Fingerprinter, progress: Progress
) -> list[Content]:
    """Fingerprint the samples of a view, without loading any."""
    contents, joined = [], cache(Code.joined)
    with progress.phase("Checking clips", len(samples)) as advance:
        for sample in samples:
            dataset = data.sources[data.tables[sample.id]].reader(view)
            with located(f"datasets: {sample.id}"), entered(dataset.plugin):
                found = prints.of(sample.content)
            code = joined(found.codes) if found.codes else _NO_CODE
            keyed = frozenset(str(file.absolute()) for file in found.files) if code.own_modules else None
            loader = Watched(dataset.name, code, dataset.plugin, keyed)
            contents.append(Content(found.digest, loader, frozenset(found.files.values())))
            advance()
    return contents
