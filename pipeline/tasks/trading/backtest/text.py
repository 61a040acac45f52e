"""A backtest's report, for the terminal."""

from collections.abc import Mapping
from typing import Any

from pipeline.tasks.trading.backtest.baselines import BASELINES
from pipeline.tasks.trading.backtest.report import RANDOM_ACCOUNTS

_COLUMNS = {
    "total_return": ("return", "{:.1%}"),
    "annual_return": ("a year", "{:.1%}"),
    "volatility": ("volatility", "{:.1%}"),
    "sharpe_ratio": ("Sharpe", "{:.2f}"),
    "max_drawdown": ("drawdown", "{:.1%}"),
    "beta": ("beta", "{:.2f}"),
    "exposure": ("exposure", "{:.0%}"),
    "turnover": ("turnover", "{:,.1f}"),
    "fees": ("fees", "{:,.0f}"),
}


def summary_text(report: Mapping[str, Any]) -> str:
    lines = [
        report["verdict"],
        "Test period: {start} to {end}, {bars:,} bars".format(**report["period"]),
        *_table(report),
    ]
    for key in BASELINES:
        if gap := report["sharpe_difference"][key]:
            figures = "{:+.2f} ({:+.2f} to {:+.2f})".format(gap["difference"], *gap["interval"])
            lines.append(f"Sharpe ratio less that of {key.replace('_', ' ')}: {figures}")
    gains = [f"{ticker} {gain:+,.0f}" for ticker, gain in report["profit_by_ticker"].items()]
    gains = [*gains[:4], "...", *gains[-4:]] if len(gains) > 9 else gains
    lines.append(f"Profit by ticker: {'; '.join(gains)}")
    by_cost = ", ".join("{agent:.1%} at {cost:.2%}".format(**x) for x in report["return_by_cost"])
    lines.append(f"Return by the cost of a trade: {by_cost}")
    if len(report["windows"]) > 1:
        form = "Window from {start}: agent {agent:.1%}, buy and hold {buy_and_hold:.1%}"
        lines += [form.format(**window) for window in report["windows"]]
    return "\n".join(lines)


def _table(report: Mapping[str, Any]) -> list[str]:
    rows = {"agent": report["agent"]}
    if spread := report["agent_spread"]:
        rows = {f"agent, mean of {len(report['runs'])}": report["agent"]}
        rows |= {"  std": spread["std"], "  lowest": spread["min"], "  highest": spread["max"]}
    rows |= {key.replace("_", " "): report[key] for key in BASELINES}
    rows |= {f"random, mean of {RANDOM_ACCOUNTS}": report["random"]}
    columns = [["", *rows]]
    for key, (title, form) in _COLUMNS.items():
        cells = ("-" if row[key] is None else form.format(row[key]) for row in rows.values())
        columns.append([title, *cells])
    first, *widths = (max(map(len, column)) for column in columns)
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        for name, *cells in zip(*columns, strict=True)
    ]
