"""`backtest.png`: cumulative return, drawdown, weights, profits, and return against cost."""

import io
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.tasks.trading.backtest.accounts import Account

_COLOURS = {
    "random": "#9ca3af",
    "momentum": "#c026d3",
    "minimum_variance": "#ca8a04",
    "equal_weight": "#059669",
    "buy_and_hold": "#2563eb",
    "agent": "#c2410c",
}
_SHOWN_TICKERS = 9


def draw_backtest(
    dates: np.ndarray,
    agents: list[Account],
    baselines: Mapping[str, Account],
    randoms: list[Account],
    positions: list[pd.DataFrame],
    report: Mapping[str, Any],
) -> bytes:
    figure = Figure(figsize=(11, 8), dpi=110, layout="constrained")
    panels = figure.subplot_mosaic("AC;BP;WP", height_ratios=[2, 1, 1.5], width_ratios=[3, 1])
    above, below, weights = panels["A"], panels["B"], panels["W"]
    for axes in (above, below):
        axes.sharex(weights)
        axes.tick_params(labelbottom=False)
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
    _draw_weights(weights, dates, positions)
    _draw_profits(panels["P"], report)
    for axes in panels.values():
        (axes.xaxis if axes is panels["P"] else axes.yaxis).set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    locator = AutoDateLocator()
    weights.xaxis.set_major_locator(locator)
    weights.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.suptitle(textwrap.fill(report["verdict"], 125), fontsize=10)
    above.legend(handles=above.lines[::-1], ncols=3, loc=(0, 1.02), frameon=False, fontsize=8)
    for window in report["windows"][1:]:
        above.axvline(
            date2num(np.datetime64(window["start"])), color="black", linewidth=0.6, linestyle=":"
        )
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _draw_weights(axes: Axes, dates: np.ndarray, positions: list[pd.DataFrame]) -> None:
    """As a mean over the runs. Shorts go below zero, and what is left to 100% is cash."""
    held = pd.concat(positions, ignore_index=True)
    shown = held["weight"].abs().groupby(held["ticker"]).sum().nlargest(_SHOWN_TICKERS).index
    names = held["ticker"].where(held["ticker"].isin(shown), "the others")
    order = [*shown, "the others"][: names.nunique()]
    colours = ["C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9", "lightgrey"]
    for sign in (1, -1) if order else ():
        side = held["weight"].where(sign * held["weight"] > 0) / len(positions)
        table = side.groupby([held["date"], names]).sum().unstack().reindex(dates, columns=order)
        layers = axes.stackplot(dates, table.fillna(0).T, colors=colours, linewidth=0)
        axes.legend(
            layers, list(map(_plain, order)), ncols=5, loc=(0, 1.02), frameon=False, fontsize=8
        )
    axes.set_ylabel("the agent's weights")
    axes.margins(x=0)


def _draw_profits(axes: Axes, report: Mapping[str, Any]) -> None:
    gains = pd.Series(report["profit_by_ticker"]) / report["capital"]
    gains = gains[gains.abs().nlargest(2 * _SHOWN_TICKERS).index].sort_values()
    axes.barh(list(map(_plain, gains.index)), gains, color=_COLOURS["agent"])
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel("largest profits and losses,\nas a share of the capital")


def _plain(ticker: str) -> str:
    return ticker[:12].replace("$", r"\$")  # or Matplotlib would read it as a formula


def _draw_costs(axes: Axes, report: Mapping[str, Any]) -> None:
    rows = report["return_by_cost"]
    for key in ("buy_and_hold", "agent"):
        points = [row["cost"] for row in rows], [row[key] for row in rows]
        axes.plot(*points, color=_COLOURS[key], linewidth=1.3, marker="o", markersize=3)
    axes.axvline(report["fee"] + report["slippage"], color="black", linewidth=0.6, linestyle=":")
    axes.set(xlabel="cost of a trade (dotted: this test)", ylabel="total return")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
