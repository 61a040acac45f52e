"""`backtest.png`: cumulative return above, and drawdown below."""

import io

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.tasks.trading.backtest.accounts import Account


def draw_backtest(
    dates: np.ndarray, agents: list[Account], benchmark: Account, randoms: list[Account]
) -> bytes:
    figure = Figure(figsize=(8, 5.5), dpi=110, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    groups = (
        ("random", randoms, "#9ca3af"),
        ("buy and hold", [benchmark], "#2563eb"),
        ("agent", agents, "#c2410c"),
    )
    for name, accounts, colour in groups:
        label = name if len(accounts) == 1 else f"{name}: mean and range of {len(accounts)}"
        returns = np.array([account.equity / account.equity[0] - 1 for account in accounts])
        drawdowns = -np.array([account.drawdown for account in accounts])
        for axes, curves in ((above, returns), (below, drawdowns)):
            axes.plot(dates, curves.mean(0), color=colour, linewidth=1.3, label=label)
            axes.fill_between(dates, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
    for axes, title in ((above, "cumulative return"), (below, "drawdown")):
        axes.set_ylabel(title)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.margins(x=0)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    locator = AutoDateLocator()
    below.xaxis.set_major_locator(locator)
    below.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    figure.suptitle("Test period, after costs")
    figure.legend(handles=above.lines[::-1], loc="outside lower center", ncols=3, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
