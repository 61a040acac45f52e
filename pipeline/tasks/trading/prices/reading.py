"""`read_prices`: a file or folder as one frame."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.system.messages import logger, on_console
from pipeline.system.validation import from_plain
from pipeline.tasks.tables.reading import SUFFIXES, read_table
from pipeline.tasks.tables.table import DataError, Limits, within_memory
from pipeline.tasks.trading.options import Columns, Jumps, ReadOptions
from pipeline.tasks.trading.prices.bars import join, read_bars
from pipeline.tasks.trading.prices.jumps import without_jumps
from pipeline.tasks.trading.prices.layouts import find_layouts
from pipeline.tasks.trading.prices.names import PRICES
from pipeline.tasks.trading.prices.notes import PriceWarnings, date_text
from pipeline.tasks.trading.prices.summary import Summary

LIMITS = Limits(rows=20_000_000, columns=20_000, megabytes=2_000, cells=200_000_000)
EXAMPLE = Path(__file__).parents[1] / "assets" / "stocks.csv.gz"
_SHOWN_EXAMPLES = 3


class Prices(NamedTuple):
    bars: pd.DataFrame
    traded: pd.Series  # each ticker's last close before adjustment; NaN if the file lacks it
    understood: str
    repairs: list[str]


def read_prices(
    path: str | PathLike | None = None,
    *,
    columns: Columns = None,
    date_order: str | None = None,
    decimal: str | None = None,
    duplicates: str | None = None,
    features: Sequence[str] = (),
    encoding: str | None = None,
    time_zone: str | None = None,
    jumps: Jumps = None,
) -> pd.DataFrame:
    """Date, ticker, open, high, low, close, volume and then `features`, oldest first.

    `path` is a CSV, Parquet or xlsx file or a folder of them; None is the built-in example.
    The other options settle what a file leaves open, and an error says when one is needed.
    """
    given: dict[str, object] = {"columns": columns, "date_order": date_order, "decimal": decimal}
    given |= {"duplicates": duplicates, "features": features, "encoding": encoding}
    given |= {"time_zone": time_zone, "jumps": jumps}
    return load_prices(path, from_plain(ReadOptions, given)).bars


def load_prices(path: str | PathLike | None, options: ReadOptions) -> Prices:
    source = EXAMPLE if path is None else Path(path).expanduser()
    with within_memory(source), on_console(unless_configured=True):
        return _read(source, options)


def _read(source: Path, options: ReadOptions) -> Prices:
    files, notes, summary, parts, count = price_files(source), PriceWarnings(), Summary(), [], 0
    for index, file in enumerate(files):
        layouts = find_layouts(read_table(file, LIMITS, encoding=options.encoding), options)
        count += sum(len(layout.table.cells) * len(layout.series) for layout in layouts)
        LIMITS.check(source, rows=count)
        parts += [read_bars(own, options, notes).assign(file=np.int32(index)) for own in layouts]
        summary.add(layouts)
        del layouts  # the text is several times the size of the bars
    values, names = [*PRICES, "volume", *options.features], list(map(str, files))
    bars = _without_duplicates(
        _oldest_first(_merge_spellings(join(parts), notes)), values, options.duplicates, names
    )
    bars = bars.reset_index(drop=True)
    if options.checked:
        bars = without_jumps(bars, names, options.jumps, notes)
    understood = summary.line("the built-in example" if source == EXAMPLE else source, bars)
    logger.info(understood)
    for text in notes.texts(_SHOWN_EXAMPLES):
        logger.warning(text)
    frame = bars[["date", "ticker", *values]].astype({"ticker": "str"})
    return Prices(frame, _traded_closes(bars), understood, notes.texts())


def _traded_closes(bars: pd.DataFrame) -> pd.Series:
    last = bars.drop_duplicates("ticker", keep="last").set_index("ticker")
    last = last.reindex(columns=["close", "adjusted by", "close untraded"])
    return (last["close"] / last["adjusted by"].fillna(1)).mask(last["close untraded"] == 1)


def price_files(source: Path) -> list[Path]:
    try:
        if not source.is_dir():
            source.stat()
            return [source]
        files = sorted(
            path
            for path in source.iterdir()
            if path.suffix.lower() in SUFFIXES
            and not path.name.lower().startswith((".", "~$", "readme", "license", "licence"))
            and path.is_file()
        )
        LIMITS.check(source, size_bytes=sum(path.stat().st_size for path in files))
    except OSError as error:
        raise DataError(f"Cannot read {source}: {error.strerror}.") from None
    if not files:
        raise DataError(f"The folder {source} has no CSV, Parquet or xlsx file directly in it.")
    return files


def _merge_spellings(bars: pd.DataFrame, notes: PriceWarnings) -> pd.DataFrame:
    """AAPL and aapl are one ticker, unless they have bars on the same date."""
    spellings = defaultdict(list)
    for name in bars["ticker"].value_counts().index:  # the commonest first
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    for usual, *others in spellings.values():
        for other in others:
            rows = bars["ticker"] == other
            if not bars["date"][rows].isin(bars["date"][bars["ticker"] == usual]).any():
                bars.loc[rows, "ticker"] = usual
                notes.add("Two spellings were taken for one ticker", f"{other!r} as {usual!r}")
    return bars


def _oldest_first(bars: pd.DataFrame) -> pd.DataFrame:
    order = np.lexsort((bars["ticker"].cat.codes, bars["date"].to_numpy().view(np.int64)))
    return bars.take(order).reset_index(drop=True)


def _without_duplicates(
    bars: pd.DataFrame, values: list[str], keep: str | None, files: list[str]
) -> pd.DataFrame:
    dates, tickers = bars["date"].to_numpy(), bars["ticker"].cat.codes.to_numpy()
    repeated = np.flatnonzero((dates[1:] == dates[:-1]) & (tickers[1:] == tickers[:-1]))
    if not len(repeated):
        return bars
    if keep is None:
        earlier, later = (bars[values].iloc[rows].to_numpy() for rows in (repeated, repeated + 1))
        conflicts = repeated[~np.isclose(earlier, later, 1e-9, 0, equal_nan=True).all(axis=1)]
        if len(conflicts):
            first, second = bars.iloc[conflicts[0]], bars.iloc[conflicts[0] + 1]
            raise DataError(
                f"{first['ticker']} has two different bars for {date_text(first['date'])}: "
                f"{files[first['file']]}, row {first['row']} and {files[second['file']]}, row "
                f"{second['row']}. Set the option duplicates=first or duplicates=last. If they "
                "are two tickers, name that column with columns={ticker:NAME}."
            )
    return bars.drop(repeated if keep == "last" else repeated + 1)
