"""Taking splits, dividends and changes of unit out of each ticker's prices."""

import numpy as np
import pandas as pd

from pipeline.tasks.tables.table import DataError
from pipeline.tasks.trading.options import Jumps
from pipeline.tasks.trading.prices.names import PRICES
from pipeline.tasks.trading.prices.notes import PriceWarnings, date_text

_SPLITS = np.log([*range(2, 11), 12, 15, 20, 25, 30, 40, 50, 200, 250, 500])
_UNITS = np.log([1e2, 1e3, 1e4, 1e5, 1e6])
_PART_SPLITS = -np.log([3 / 2, 5 / 2])  # falls only: as reverse splits they hardly occur
_CLEAR_SPLIT = np.log(1.15)  # a smaller one is lost among the moves of the days around it
_HUGE = np.log(10)
_STEEPEST_FALL, _STEEPEST_RISE = -np.log(3.5), np.log(7)  # that a quiet bar is believed to hold
_NEARBY_BARS = 3  # by which a vendor may misplace a split
_USUAL_BARS = 20
_STRONG_EVIDENCE = 4  # a log likelihood ratio


@np.errstate(over="ignore")  # an infinite jump is still a jump
def without_jumps(
    bars: pd.DataFrame, files: list[str], choice: Jumps, notes: PriceWarnings
) -> pd.DataFrame:
    """`bars` are oldest first. Earlier prices are scaled, so each ticker's last bar stays."""
    factors, mixed = np.ones(len(bars)), np.zeros(len(bars), bool)
    for _, own in bars.groupby("ticker", observed=True):
        history = _History(own, files, notes)
        history.apply_splits()
        history.apply_dividends()
        history.settle_jumps(choice)
        total = history.removed.cumsum()
        factors[own.index] = np.exp(total[-1] - total)
        mixed[own.index] = history.mixed_bars()
    prices = {field: bars[field].mask(mixed, bars["close"]) * factors for field in PRICES}
    return bars.assign(**prices)


class _History:
    """One ticker's bars. Steps are log changes from the close before."""

    def __init__(self, bars: pd.DataFrame, files: list[str], notes: PriceWarnings) -> None:
        self._bars, self._files, self._notes = bars, files, notes
        closes = np.log(bars["close"].to_numpy())
        self._moves = np.diff(closes, prepend=closes[0])
        self._gaps = np.append(0, np.log(bars["open"].to_numpy()[1:]) - closes[:-1])
        self._has_adjusted_close = ~np.isnan(self._column("adjusted by"))
        self.removed = np.zeros(len(bars))  # the part of each step that is no return

    def apply_splits(self) -> None:
        """Only where the prices show them, as many vendors have applied their splits already."""
        ratios = self._column("stated split")
        stated = (ratios > 0) & (ratios != 1) & (ratios != np.roll(ratios, 1))
        for bar in np.flatnonzero(stated).tolist():
            size = np.log(ratios[bar])
            places = [(bar, -size, 0.5)]  # with the share by which the step may miss the split
            if abs(size) > _CLEAR_SPLIT:
                around = range(max(bar - _NEARBY_BARS, 1), min(bar + _NEARBY_BARS + 1, len(ratios)))
                nearby = [other for other in around if other == bar or not self._is_news(other)]
                places += [(other, step, 0.25) for step in (-size, size) for other in nearby]
            elif self._has_adjusted_close[bar]:
                continue
            for place, step, share in places:
                steps = np.array([self._gaps[place], self._moves[place]]) - self.removed[place]
                if np.abs(steps - step).min() < share * abs(size):
                    self._note("Splits that the file states were applied", place)
                    self.removed[place] += step
                    break

    def apply_dividends(self) -> None:
        """Each is reinvested at its bar's close, unless the prices include it already."""
        amounts = self._column("stated dividend")
        paid = np.flatnonzero((amounts > 0) & ~self._has_adjusted_close)
        if not len(paid := paid[paid > 0]):
            return
        drops = np.log1p(amounts[paid] / self._column("close")[paid])
        has_gaps = np.median(np.abs(self._gaps)) > 1e-6  # some vendors open at the last close
        steps = (self._gaps if has_gaps else self._moves) - self.removed
        noise = max(np.delete(steps, paid).var(), 1e-8)
        evidence = np.sum(steps[paid] ** 2 - (steps[paid] + drops) ** 2) / (2 * noise)
        from_yfinance = self._column("from yfinance")[paid[0]] == 1  # which adjusts by default
        if evidence > (_STRONG_EVIDENCE if from_yfinance else -_STRONG_EVIDENCE):
            self._note("Dividends that the file states were reinvested", paid[0], len(paid))
            self.removed[paid] -= drops
        else:
            self._note("Dividends were taken to be in the prices already", paid[0], len(paid))

    def settle_jumps(self, choice: Jumps) -> None:
        moves = self._moves - self.removed
        for bar in np.flatnonzero(np.abs(moves) > np.log(1.4)).tolist():
            if (step := self._false_step(bar, moves)) is None:
                continue
            ratio = f"{np.exp(abs(step)):,.6g}"
            if choice is None:
                raise DataError(
                    f"{self._describe(bar)}, as at a split or a change of unit by {ratio}. Set the "
                    "option jumps=repair to take such jumps out, or jumps=keep if they are real. "
                    "jumps=[DATE,...] keeps those of these dates, and repairs the others."
                )
            day = f"{self._bars['date'].iloc[bar]:%Y-%m-%d}"
            if choice == "keep" or (choice != "repair" and day in map(str, choice)):
                self._note("Jumps that look like a split or a change of unit were kept", bar)
            else:
                self._note(f"Jumps by {ratio} were repaired", bar)
                self.removed[bar] += step

    def mixed_bars(self) -> np.ndarray:
        """Those that opened before their split, so that only their close is in the new unit."""
        size = np.abs(self.removed)
        return (size > _CLEAR_SPLIT) & (np.abs(self._gaps) < size / 4)

    def _false_step(self, bar: int, moves: np.ndarray) -> float | None:
        """The split or change of unit that this bar's move looks like, if any."""
        move, gap = moves[bar], self._gaps[bar] - self.removed[bar]
        if (unit := _nearest(np.sign(move) * _UNITS, move, 0.25)) is not None:
            return unit
        before, after = slice(max(bar - _USUAL_BARS, 0), bar), slice(bar + 1, bar + _USUAL_BARS)
        if abs(move) < 4 * np.quantile(np.abs([*moves[before], *moves[after]]), 0.75):
            return None  # these prices often move as far
        if self._is_news(bar):
            return None
        if abs(gap) < _CLEAR_SPLIT and not _STEEPEST_FALL < move < _STEEPEST_RISE:
            gap = move  # the split may lie within the bar, as in a week's
        tolerance = 0.12 if np.isclose(gap, move) else 0.08  # without opens, a whole day's move
        split = _nearest(np.sign(move) * _SPLITS, gap, tolerance)
        return split or _nearest(_PART_SPLITS, gap, 0.03) or (gap if abs(gap) > _HUGE else None)

    def _is_news(self, bar: int) -> bool:
        """News brings a rush of trades, well beyond what a split could do to their count."""
        volumes = self._column("volume")
        usual = np.median(volumes[max(bar - _USUAL_BARS, 0) : bar])
        return volumes[bar] > 3 * np.exp(abs(self._moves[bar] - self.removed[bar])) * usual > 0

    def _column(self, name: str) -> np.ndarray:
        if name not in self._bars:
            return np.full(len(self._bars), np.nan)
        return self._bars[name].to_numpy()

    def _note(self, kind: str, bar: int, count: int = 1) -> None:
        self._notes.add(kind, self._describe(bar), count)

    def _describe(self, bar: int) -> str:
        before, now = self._bars.iloc[bar - 1], self._bars.iloc[bar]
        return (
            f"{self._files[now['file']]}, row {now['row']}: {now['ticker']} goes from "
            f"{before['close']:.6g} to {now['close']:.6g} on {date_text(now['date'])}"
        )


def _nearest(steps: np.ndarray, step: float, tolerance: float) -> float | None:
    nearest = steps[np.abs(steps - step).argmin()]
    return nearest if abs(nearest - step) < tolerance else None
