"""One metric of several groups, as an SVG picture. None of the user's text goes into it."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pipeline.commands.compare.curves import band, thinned
from pipeline.commands.compare.groups import Group
from pipeline.commands.compare.runs import Run

_COLUMNS = {"env steps": 0, "wall seconds": 1}


class Chart(NamedTuple):
    title: str
    metric: str
    axis: str = "env steps"


def draw(chart: Chart, groups: Sequence[Group], inches: tuple[float, float]) -> bytes | None:
    """None if no run has the metric."""
    figure = Figure(figsize=inches, layout="constrained")
    axes = figure.add_subplot(xlabel=chart.axis)
    for group in reversed(groups):  # the best on top
        _draw_group(axes, chart, group)
    if not axes.lines:
        return None
    axes.set_xlim(left=0)
    if chart.axis == "env steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(nbins=6)
    if chart.metric == "explained_variance" and axes.get_ylim()[0] < -1:
        axes.set_ylim(-1, 1.05)  # an untrained critic's value would flatten all the rest
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "paceline"}):  # the same runs give the same page
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()


def _draw_group(axes: Any, chart: Chart, group: Group) -> None:
    def points(run: Run) -> np.ndarray:
        return thinned(run.series[chart.metric][:, [_COLUMNS[chart.axis], 2]])

    having = [run for run in group.runs if chart.metric in run.series]
    if finished := [points(run) for run in having if run.status == "finished"]:
        x, middle, low, high = band(finished, hold=chart.metric.startswith("eval_"))
        if len(x) == 1:
            axes.vlines(x, low, high, color=group.colour, alpha=0.3, linewidth=5)
        axes.fill_between(x, low, high, color=group.colour, alpha=0.18, linewidth=0)
        axes.plot(x, middle, "o-" if len(x) == 1 else "-", color=group.colour, linewidth=1.7)
    for run in having:
        if run.status != "finished":
            end = "x" if run.status == "failed" else "o"
            style = {"marker": end, "markevery": [-1], "fillstyle": "none", "linewidth": 1}
            axes.plot(*points(run).T, linestyle="--", color=group.colour, **style)
