"""A column of dates, times or epochs as timestamps without a zone."""

import contextlib
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from pipeline.tasks.tables.days import NOT_A_DATE, CellError, parse_days
from pipeline.tasks.tables.table import Table, is_text
from pipeline.tasks.tables.zones import from_utc, to_utc

_STAMP = (
    r"(?i)^(?P<day>.*?\d\D?)(?:[T\s,_@-]+(?:at )?(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[AP]\.?M\b\.?)?"
    r"|[\s-]?(?P<bare_half>[AP]M))\s*(?P<zone>.*))?$"
)
_ASK = "To be sure, set the option time_zone, as in time_zone=Asia/Shanghai"
_NOT_A_TIME = "is not a time of day."
_SPREADSHEET_DAY_ZERO = np.datetime64("1899-12-30", "us")
_SECOND, _HOUR = np.timedelta64(1_000_000, "us"), np.timedelta64(1, "h")


class Stamps(NamedTuple):
    local: np.ndarray
    utc: np.ndarray
    kind: Literal["plain", "zoned", "epoch"] = "plain"


def read_dates(
    table: Table,
    column: int,
    clock: int | None,
    order: str | None,
    zone: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> np.ndarray:
    """Daily bars get their local date, so that exchanges line up. Others get UTC if zoned.

    `zone` is the exchange's: plain times are in it, and other daily bars get their date there.
    """
    codes, (local, utc, kind) = _read_distinct(table, column, order)
    if clock is not None and (local == local.astype("M8[D]")).all():
        local = utc = local[codes] + _times_of_day(table, clock)
        codes, kind = np.arange(len(local)), "plain"
    moments = np.unique(local)
    one_a_day = len(moments) == len(np.unique(local.astype("M8[D]")))
    # When the clocks go forward, two local midnights can fall on one day in UTC.
    if (np.diff(moments) < (12 if one_a_day else 23) * _HOUR).any():
        if zone is not None and kind == "plain":
            utc = to_utc(local, zone)
            if np.isnat(utc).any():
                problem = f"is no time, or two, in {zone}: the clocks change there."
                row = table.cells.index[np.isnat(utc)[codes].argmax()]
                raise table.cell_error(row, column, problem)
        return utc.astype("M8[us]")[codes]
    if zone is not None and kind != "plain":
        local = from_utc(utc, zone)
    elif kind == "epoch":
        local = _trading_days(utc, warn)
    return local.astype("M8[D]").astype("M8[us]")[codes]


def read_moments(table: Table, column: int, order: str | None) -> np.ndarray:
    """In UTC, if they name a zone."""
    codes, stamps = _read_distinct(table, column, order)
    return stamps.utc[codes]


def _trading_days(utc: np.ndarray, warn: Callable[[str], None]) -> np.ndarray:
    """An evening in UTC may be that day's close, or the next day's midnight further east."""
    days = utc.astype("M8[D]")
    late = (utc - days >= 11 * _HOUR) & (utc.astype("M8[s]").view(np.int64) % 1800 == 0)
    if late.mean() < 0.3:
        return days
    sundays, fridays = (np.is_busday(days[late], weekmask=day).mean() for day in ("Sun", "Fri"))
    if sundays > 10 * fridays:
        warn(f"Daily epochs fall on Sundays, not Fridays, in UTC, so they got the next day. {_ASK}")
        return days + late
    if sundays or not fridays:
        warn(f"Daily epochs got their date in UTC, a day early for a midnight further east. {_ASK}")
    return days


def _read_distinct(table: Table, column: int, order: str | None) -> tuple[np.ndarray, Stamps]:
    codes, distinct = table.cells[column].factorize(use_na_sentinel=False)
    return codes, _parse(pd.Series(distinct), order, _errors_in(table, column, codes))


def _errors_in(table: Table, column: int, codes: np.ndarray) -> CellError:
    """Makes errors that name the first row with a distinct value."""
    rows = table.cells.index
    return lambda code, problem: table.cell_error(rows[np.argmax(codes == code)], column, problem)


def _parse(values: pd.Series, order: str | None, cell_error: CellError) -> Stamps:
    if values.isna().any():
        raise cell_error(int(values.isna().argmax()), NOT_A_DATE)
    if values.dtype.kind == "M":
        utc = values.dt.tz_convert(None) if values.dt.tz else values
        local = values.dt.tz_localize(None).to_numpy("M8[us]")
        return Stamps(local, utc.to_numpy("M8[us]"), "zoned" if values.dt.tz else "plain")
    if is_text(values):
        with contextlib.suppress(pa.ArrowInvalid):
            stamps = pa.array(values).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
            return Stamps(stamps, stamps)
        numeric = values.str.fullmatch(r"-?[0-9]{5,}([.,][0-9]*)?|[0-9]\.[0-9]{9,}[eE]\+?[0-9]+")
        if numeric.mean() <= 0.5:
            return _from_text(values, order, cell_error)
        if not numeric.all():
            raise cell_error(int(numeric.argmin()), "is not a date in the form of the other rows.")
        values = values.str.replace(",", ".")
    return _from_numbers(np.asarray(pa.array(values).cast(pa.float64(), safe=False)), cell_error)


def _from_numbers(numbers: np.ndarray, cell_error: CellError) -> Stamps:
    """20240131 with or without a time, a spreadsheet's serial days, or an epoch in any unit."""
    typical = np.median(numbers)
    for digits, form in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1900 <= typical / 10 ** (digits - 4) < 2100:
            text = pd.Series(numbers).astype("int64").astype("str")
            stamps = pd.to_datetime(text, format=form, errors="coerce").to_numpy("M8[us]")
            if digits == 8 or np.isnat(stamps).mean() < 0.1:  # or else milliseconds, in 1976
                return Stamps(_checked(stamps, ~np.isnat(stamps), cell_error), stamps)
    if 0 < typical < 1e6:
        valid = (numbers > 10_000) & (numbers < 80_000)
        seconds = np.rint(np.where(valid, numbers, 0) * 86_400).astype(np.int64)
        stamps = _checked(_SPREADSHEET_DAY_ZERO + seconds * _SECOND, valid, cell_error)
        return Stamps(stamps, stamps)
    # Row by row: some exchanges moved from milliseconds to microseconds.
    size = np.abs(numbers)
    micros = numbers * np.select([size < 1e10, size < 1e13, size < 1e16], [1e6, 1e3, 1], 1e-3)
    valid = (np.abs(micros) < 4.2e15) & (abs(typical) > 1e8)
    stamps = _checked(np.rint(np.where(valid, micros, 0)).astype("M8[us]"), valid, cell_error)
    return Stamps(stamps, stamps, "epoch")


def _from_text(texts: pd.Series, order: str | None, cell_error: CellError) -> Stamps:
    texts = texts.str.replace("[\u00a0\u202f]", " ", regex=True)
    texts = texts.str.replace(r"^(\d{8})[T ;]+(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4", regex=True)
    found = pyarrow.compute.extract_regex(pa.array(texts), _STAMP)
    parts = pa.table({"": found}).flatten().to_pandas().rename(columns=lambda name: name[1:])
    parts = parts.fillna("")
    codes, days = parts["day"].factorize()
    midnights = parse_days(
        list(days), order, lambda at, problem: cell_error(int(np.argmax(codes == at)), problem)
    )
    times, valid = _clock(parts)
    local = _checked(midnights[codes] + times, valid, cell_error)
    utc = local.copy()
    for zone, rows in parts.groupby("zone").indices.items():
        utc[rows] = to_utc(local[rows], str(zone))
    if np.isnat(utc).any():
        raise cell_error(
            int(np.isnat(utc).argmax()), "has an unclear time zone. Write it as +01:00."
        )
    return Stamps(local, utc, "zoned" if (parts["zone"] != "").any() else "plain")


def _clock(parts: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    hour, minute, second = (
        np.asarray(pa.array("0" + parts[name].str.replace(",", ".")).cast(pa.float64()))
        for name in ("hour", "minute", "second")
    )
    half = (parts["half"] + parts["bare_half"]).str[:1].str.upper()
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "P"))
    seconds = hour * 3600 + minute * 60 + second
    valid = (seconds <= 86_400) & (minute < 60) & (second < 61)
    return np.rint(seconds * 1e6).astype("m8[us]"), valid


def _times_of_day(table: Table, column: int) -> np.ndarray:
    """A column of its own, as 09:30, 9:30 AM, 930 or 093000."""
    codes, distinct = table.cells[column].astype("str").factorize(use_na_sentinel=False)
    texts = pd.Series(distinct).fillna("")
    if texts.str.fullmatch(r"\d{1,6}").all():
        longest = texts.str.len().max()
        texts = texts.str.zfill(longest + longest % 2).str.pad(6, "right", "0")
        texts = texts.str.replace(r"(..)(..)(..)", r"\1:\2:\3", regex=True)
    cell_error = _errors_in(table, column, codes)
    times = _from_text("1970-01-01 " + texts, "ymd", lambda code, _: cell_error(code, _NOT_A_TIME))
    return (times.utc - np.datetime64(0, "us"))[codes]


def _checked(stamps: np.ndarray, valid: np.ndarray, cell_error: CellError) -> np.ndarray:
    if not valid.all():
        raise cell_error(int(valid.argmin()), NOT_A_DATE)
    return stamps
