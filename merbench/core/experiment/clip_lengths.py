"""Finds clips that are too long to be one expression, which usually comes from a typo in a sheet."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from merbench.core.data.errors import some
from merbench.core.data.samples import Sample

# No expression lasts longer than the first figure. Beyond the second, one is odd if its dataset's are much shorter.
_NEVER_SECONDS, _UNUSUAL_SECONDS, _TIMES_THE_MEDIAN = 10, 2, 10


def long_clip_notes(samples: Sequence[Sample], limit: int | None = 20) -> list[str]:
    """A note that names up to `limit` of the `samples` whose length suggests a typing slip in onset or offset."""
    events = defaultdict(list)
    for sample in samples:
        for first, last in sample.intervals:
            events[sample.dataset].append((last - first + 1, sample, f"{sample.id} from frame {first:.10g}"))
        if sample.length:
            events[sample.dataset].append((sample.length, sample, sample.id))
    found = []
    for own in events.values():
        usual = statistics.median_low(frames for frames, _, _ in own)
        for frames, sample, name in own:
            seconds = frames / sample.fps if sample.fps else None
            is_outlier = frames > _TIMES_THE_MEDIAN * usual and (seconds is None or seconds > _UNUSUAL_SECONDS)
            if is_outlier or (seconds or 0) > _NEVER_SECONDS:
                found.append((frames, f"{name} ({frames:,.0f} frames{f', {seconds:.1f} s' if seconds else ''})"))
    names = some([name for _, name in sorted(found, reverse=True)], limit or len(found))
    return [f"Implausibly long for one expression. Check onset and offset, or `exclude`: {names}"] if found else []
