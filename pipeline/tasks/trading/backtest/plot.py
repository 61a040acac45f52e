"""`backtest.png`: cumulative return, drawdown, and return against the cost of a trade."""

import io
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.tasks.trading.backtest.accounts import Account

_COLOURS = {
    "random": "#9ca3af",
    "equal_weight": "#059669",
    "buy_and_hold": "#2563eb",
    "agent": "#c2410c",
}


def draw_backtest(
    dates: np.ndarray,
    agents: list[Account],
    baselines: Mapping[str, Account],
    randoms: list[Account],
    report: Mapping[str, Any],
) -> bytes:
    figure = Figure(figsize=(10.5, 5.5), dpi=110, layout="constrained")
    panels = figure.subplot_mosaic("AC;BC", height_ratios=[2, 1], width_ratios=[3, 1])
    above, below = panels["A"], panels["B"]
    above.sharex(below)
    above.tick_params(labelbottom=False)
    groups = {"random": randoms, "agent": agents} | {key: [x] for key, x in baselines.items()}
    for key, colour in _COLOURS.items():
        name, accounts = key.replace("_", " "), groups[key]
        label = name if len(accounts) == 1 else f"{name}: mean and range of {len(accounts)}"
        returns = np.array([account.equity / account.equity[0] - 1 for account in accounts])
        drawdowns = -np.array([account.drawdown for account in accounts])
        for axes, curves in ((above, returns), (below, drawdowns)):
            axes.plot(dates, curves.mean(0), color=colour, linewidth=1.3, label=label)
            axes.fill_between(dates, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
    for axes, title in ((above, "cumulative return"), (below, "drawdown")):
        axes.set_ylabel(title)
        axes.margins(x=0)
    _draw_costs(panels["C"], report)
    for axes in panels.values():
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    locator = AutoDateLocator()
    below.xaxis.set_major_locator(locator)
    below.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.suptitle(textwrap.fill(report["verdict"], 125), fontsize=10)
    figure.legend(handles=above.lines[::-1], loc="outside lower center", ncols=4, frameon=False)
    for window in report["windows"][1:]:
        above.axvline(
            date2num(np.datetime64(window["start"])), color="black", linewidth=0.6, linestyle=":"
        )
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _draw_costs(axes: Axes, report: Mapping[str, Any]) -> None:
    rows = report["return_by_cost"]
    for key in ("buy_and_hold", "agent"):
        points = [row["cost"] for row in rows], [row[key] for row in rows]
        axes.plot(*points, color=_COLOURS[key], linewidth=1.3, marker="o", markersize=3)
    axes.axvline(report["fee"] + report["slippage"], color="black", linewidth=0.6, linestyle=":")
    axes.set(xlabel="cost of a trade (dotted: this test)", ylabel="total return")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
