"""Draws a training curve for the report's page.

It is written as SVG directly, so that it takes the page's colours. Matplotlib would also need 16 ms or more for each
curve, and a run with 24 tasks has hundreds.
"""

import math

import numpy as np

from merbench.core.data.clips import Array

# In pixels.
_WIDTH, _HEIGHT = 300, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 284, 8, 128


def curve_svg(steps: Array, values: Array) -> str:
    """Return a small line chart as an ``<svg>`` element. It holds no text but the numbers on its axes.

    Parameters
    ----------
    steps, values : (N,) arrays
        Finite numbers.
    """
    order = np.argsort(steps, kind="stable")
    steps, values = steps[order].astype(float), values[order]
    across, up = _range(steps), _range(values)
    x, y = np.interp(steps, across, (_LEFT, _RIGHT)), np.interp(values, up, (_BOTTOM, _TOP))
    parts = [f'<path class="axis" d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/>']
    for tick in _ticks(*across, smallest_gap=1):
        at = np.interp(tick, across, (_LEFT, _RIGHT))
        parts.append(f'<path class="axis" d="M{at:.0f} {_BOTTOM}v4"/>')
        parts.append(f'<text x="{at:.0f}" y="{_BOTTOM + 16}" text-anchor="middle">{tick:.6g}</text>')
    for tick in _ticks(*up):
        at = np.interp(tick, up, (_BOTTOM, _TOP))
        parts.append(f'<path class="axis" d="M{_LEFT} {at:.0f}h-4"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{at + 4:.0f}" text-anchor="end">{tick:.6g}</text>')
    points = " ".join(f"{x[i]:.1f},{y[i]:.1f}" for i in _visible(x, y))
    parts.append(f'<polyline class="line" points="{points}"/>')
    return f'<svg width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'


def _range(numbers: Array) -> tuple[float, float]:
    """Widened if the numbers hardly differ, so that the ticks do."""
    low, high = float(numbers.min()), float(numbers.max())
    size = max(abs(low), abs(high))
    if high - low > 1e-4 * size:
        return low, high
    return low - (0.01 * size or 1), high + (0.01 * size or 1)


def _ticks(low: float, high: float, smallest_gap: float = 0) -> list[float]:
    """Two to five round numbers."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    gap = max(next(power * factor for factor in (1, 2, 5, 10, 20) if high - low < 5 * power * factor), smallest_gap)
    return [gap * number for number in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def _visible(x: Array, y: Array) -> list[int]:
    """The lowest and the highest point in each column of pixels. The others can't be seen, and only fill the page."""
    columns = np.split(np.arange(len(x)), np.flatnonzero(np.diff(x.astype(int))) + 1)
    return sorted({int(own[pick(y[own])]) for own in columns for pick in (np.argmin, np.argmax)})
