"""The line that tells the user how a price file was understood."""

from collections.abc import Iterable

import pandas as pd

from pipeline.tasks.trading.prices.header import listed
from pipeline.tasks.trading.prices.layouts import PriceLayout
from pipeline.tasks.trading.prices.names import PRICES, same_name
from pipeline.tasks.trading.prices.notes import date_text

_SHOWN_LAYOUTS = 3


class Summary:
    def __init__(self) -> None:
        self._layouts, self._unused = dict[str, None](), dict[str, None]()
        self._encodings = set[str]()

    def add(self, layouts: list[PriceLayout]) -> None:
        """Those of one file."""
        for layout in layouts:
            blocks = "blocks with their own dates, " * (len(layouts) > 1)
            self._layouts[blocks + _described(layout)] = None
            self._unused |= dict.fromkeys(_name(layout, column) for column in layout.unused)
            self._encodings.update(filter(None, [layout.table.encoding]))

    def line(self, source: object, bars: pd.DataFrame) -> str:
        tickers, layouts = sorted(bars["ticker"].unique()), list(self._layouts)
        first, last = (date_text(bars["date"].iloc[row]) for row in (0, -1))
        more = f"; and {len(layouts) - _SHOWN_LAYOUTS} more" if layouts[_SHOWN_LAYOUTS:] else ""
        unused = f" Not used: {listed(list(self._unused), 20)}." if self._unused else ""
        encoding = f" Encoding: {', '.join(sorted(self._encodings))}." if self._encodings else ""
        return (
            f"Read {source}: {len(bars):,} bars of {listed(tickers, 4)}, {first} to {last}. "
            f"Columns: {'; or '.join(layouts[:_SHOWN_LAYOUTS])}{more}.{unused}{encoding}"
        )


def _described(layout: PriceLayout) -> str:
    labels = {"date": layout.date, "time": layout.time, "ticker": layout.ticker}
    text = _sources(layout, ((key, column) for key, column in labels.items() if column is not None))
    if not layout.named:
        return f"{text}, and a close for each ticker"
    fields = next(iter(layout.series.values()))
    if len(layout.series) > 1:
        return f"{text}, and for each ticker {', '.join(fields)}"
    missing = [field for field in PRICES[:3] if field not in fields]
    text = f"{text}, {_sources(layout, fields.items())}"
    text += " (the volume is in money, and was divided by the close)" * layout.volume_in_money
    return text + (f" (no {', '.join(missing)}: the close stands in)" if missing else "")


def _sources(layout: PriceLayout, fields: Iterable[tuple[str, int]]) -> str:
    return ", ".join(
        field if same_name(field, name := _name(layout, column)) else f"{field} from {name[:30]!r}"
        for field, column in fields
    )


def _name(layout: PriceLayout, column: int) -> str:
    return layout.file_names[column] or f"column {column + 1}"
