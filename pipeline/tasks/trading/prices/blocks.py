"""Tables side by side in one sheet, each with its own dates, as BDH and GOOGLEFINANCE give."""

import re
from dataclasses import replace

import pandas as pd

from pipeline.tasks.tables.numbers import is_missing
from pipeline.tasks.tables.table import Table, is_text
from pipeline.tasks.trading.prices.names import find_fields, is_date_name, split_affix
from pipeline.tasks.trading.prices.sample import dates_in

_DATE_TEXT = re.compile(r"\d+[-/.年]\d+[-/.月]\d|\d[-/ ][^\W\d]{3}|[^\W\d]{3}\W+\d")


def date_columns(table: Table, names: list[str]) -> list[int]:
    """By name or by the first cell, and then borne out by the cells below it."""
    top, found = table.cells.head(12), []
    for column, cell in enumerate(top.iloc[0]):
        likely = isinstance(cell, pd.Timestamp) or _DATE_TEXT.match(str(cell))
        if likely or is_date_name(names[column]):
            cells = top[_is_filled(top[column])]
            if len(cells) and dates_in(replace(table, cells=cells), column) is not None:
                found.append(column)
    return found


def block_ranges(names: list[str], dates: list[int]) -> list[range]:
    """The columns of each block. Empty unless the columns after each date are alike in kind."""
    if len(dates) < 2:
        return []
    lead = dates[0]  # such as a column of tickers before each date
    if not all(base_names(names[at - lead : at]) == names[:lead] for at in dates):
        lead = 0
    starts = [date - lead for date in dates]
    ranges = [range(*ends) for ends in zip(starts, [*starts[1:], len(names)], strict=True)]
    closes = {_has_close(base_names([names[column] for column in own])) for own in ranges}
    return ranges if min(map(len, ranges)) > lead + 1 and len(closes) == 1 else []


def cut_block(table: Table, columns: range) -> Table:
    """Without the rows below the end of a shorter block."""
    cells = table.cells[list(columns)].set_axis(range(len(columns)), axis=1)
    filled = pd.concat([_is_filled(cells[column]) for column in cells], axis=1).any(axis=1)
    header = [base_names([row[column] for column in columns]) for row in table.header]
    return replace(table, header=header, cells=cells[filled])


def base_names(names: list[str]) -> list[str]:
    """pandas numbers the names that repeat: Close.1, Close.2."""
    bases = [re.sub(r"\.\d+$", "", name) for name in names]
    return [base if find_fields([base]) else name for base, name in zip(bases, names, strict=True)]


def _has_close(names: list[str]) -> bool:
    affixes = [split[0] for name in names if (split := split_affix(name))]
    return bool({"close", "adj_close"} & {*find_fields(names), *affixes})


def _is_filled(cells: pd.Series) -> pd.Series:
    return cells.notna() & ~is_missing(cells) if is_text(cells) else cells.notna()
