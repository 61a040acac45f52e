"""Parsing numbers in local formats, and missing-value markers."""

import functools
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.tasks.tables.table import Table, is_text

MISSING_MARKS = frozenset(
    {"", "?", ".", "-", "--", "---", "\u2013", "\u2014", "na", "n/a", "n.a.", "nan", "null", "nat"}
    | {"<na>", "\\n", "#n/a", "#n/a n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?"}
)
NOT_A_NUMBER = "is not a number. Correct it, or empty the cell."
_CODES = "USD|USDT|EUR|GBP|GBX|GBp|JPY|CNY|CHF|CAD|AUD|HKD|INR|KRW|BRL|SEK|NOK|DKK|PLN|RUB|ZAR"
_CURRENCY = rf"(?:US|HK|NZ|[ACRS])?\$|[€£¥₹₩₽₺₿¢円元]|USDT|{_CODES}|zł|kr\.?|Rs\.?"
_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9, "T": 12, "%": -2}
_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{0}\d{{3}})+|(?:{0}\d\d)+{0}\d{{3}})"  # the second is Indian
_SAMPLE_ROWS = 1000
_BATCH_CELLS = 100_000  # short columns are parsed together, as each call to pandas has a fixed cost


class Numbers:
    """Reads one table's columns as floats. Other columns resolve an ambiguous decimal mark."""

    def __init__(self, table: Table, decimal: str | None = None, rows: Any = slice(None)) -> None:
        """Only the cells at the positions `rows` are used to infer the decimal mark."""
        self._table, self._given = table, {"point": ".", "comma": ",", None: None}[decimal]
        self._rows = rows
        self._evidence: dict[int, set[str]] = {}
        self._parsed: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = {}

    def read(self, column: int) -> np.ndarray:
        """NaN where a cell is missing. A cell that is no number is an error."""
        values, unreadable = self.attempt(column)
        if unreadable.any():
            row = self._table.cells.index[unreadable.argmax()]
            raise self._table.cell_error(row, column, NOT_A_NUMBER)
        return values

    def attempt(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The values, and which cells hold something else than a finite number or a gap."""
        cells = self._table.cells[column]
        if cells.dtype.kind == "M":
            return np.full(len(cells), np.nan), cells.notna().to_numpy()
        if not is_text(cells):
            values = cells.to_numpy(float, na_value=np.nan)
            return values, np.isinf(values)
        mark = self._decimal_mark(column)
        if mark == ".":
            try:
                values = _floats(cells)
                return values, np.isinf(values)
            except pa.ArrowInvalid:
                pass
        if (column, mark) not in self._parsed:
            columns, codes, text = self._batch(column, slice(None))
            values = _parse(text, mark)
            gap = is_missing(text) | (text.str.lower() == "none").to_numpy()
            unreadable = ~np.isfinite(values) & ~gap
            for other, own in zip(columns, codes, strict=True):
                self._parsed[other, mark] = values[own], unreadable[own]
        return self._parsed[column, mark]

    def _batch(self, column: int, rows: Any) -> tuple[list[int], np.ndarray, pd.Series]:
        """A text column and its neighbours, a row of codes for each, and their distinct cells."""
        cells = self._table.cells
        count = max(1, _BATCH_CELLS // len(cells))
        first = column - column % count
        texts = {c: own for c in cells.columns[first : first + count] if is_text(own := cells[c])}
        codes, distinct = pd.concat([own.iloc[rows] for own in texts.values()]).factorize()
        return list(texts), codes.reshape(len(texts), -1), pd.Series(distinct)

    def _decimal_mark(self, column: int) -> str:
        table = self._table
        if self._given:
            return self._given
        own = self._marks_shown(column)
        if len(own) == 1:
            return next(iter(own))
        if len(self._all_marks) == 1:
            return next(iter(self._all_marks))
        if table.default_decimal:
            return table.default_decimal
        doubtful = _bare(table.cells[column]).str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}\D?")
        if doubtful.any():
            raise table.cell_error(
                doubtful.idxmax(),
                column,
                "may have a decimal mark or a thousands mark. Set the option decimal=point or "
                "decimal=comma.",
            )
        return "."

    @functools.cached_property
    def _all_marks(self) -> set[str]:
        texts = (column for column, cells in self._table.cells.items() if is_text(cells))
        return set().union(*map(self._marks_shown, texts))

    @functools.cached_property
    def _sample(self) -> np.ndarray:
        rows = np.arange(len(self._table.cells))[self._rows]
        return rows[:: max(1, len(rows) // _SAMPLE_ROWS)].copy()  # a view would keep them all

    def _marks_shown(self, column: int) -> set[str]:
        """The decimal marks that a sample of a text column's cells can only be read with."""
        if column not in self._evidence:
            columns, codes, text = self._batch(column, self._sample)
            bare = _bare(text)
            point, comma = (bare.str.fullmatch(_pattern(mark)).to_numpy() for mark in ".,")
            only = {".": point & ~comma, ",": comma & ~point}
            for other, own in zip(columns, codes, strict=True):
                self._evidence[other] = {mark for mark, found in only.items() if found[own].any()}
        return self._evidence[column]


def is_missing(text: pd.Series) -> np.ndarray:
    return text.str.lower().isin(MISSING_MARKS).to_numpy()


def _floats(text: pd.Series) -> np.ndarray:
    return np.array(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _bare(text: pd.Series) -> pd.Series:
    """Without currency signs and spaces, and with (5) as -5."""
    if (wide := text.str.contains("[\uff01-\uffe5]")).any():  # full-width digits and signs
        text = text.mask(wide, text.str.normalize("NFKC"))
    text = text.str.replace(f"{_CURRENCY}|{_SPACES}", "", regex=True).str.replace("\u2212", "-")
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _pattern(mark: str) -> str:
    point, thousands = re.escape(mark), re.escape("," if mark == "." else ".")
    digits = rf"(?:(?:{_GROUPED.format(thousands)}|\d+)(?:{point}\d*)?|{point}\d+)"
    number = rf"[-+]?{digits}(?:[eE][-+]?\d+|[{''.join(_POWERS)}])?"
    return number.replace(r"\d", "[0-9]")  # Arrow parses no other script's digits


def _parse(text: pd.Series, mark: str) -> np.ndarray:
    text = _bare(text)
    text = text.where(text.str.fullmatch(_pattern(mark)), "nan")
    text = text.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    for suffix, power in _POWERS.items():  # as an exponent, 57.32K is exactly 57320
        text = text.str.replace(suffix, f"e{power}")
    return _floats(text)
