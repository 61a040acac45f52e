"""A user's current holdings, from a file with a column of tickers and one of shares."""

from pathlib import Path

import numpy as np

from pipeline.errors import suggest
from pipeline.tasks.tables.numbers import Numbers
from pipeline.tasks.tables.reading import read_table
from pipeline.tasks.tables.table import DataError, Limits, Table
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.prices.names import find_fields

_LIMITS = Limits(rows=100_000, columns=1000, megabytes=100)
_SHARES = ("shares", "quantity", "qty", "units", "position")


def read_holdings(path: Path, tickers: list[str], options: StocksOptions) -> np.ndarray:
    """The shares held of each ticker. One that the file does not list has none."""
    table = read_table(path, _LIMITS, encoding=options.encoding)
    ticker, amount = _columns(table)
    names = table.cells[ticker].astype("str").fillna("").str.removeprefix("'")
    places = {name.casefold(): place for place, name in enumerate(tickers)}
    places |= {name: place for place, name in enumerate(tickers)}
    held, values = dict[int, float](), Numbers(table, options.decimal).read(amount)
    for (row, name), shares in zip(names.items(), values, strict=True):
        if (place := places.get(name, places.get(name.casefold()))) is None:
            advice = "Give the cash as cash=." if name.lower() == "cash" else suggest(name, tickers)
            raise table.cell_error(row, ticker, f"is not a ticker of this agent. {advice}")
        if place in held:
            raise table.cell_error(row, ticker, "is listed twice. Give each ticker one row.")
        if np.isnan(shares):
            raise table.cell_error(row, amount, "is no number of shares. Write 0 for none.")
        if shares < 0 and not options.shorting:
            raise table.cell_error(
                row, amount, "is a short position, which this agent cannot hold."
            )
        held[place] = shares
    return np.array([held.get(place, 0.0) for place in range(len(tickers))])


def _columns(table: Table) -> tuple[int, int]:
    names = [name.lower() for name in table.names]
    tickers = find_fields(names).get("ticker", [])
    amounts = [names.index(name) for name in _SHARES if name in names]
    if not (tickers and amounts):
        raise DataError(f"{table.path} needs a header that names two columns ticker and shares.")
    return tickers[0], amounts[0]
