"""Time zones, written as abbreviations, offsets or regions."""

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

_OFFSET = re.compile(r"(?:UTC|GMT)?\s?([-+])([01]?\d):?([0-5]\d)?(?: .*)?")
_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "HKT": 8, "JST": 9}
_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "PST": -8, "PDT": -7}


def is_zone(name: str) -> bool:
    return _zone(name) is not None


def to_utc(local: np.ndarray, name: str) -> np.ndarray:
    """NaT for an unknown zone, and for a time that its clocks skip or repeat."""
    if (zone := _zone(name)) is None:
        return np.full_like(local, "NaT")
    placed = pd.DatetimeIndex(local).tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    return placed.tz_convert(None).to_numpy("M8[us]")


def from_utc(utc: np.ndarray, name: str) -> np.ndarray:
    placed = pd.DatetimeIndex(utc, tz="UTC").tz_convert(_zone(name))
    return placed.tz_localize(None).to_numpy("M8[us]")


def _zone(name: str) -> datetime.tzinfo | None:
    if name.upper() in _HOURS:
        return datetime.timezone(datetime.timedelta(hours=_HOURS[name.upper()]))
    if offset := _OFFSET.fullmatch(name):
        size = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(size if offset[1] == "+" else -size)
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
