"""Telling titles, column names, data and footers apart."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.tasks.tables.numbers import MISSING_MARKS

_SAMPLE_ROWS = 120
_FOOTER_ROWS = 20
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
# A number or a date, in any format. Names such as "1. open" and "f0" must not match.
_VALUE = re.compile(
    r"(?:[a-z]{0,2}[^\w\s]\s?|[a-z]{3}\s)?[^\w\s]*\d[\d\W]*(?:e[-+]?\d+|[a-z]{1,3}\W*)?"
    rf"|\d+[-/.年]\d+[-/.月]\d+.*|\d{{8}}[t ]\d.*|(?:\w+,?\s)?(?:\d+\w*\W+)?{_MONTH}\W+\d.*",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|average", re.IGNORECASE)


def split_header(grid: pd.DataFrame, header: bool | None) -> tuple[list[list[str]], pd.DataFrame]:
    """The rows of column names, and the data. `header=None` finds out whether there is one."""
    rows = grid.head(_SAMPLE_ROWS).to_numpy().tolist()
    filled = np.array([[cell != "" for cell in row] for row in rows])
    is_value, is_word = _kinds(rows)
    lower = slice(len(rows) // 2, None)
    valued = is_value[lower].sum(0) > is_word[lower].sum(0)  # the columns of numbers and dates
    values, words, half = is_value[:, valued].sum(1), is_word[:, valued].sum(1), valued.sum() / 2
    first_full = int(np.argmax(filled.sum(1) > np.median(filled[lower].sum(1)) / 2))
    first_data = int(np.argmax(values > half))
    named = np.flatnonzero(words[:first_data] > half)
    # pandas ends a header of several rows with "Date,,,,". The rows above it may be numbers.
    label = int(np.argmax(is_value[:, 0])) - 1
    if (
        valued[0]
        and label > 1
        and is_word[label, 0]
        and filled[label].sum() == 1
        and filled[label - 2 : label, 1:].all()
    ):
        named = np.array([label])
    if header is False:
        top = start = first_full
    elif len(named):
        top, start = named[-1], named[-1] + 1
        while start < len(rows) and not values[start]:  # such as a row of units
            if is_word[start].any() and not words[start]:
                break  # a row of data, with all its numbers missing
            start += 1
        numbers = grid.index
        # Across an empty row, a pair of cells is more likely a title or an export's details.
        while top and filled[top - 1].sum() > (1 if numbers[top - 1] == numbers[top] - 1 else 2):
            top -= 1
    else:  # all is text, or the names are numbers, or there are none
        top = first_full
        lone_word = (is_word[top] & valued & ~is_word[top + 1 :].any(0)).any()
        unnamed_index = not filled[top, 0] and filled[top + 1 :, 0].all()
        start = top + bool(header or lone_word or unnamed_index or not valued.any())
    names, body = rows[top:start], grid.iloc[start:]
    return names, _without_footer(_without_repeats(body, names), valued)


def _kinds(rows: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Which cells hold a number or a date, and which a word. A missing mark is neither."""
    is_value = np.array([[bool(_VALUE.fullmatch(cell[:60])) for cell in row] for row in rows])
    missing = np.array([[cell.lower() in MISSING_MARKS for cell in row] for row in rows])
    return is_value, ~is_value & ~missing


def _without_repeats(body: pd.DataFrame, names: list[list[str]]) -> pd.DataFrame:
    """Files that were joined end to end have their header in the middle too."""
    for row in names if body.shape[1] > 1 else ():
        suspects = body[body[0] == row[0]]
        if len(suspects):
            body = body.drop(suspects.index[(suspects == row).all(axis=1)])
    return body


def _without_footer(body: pd.DataFrame, valued: np.ndarray) -> pd.DataFrame:
    end = len(body)
    for row in reversed(body.tail(_FOOTER_ROWS).to_numpy().tolist()):
        is_value, is_word = (kind[0] for kind in _kinds([row]))
        lone = sum(cell != "" for cell in row) == 1
        note = lone and is_word[0] and (valued[0] or len(row) > 2)
        label = int(is_word.argmax())
        total = _TOTAL.fullmatch(row[label]) and (body[label] == row[label]).sum() == 1
        if not (note or (total and is_value.any())):
            break
        end -= 1
    return body.iloc[:end]
