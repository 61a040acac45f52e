"""A feature that holds dates, rewritten in the one form that the date operators read."""

import contextlib
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.tasks.tables.dates import read_moments
from pipeline.tasks.tables.days import DATE_ORDERS
from pipeline.tasks.tables.numbers import is_missing
from pipeline.tasks.tables.table import DataError, Table

_LIKE_A_DATE = (
    r"(\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
    r"|(\w+,? )?\d\d?\w*[-. ]+[^\W\d]{3,9}[-., ]+\d{2,4}|(\w+,? )?[^\W\d]{3,9}\.? \d\d?\w*,? \d{4})"
    r"([T ,].{0,40})?"
)
_SERIAL = r"[1-7]\d{4}([.,]\d+)?"  # a spreadsheet's count of days, from 1927 on
_DATE_NAME = re.compile(
    r"\b((?!update|candidate|mandate|validate)\w*dat(e|um)|datetime|timestamp|dt|dob|birthday"
    r"|fecha|\w+ed (at|on) *$)\b"
)
_AMOUNT_NAME = re.compile(r"\b(to date|at \w+|since|until|days|id|key)\b")
_DATE_SHARE, _SAMPLE = 0.95, 200


def iso_dates(
    table: Table, column: int, train: np.ndarray, order: str | None, notes: list[str]
) -> pd.Series | None:
    """None unless the training rows are dates. What is no date becomes a gap."""
    form = _LIKE_A_DATE
    if _names_a_date(table.names[column]):
        form += f"|{_SERIAL}"
    elif table.cells[column].dtype.kind in "bf":
        return None
    texts = table.cells[column].astype("str").fillna("")
    first = texts.iloc[train[:_SAMPLE]]
    if not first[~is_missing(first)].str.fullmatch(form).mean() >= _DATE_SHARE:
        return None
    likely = np.flatnonzero(texts.str.fullmatch(form))
    known = np.intersect1d(train, likely)
    try:
        moments = _moments(table, column, known, order)
    except DataError as error:
        if "date_order" in str(error) or texts.iloc[known].str.contains(r"\d{4}").all():
            notes.append(f"{error} Until then the column counts as text.")
        return None
    # The order that the training rows show also holds for the others.
    for name in () if order else DATE_ORDERS:
        with contextlib.suppress(DataError):
            order = name if np.array_equal(_moments(table, column, known, name), moments) else order
    dates = np.full(len(texts), np.datetime64("NaT"), "M8[us]")
    others = np.setdiff1d(likely, known)
    dates[known], dates[others] = moments, _or_gaps(table, column, others, order)
    if (odd := np.isnat(dates) & ~is_missing(texts)).any():
        problem = f"is no date, so it counts as a gap ({odd.sum():,} such in all)."
        notes.append(str(table.cell_error(texts.index[odd.argmax()], column, problem)))
    return (
        pd.Series(dates, texts.index).dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00")
    )


def _names_a_date(name: str) -> bool:
    words = re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return bool(_DATE_NAME.search(words)) and not _AMOUNT_NAME.search(words)


def _moments(table: Table, column: int, rows: np.ndarray, order: str | None) -> np.ndarray:
    return read_moments(replace(table, cells=table.cells[[column]].iloc[rows]), column, order)


def _or_gaps(table: Table, column: int, rows: np.ndarray, order: str | None) -> np.ndarray:
    """Halves the rows until the faulty ones are alone."""
    try:
        return _moments(table, column, rows, order) if len(rows) else np.empty(0, "M8[us]")
    except DataError:
        if len(rows) == 1:
            return np.array(["NaT"], "M8[us]")
        halves = np.array_split(rows, 2)
        return np.concatenate([_or_gaps(table, column, half, order) for half in halves])
