"""Figures that stages hand to ``context.log_figure``. Users' names are never read as formulas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench import Array, Context
from merbench.core.data.principal_axes import principal_axes as principal_axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def class_name(context: Context, label: Any) -> str:
    return context.classes[int(label)] if context.classes else str(label)


def pca_views(
    views: Mapping[str, tuple[Array, Array]], labels: Sequence[str], title: str, *, joint: bool = False
) -> Figure:
    """A panel for each (training rows, test rows). The axes are those of the training rows, or if `joint` of both."""
    from matplotlib.figure import Figure

    across = min(len(views), 4)
    down = -(-len(views) // across)
    figure = Figure(figsize=(3.3 * across + 1.6, 3.1 * down + 0.4), dpi=100, layout="constrained")
    for position, (name, (train, test)) in enumerate(views.items(), 1):
        axes = figure.add_subplot(down, across, position)
        mean, directions = principal_axes(np.vstack([train, test]) if joint else train)
        points = (train - mean) @ directions
        for label in sorted(set(labels)):
            x, y = points[np.array(labels) == label].T
            axes.scatter(x, y, s=14, alpha=0.7, linewidths=0)
        x, y = ((test - mean) @ directions).T
        axes.scatter(x, y, s=16, c="black", marker="x", linewidths=0.7)
        axes.set(title=name, xlabel="PC 1", ylabel="PC 2")
    names = [*sorted(set(labels)), "test, unlabelled"]
    for text in figure.legend(axes.collections, names, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    figure.suptitle(title, parse_math=False)
    return figure


def image_grid(
    rows: Mapping[str, Sequence[Array]],
    title: str,
    *,
    headings: Sequence[str] = (),
    signed: bool = True,
    cell: float = 0.62,
) -> Figure:
    """A row of planes under each name. If `signed`, blue is negative and red positive, on one scale for all."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    across, first = max(map(len, rows.values())), next(iter(rows.values()))[0]
    limit = np.percentile(np.abs(np.concatenate([plane.ravel() for row in rows.values() for plane in row])), 99.5) or 1
    tall = cell * min(first.shape[0] / first.shape[1], 2)
    figure = Figure(figsize=(max(across * cell + 1.7, 6), len(rows) * tall + 0.9), dpi=100, layout="constrained")
    axes = figure.subplots()
    for down, planes in enumerate(rows.values()):
        for column, plane in enumerate(planes):
            shade = 0.5 + plane / (2 * limit) if signed else (plane - plane.min()) / (np.ptp(plane) or 1)
            extent = (column - 0.47, column + 0.47, down + 0.47, down - 0.47)
            axes.imshow(colormaps["RdBu_r" if signed else "viridis"](shade), extent=extent, interpolation="nearest")
    axes.set(xlim=(-0.5, across - 0.5), ylim=(len(rows) - 0.5, -0.5), aspect=tall / cell, frame_on=False)
    axes.set_yticks(range(len(rows)), list(rows), parse_math=False, fontsize=9)
    axes.set_xticks(range(len(headings)), list(headings), parse_math=False, fontsize=9)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    figure.suptitle(
        title + (f"\nblue −{limit:.3g}, white 0, red +{limit:.3g}" if signed else ""), fontsize=10, parse_math=False
    )
    return figure
