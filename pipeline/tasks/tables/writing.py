"""CSV in which a user's text stays text when a spreadsheet opens it."""

import re

import pandas as pd

_MONTH = "(?:jan|feb|mar|march|apr|april|may|june?|july?|aug|sept?|oct|nov|dec)"
_CONVERTED = re.compile(  # to a number, a date or a truth value: 0700, 1E5, MAR1, TRUE
    rf"[\s$€£(.]*\d[\d\s.,:/%)-]*(?:e[-+]?\d+)?|{_MONTH}[ -]?\d+|\d+[ -]?{_MONTH}|true|false",
    re.IGNORECASE,
)
# A spreadsheet that expects another separator begins a new cell at a semicolon or tab.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_text(value: str) -> str:
    """With the apostrophe that marks text, where a spreadsheet would run or convert the value."""
    return f"'{value}" if _CONVERTED.fullmatch(value) else _FORMULA.sub(r"\1'", value)


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """Numbers and dates are left as they are. Column names count as text."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for column in safe:
        if safe[column].dtype.kind not in "biufM":
            cells = safe[column].astype(object)
            texts = {value: as_text(value) for value in cells.unique() if isinstance(value, str)}
            safe[column] = cells.map(texts).fillna(cells)
    names = [as_text(str(name)) for name in frame.columns]
    text = safe.to_csv(index=False, header=names, lineterminator="\n")
    # Without the mark, Excel reads UTF-8 in the system's own encoding.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")
