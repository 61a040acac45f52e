"""Which columns belong to which ticker, going by the header."""

from collections import defaultdict

from pipeline.tasks.tables.table import DataError, Table
from pipeline.tasks.trading.prices.header import listed
from pipeline.tasks.trading.prices.names import split_affix

Series = dict[str, dict[str, int]]  # ticker -> field or feature -> column


def series_by_name(
    table: Table,
    fields: dict[str, list[int]],
    other_rows: list[list[str]],
    free: list[int],
    default_ticker: str,
) -> Series:
    """Empty if no column is named as a close, or if nothing tells several such columns apart."""
    closes = fields.get("close") or fields.get("adj_close") or []
    if not closes:
        affixed: Series = defaultdict(dict)
        for column in free:
            if split := split_affix(table.names[column]):
                affixed[split[1]].setdefault(split[0], column)
        return {name: own for name, own in affixed.items() if {"close", "adj_close"} & set(own)}
    if len(closes) == 1:
        labelled = [
            row[closes[0]] for row in other_rows if {"Ticker", "Symbols"} & set(map(str.title, row))
        ]
        ticker = labelled[0] if labelled and labelled[0] else default_ticker
        return {ticker: {field: found[0] for field, found in fields.items()}}
    for row in map(_spread, other_rows):
        tickers = [row[column] for column in closes]
        if all(tickers) and len(set(tickers)) == len(tickers):
            series: Series = {ticker: {} for ticker in tickers}
            for field, found in fields.items():
                for column in found:
                    series.get(row[column], {})[field] = column
            return series
    raise DataError(
        f"{table.path} has {len(closes)} columns of closing prices, and no row of tickers above "
        "them. Add one, or choose a column with the option columns."
    )


def closes_only(table: Table, free: list[int]) -> Series:
    series: Series = {}
    for column in free:
        name = table.names[column]
        if name in series:
            raise DataError(f"{table.path} has two columns named '{name}'. Remove one.")
        if name.lower() not in ("index", "unnamed: 0"):
            series[name] = {"close": column}
    if not series:
        raise DataError(f"{table.path} has no column of prices among {listed(table.names)}.")
    return series


def _spread(row: list[str]) -> list[str]:
    """A merged cell is saved in its first column only."""
    spread = row[:1]
    for cell in row[1:]:
        spread.append(cell or spread[-1])
    return spread
