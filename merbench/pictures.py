"""Figures that stages hand to ``context.log_figure``. Users' names are never read as formulas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench import Array, Context
from merbench.core.data.lettering import fitted as fitted
from merbench.core.data.lettering import fitted_apart as fitted_apart
from merbench.core.data.principal_axes import principal_axes as principal_axes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["add_legend", "add_title", "class_name", "image_grid", "pca_views"]

_POINTS_PER_INCH = 72
_MAX_TITLE_LINES = 6


def class_name(context: Context, label: Any) -> str:
    """Give the name of a class, for a picture or a note. Outside a run it is the code, as text.

    Parameters
    ----------
    context : Context
        The context of the fold.
    label : int
        The code of the class, as ``fit`` gets it.
    """
    return context.classes[int(label)] if context.classes else str(label)


def add_title(figure: Figure, title: str, size: float = 11) -> None:
    """Head a figure with a title of any length. It is broken into lines, and the figure grows by those.

    Parameters
    ----------
    figure : Figure
        A figure with room for a title of one line.
    title : str
        The text, which is shown as it is.
    size : float
        The size of the font, in points.
    """
    width, height = figure.get_size_inches()
    # Drawn letters are a little wider than measured ones.
    ems = 0.94 * width * _POINTS_PER_INCH / size
    title = "\n".join(fitted(line, ems, _MAX_TITLE_LINES) for line in title.split("\n"))
    grown = height + title.count("\n") * 1.35 * size / _POINTS_PER_INCH
    figure.set_figheight(grown)
    if figure.get_layout_engine():
        figure.suptitle(title, fontsize=size, parse_math=False)
    else:
        margins = figure.subplotpars
        figure.subplots_adjust(bottom=margins.bottom * height / grown, top=margins.top * height / grown)
        figure.suptitle(title, y=1 - 0.1 / grown, fontsize=size, parse_math=False)


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Give a figure a legend that shows each name as it is.

    Parameters
    ----------
    figure : Figure
        The figure that gets the legend.
    handles : sequence of Matplotlib's artists
        What the legend shows a sample of, such as lines.
    names : sequence of str
        One for each handle.
    **options
        Those of ``Figure.legend``, such as ``loc``.
    """
    legend = figure.legend(handles, [""] * len(names), frameon=False, **options)
    # Given to legend() itself, a name that starts with an underscore might be left out.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def pca_views(
    views: Mapping[str, tuple[Array, Array]], labels: Sequence[str], title: str, *, joint: bool = False
) -> Figure:
    """Draw rows of features as points, along their first two principal axes. There is a panel for each view.

    Parameters
    ----------
    views : dict
        For each panel's title, the training rows and the test rows, as two arrays of the shape (rows, features).
    labels : sequence of str
        The class name of each training row, which gives its colour. Test rows are black crosses.
    title : str
        The title of the whole figure.
    joint : bool
        Find the axes from both sides together. By default only the training rows count.
    """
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
        axes.set(xlabel="PC 1", ylabel="PC 2")
        axes.set_title(fitted(name, 15, 2), parse_math=False)
    names = [*fitted_apart(sorted(set(labels)), 10, 2), "test, unlabelled"]
    add_legend(figure, axes.collections, names, loc="outside right center")
    add_title(figure, title, 12)
    return figure


def image_grid(
    rows: Mapping[str, Sequence[Array]],
    title: str,
    *,
    headings: Sequence[str] = (),
    signed: bool = True,
    cell: float = 0.62,
) -> Figure:
    """Draw planes, such as flow components or a network's maps, in rows.

    Parameters
    ----------
    rows : dict
        For each row's name, its (H, W) arrays.
    title : str
        The title of the whole figure.
    headings : sequence of str
        A heading for each column.
    signed : bool
        If true, blue is negative and red positive, on one scale for all planes. Otherwise each has its own scale.
    cell : float
        The width of each plane, in inches.
    """
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    across, first = max(map(len, rows.values())), next(iter(rows.values()))[0]
    limit = np.percentile(np.abs(np.concatenate([plane.ravel() for row in rows.values() for plane in row])), 99.5) or 1
    tall = cell * min(first.shape[0] / first.shape[1], 2)
    names = fitted_apart(list(rows), 11, 2)
    figure = Figure(figsize=(max(across * cell + 2.2, 6), len(rows) * tall + 0.9), dpi=100, layout="constrained")
    axes = figure.subplots()
    for down, planes in enumerate(rows.values()):
        for column, plane in enumerate(planes):
            shade = 0.5 + plane / (2 * limit) if signed else (plane - plane.min()) / (np.ptp(plane) or 1)
            extent = (column - 0.47, column + 0.47, down + 0.47, down - 0.47)
            axes.imshow(colormaps["RdBu_r" if signed else "viridis"](shade), extent=extent, interpolation="nearest")
    axes.set(xlim=(-0.5, across - 0.5), ylim=(len(rows) - 0.5, -0.5), aspect=tall / cell, frame_on=False)
    axes.set_yticks(range(len(rows)), names, parse_math=False, fontsize=9)
    headings = [fitted(heading, 0.9 * cell * _POINTS_PER_INCH / 9, 3) for heading in headings]
    axes.set_xticks(range(len(headings)), headings, parse_math=False, fontsize=9)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    add_title(figure, title + (f"\nblue −{limit:.3g}, white 0, red +{limit:.3g}" if signed else ""), 10)
    return figure
