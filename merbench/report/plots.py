"""The pictures that are logged with the rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from merbench import motion, pictures
from merbench.core.data.clips import Array, Flow
from merbench.core.data.context import to_png
from merbench.core.results.files import IDENTITY, unquoted
from merbench.core.targets.class_scores import confusion
from merbench.core.targets.classes import CLASSES
from merbench.core.targets.units import ActionUnits
from merbench.report.comparisons import comparisons
from merbench.report.components_picture import components_picture
from merbench.report.confusion_picture import confusion_picture
from merbench.report.page import html
from merbench.report.row_marks import DAGGER, DAGGER_NOTE, marks_of
from merbench.report.terminal import marked_name

if TYPE_CHECKING:
    from merbench.core.results.files import Results
    from merbench.core.results.outbox import PendingRun

MAX_CLASSES_IN_LEGEND = 16


class Illustrator:
    def report(self, results: Results) -> str:
        return html(comparisons([results]))

    def title(self, row: Mapping[str, Any], details: str) -> str:
        """Head a picture of a `row` with its name, its marks and some `details`."""
        return f"{marked_name(row)}, {details}" + f"\n{DAGGER_NOTE}" * (DAGGER in marks_of(row))

    def row(self, pending: PendingRun) -> dict[str, bytes]:
        if pending.tags["evaluates"] not in (ActionUnits.name, CLASSES.name):
            return {}
        lines = list(csv.DictReader(io.StringIO(pending.predictions)))
        row = pending.tags | {key: unquoted(lines[0][key]) for key in IDENTITY}
        seeds = len({line["seed"] for line in lines})
        details = row["task"] + ", synthetic" * (row.get("synthetic") == "true")
        if pending.tags["evaluates"] == ActionUnits.name:
            title = self.title(row, details + f", mean of {seeds} seeds" * (seeds > 1))
            return {"f1-of-each-unit.png": _unit_bars(pending, title)}
        classes, counts = confusion([line["label"] for line in lines], [line["prediction"] for line in lines])
        title = self.title(row, details + f", {seeds} seeds pooled" * (seeds > 1))
        return {"confusion-matrix.png": confusion_picture(list(map(unquoted, classes)), counts, title)}

    def domains(self, views: Mapping[str, Array], source: Array, target: Array, title: str) -> bytes:
        """`views` hold the source's points and then the target's, whose labels `source` and `target` are."""
        from matplotlib.colors import to_rgb
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D

        classes, codes = np.unique(np.concatenate([source, target]), return_inverse=True)
        palette = np.array([to_rgb(f"C{code}") for code in range(len(classes))])
        colours, split = palette[codes], len(source)
        figure = Figure(figsize=(4 * len(views) + 1.8, 4.6), dpi=100)
        right = 1 - 1.8 / figure.get_figwidth()
        figure.subplots_adjust(0.02, 0.04, right, 0.86, wspace=0.05)
        for axes, (name, points) in zip(figure.subplots(1, len(views), squeeze=False)[0], views.items(), strict=True):
            axes.scatter(*points[:split].T, s=16, c=colours[:split], marker="o")
            axes.scatter(*points[split:].T, s=36, c=colours[split:], marker="+")
            axes.set(xticks=[], yticks=[])
            axes.set_aspect("equal", adjustable="datalim")
            axes.set_title(f"{name.capitalize()} adaptation: the first two principal axes", fontsize=9, y=1)
        keys = [("source", "o", "black"), ("target", "+", "black")]
        listed = classes[:MAX_CLASSES_IN_LEGEND].astype(str).tolist()
        names = pictures.fitted_apart(listed, 9, 2 if len(listed) <= MAX_CLASSES_IN_LEGEND // 2 else 1)
        keys += [(name, "s", f"C{code}") for code, name in enumerate(names)]
        handles = [Line2D([], [], linestyle="", marker=marker, color=colour) for _, marker, colour in keys]
        pictures.add_title(figure, title)
        corner = (right, figure.subplotpars.top)
        pictures.add_legend(
            figure, handles, [name for name, _, _ in keys], loc="upper left", bbox_to_anchor=corner, fontsize=9
        )
        return to_png(figure)

    def flows(self, flows: Mapping[str, Flow], clip: str) -> bytes:
        rows = {plane: [getattr(flow, plane) for flow in flows.values()] for plane in "pq"}
        return to_png(pictures.image_grid(rows, f"The flows of {clip}, in pixels", headings=list(flows), cell=1.5))

    def components(self, flow: Flow, title: str) -> bytes:
        return components_picture(flow, f"The nine components of {title}")


def _unit_bars(pending: PendingRun, title: str) -> bytes:
    from matplotlib.figure import Figure

    found = ((re.fullmatch(rf"{ActionUnits.part}/(.*)/f1", key), value) for key, value, _ in pending.metrics)
    scores = {match[1]: value for match, value in found if match}
    figure = Figure(figsize=(max(1 + 0.55 * len(scores), 5), 3.2), dpi=100)
    figure.subplots_adjust(0.6 / figure.get_figwidth(), 0.1, 0.98, 0.87)
    axes = figure.subplots()
    axes.bar_label(axes.bar(list(scores), list(scores.values()), color="#083c82"), fmt="%.2f", fontsize=9)
    axes.set(ylim=(0, 1.08), ylabel="F1")
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    pictures.add_title(figure, title)
    return to_png(figure)


def flow_colours(flow: Flow) -> tuple[Array, float]:
    """RGB, with the direction as hue and what the mask hides in grey, and the motion that gets the deepest colour."""
    from matplotlib.colors import hsv_to_rgb

    size = motion.component(flow, "rho")
    largest = float(np.percentile(size, 99.5))
    hue, shown = (
        motion.component(flow, "theta") / (2 * np.pi) % 1,
        np.ones(size.shape) if flow.mask is None else flow.mask,
    )
    return hsv_to_rgb(np.dstack([hue, np.minimum(size / (largest or 1), 1) * shown, 0.6 + 0.4 * shown])), largest
