"""Draws a training curve for the report's page."""

import io

from merbench.core.data.clips import Array


def curve_svg(steps: Array, values: Array) -> str:
    """Return a small line chart as an ``<svg>`` element. It holds no text but the numbers on its axes.

    Parameters
    ----------
    steps, values : (N,) arrays
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    # Text stays text, which is smaller than outlines. With a fixed salt, the same curve gives the same page.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "merbench", "font.size": 8}):
        figure = Figure(figsize=(3.2, 1.6))
        figure.subplots_adjust(0.19, 0.15, 0.96, 0.89)
        axes = figure.subplots()
        axes.plot(steps, values, color="#083c82", linewidth=1.2)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.ticklabel_format(axis="y", scilimits=(-2, 4), useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(
            svg := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
