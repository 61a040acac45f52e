"""Warnings about price files: one for each kind of problem, however many rows have it."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from pipeline.system.messages import logger

_SHOWN = 3
_SPLIT_JUMP = 1.8  # up or down; markets rarely move so far in one bar
_SPLIT = "Prices jump as at an unadjusted split. An adjusted close would correct that"
_UNITS = "Prices jump by about 100× or 1000×, as if their unit changed"


class PriceWarnings:
    def __init__(self) -> None:
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._counts = Counter[str]()

    def add(self, kind: str, example: str, count: int = 1) -> None:
        self._examples[kind].append(example)
        self._counts[kind] += count

    def show(self) -> None:
        for kind, examples in self._examples.items():
            more = self._counts[kind] - len(examples[:_SHOWN])
            lines = [*examples[:_SHOWN], *([f"and {more:,} more"] if more else [])]
            logger.warning("\n  ".join([f"{kind}:", *lines]))


def note_jumps(bars: pd.DataFrame, files: list[str], notes: PriceWarnings) -> None:
    """`bars` are oldest first, with the file and row that each came from."""
    before = bars.groupby("ticker", observed=True)["close"].shift().to_numpy()
    with np.errstate(over="ignore", divide="ignore"):  # an infinite jump is still a jump
        size = np.abs(np.log(bars["close"].to_numpy() / before))
        gap = np.log(before / bars["open"].to_numpy())
    units = (np.abs(size - np.log(100)) < 0.25) | (np.abs(size - np.log(1000)) < 0.25)
    three_for_two = (np.abs(gap - np.log(1.5)) < 0.02) & (size > np.log(1.4))
    split = ((size > np.log(_SPLIT_JUMP)) | three_for_two) & ~units
    for kind, found in ((_UNITS, np.flatnonzero(units)), (_SPLIT, np.flatnonzero(split))):
        for place, index in enumerate(found[:_SHOWN]):
            bar = bars.iloc[index]
            example = (
                f"{files[bar['file']]}, row {bar['row']}: {bar['ticker']} goes from "
                f"{before[index]:.6g} to {bar['close']:.6g} on {date_text(bar['date'])}"
            )
            notes.add(kind, example, 1 if place else 1 + len(found[_SHOWN:]))


def date_text(date: np.datetime64 | pd.Timestamp) -> str:
    return str(pd.Timestamp(date)).removesuffix(" 00:00:00")
