"""Calendar days in any common spelling. A whole column decides the order of their parts."""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from pipeline.tasks.tables.table import DataError

DATE_ORDERS = ("dmy", "mdy", "ymd")
NOT_A_DATE = "is not a date."
_MONTH_PREFIXES = (  # English, and then German, French, Spanish, Italian and Portuguese
    "jan ene gen",
    "feb fev",
    "mar mrz",
    "apr avr abr",
    "may mai mag",
    "jun juin giu",
    "jul juil lug",
    "aug aou ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez dic",
)
_FILLER = re.compile(r"st|nd|rd|th|of|de|at|(mon|tue|wed|thu|fri|sat|sun)[a-z]*")

CellError = Callable[[int, str], DataError]  # from a text's position, and what is wrong with it


def parse_days(texts: Sequence[str], order: str | None, cell_error: CellError) -> np.ndarray:
    parts = [_parts(text) for text in texts]
    readings = {
        name: np.array([_day(*part, name) for part in parts], "M8[D]")
        for name in ([order] if order else DATE_ORDERS)
    }
    whole = {name: days for name, days in readings.items() if not np.isnat(days).any()}
    if not whole:
        name = min(readings, key=lambda name: np.isnat(readings[name]).sum())
        position = int(np.isnat(readings[name]).argmax())
        fits_another = any(_day(*parts[position], other) for other in DATE_ORDERS)
        problem = f"is not a date in the order {name}." if fits_another else NOT_A_DATE
        raise cell_error(position, problem)
    first, *others = _plausible(whole)
    for other in others:
        if (differs := whole[first] != whole[other]).any():
            at = int(differs.argmax())
            raise cell_error(
                at,
                f"may be {whole[first][at]} or {whole[other][at]}. "
                f"Set the option date_order={first} or date_order={other}.",
            )
    return whole[first]


def _plausible(readings: dict[str, np.ndarray]) -> list[str]:
    """A two-digit year comes last, unless that shuffles the rows or scatters them over years."""
    usual = [name for name in readings if name != "ymd"]
    if not usual or "ymd" not in readings:
        return list(readings)
    turns = {name: _rows_out_of_order(days) for name, days in readings.items()}
    fewest = min(turns[name] for name in usual)
    if turns["ymd"] > fewest:
        return usual
    if turns["ymd"] < fewest:
        return list(readings) if turns["ymd"] else ["ymd"]
    years = {name: len(np.unique(days.astype("M8[Y]"))) for name, days in readings.items()}
    return list(readings) if years["ymd"] < years[usual[0]] else usual


def _rows_out_of_order(days: np.ndarray) -> int:
    return int(min((days[1:] < days[:-1]).sum(), (days[1:] > days[:-1]).sum()))


def _parts(text: str) -> tuple[list[str], int | None]:
    """The numbers in a date, and its month if that is a name."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text[:60].lower()))
    month = None
    for word in re.findall("[a-z]+", plain):
        found = [i for i, names in enumerate(_MONTH_PREFIXES, 1) if _begins(word, names)]
        if found:
            month = found[0]
        elif not _FILLER.fullmatch(word):
            return [], None
    numbers = re.findall("[0-9]+", plain)
    if month is None and [len(number) for number in numbers] == [8]:
        numbers = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]]
    return numbers, month


def _begins(word: str, prefixes: str) -> bool:
    return word.startswith(tuple(prefixes.split()))


def _day(numbers: list[str], month: int | None, order: str) -> datetime.date | None:
    year_first = bool(numbers) and len(numbers[0]) == 4
    order = "ymd" if year_first else order
    if len(numbers) + bool(month) == 2 and (year_first or len(numbers[-1]) == 4):
        order, numbers = ("ymd", [*numbers, "1"]) if year_first else ("dmy", ["1", *numbers])
    if month:
        order = "dy" if len(numbers) == 2 and len(numbers[1]) == 4 else order.replace("m", "")
    if len(numbers) != len(order):
        return None
    part = dict(zip(order, numbers, strict=True))
    year = int(part["y"])
    if len(part["y"]) == 2:
        year += 1900 if year >= 69 else 2000  # the rule of POSIX
    with contextlib.suppress(ValueError, OverflowError):
        if 1700 < year < 2200 and len(part["d"]) <= 2:
            return datetime.date(year, month or int(part["m"]), int(part["d"]))
    return None
