"""Finds clips that are too long to be one expression, in a dataset or for a saved model."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from merbench.core.data.clips import Clip
from merbench.core.data.errors import InputError, some
from merbench.core.data.samples import Sample

# No expression lasts longer than the first figure. Beyond the second, one is odd if its dataset's are much shorter.
_NEVER_SECONDS, _UNUSUAL_SECONDS, _TIMES_THE_MEDIAN = 10, 2, 10
# Without the frame rates, more frames may be just a quicker camera.
_TIMES_THE_LONGEST = {"s": 4, "frames": 8}
# A model from before the length was recorded is taken to have seen clips as long as the databases usually have.
_USUAL_LONGEST: Mapping[str, float | None] = {"frames": 50, "seconds": 1}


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


def check_is_one_expression(clip: Clip, longest: Mapping[str, float | None] | None) -> None:
    """Refuse a new `clip` that is far longer than the `longest` training clip, whose frames and seconds are given."""
    frames, seconds = ((longest or _USUAL_LONGEST)[key] for key in ("frames", "seconds"))
    if clip.fps and seconds:
        length, known, unit = len(clip) / clip.fps, seconds, "s"
    else:
        length, known, unit = len(clip), frames or 0, "frames"
    if length > _TIMES_THE_LONGEST[unit] * known and (not clip.fps or len(clip) / clip.fps > _UNUSUAL_SECONDS):
        trained = f", and the model's longest training clip {known:.3g} {unit}" if longest else ""
        raise InputError(
            f"it is too long for one expression: it has {length:,.{int(unit == 's')}f} {unit}{trained}. Add --spot to "
            "find the expressions in it (in Python: model.spot), or cut one out with --onset and --offset."
        )
