"""Whether an agent's Sharpe ratio can be told apart from a baseline's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.tasks.trading.backtest.accounts import Account

RIVALS = {"buy_and_hold": "buy-and-hold", "equal_weight": "the equal-weight portfolio"}
FEWEST_BARS = 30
FEWEST_SEEDS = 3
_RESAMPLES = 2000
_PROVEN = {1: "beats", 0: "cannot be told apart from", -1: "does worse than"}
_UNPROVEN = _PROVEN | {1: "is ahead of", -1: "is behind"}


def sharpe_difference(
    agents: list[Account], baseline: Account, bars_per_year: float
) -> dict[str, Any] | None:
    """The agents' mean Sharpe ratio less the baseline's, with a 95% interval.

    A circular block bootstrap (Politis and Romano, 1992) draws the same blocks of bars for all
    accounts, which keeps their correlation and calm or wild spells. The mean over the seeds
    adds an error from Student's t, as resampling a few seeds would understate it.
    """
    returns = np.array([account.returns for account in (*agents, baseline)])
    if (count := returns.shape[1]) < FEWEST_BARS:
        return None
    block = round(count ** (1 / 3))
    powers = np.stack([returns, returns**2])
    totals = np.pad(np.append(powers, powers[..., : block - 1], -1), [(0, 0), (0, 0), (1, 0)])
    totals = totals.cumsum(-1)
    block_means = (totals[..., block:] - totals[..., :-block]) / block
    generator, differences = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        ratios = _sharpe(*block_means[..., generator.integers(count, size=count // block)].mean(-1))
        differences.append(ratios[:-1].mean() - ratios[-1])
    ratios, scale = _sharpe(*powers.mean(-1)), (bars_per_year * (count - 1) / count) ** 0.5
    errors = np.zeros(_RESAMPLES)
    if (seeds := len(agents)) > 1:
        errors = generator.standard_t(seeds - 1, _RESAMPLES) * ratios[:-1].std(ddof=1) / seeds**0.5
    return {
        "difference": float((ratios[:-1].mean() - ratios[-1]) * scale),
        "interval": (np.quantile(differences + errors, [0.025, 0.975]) * scale).tolist(),
        "block_bars": block,
    }


def verdict(
    differences: Mapping[str, Any],
    traded: bool,
    seeds: int,
    validation: Mapping[str, float] | None,
) -> str:
    """From each baseline's `sharpe_difference` and the same lead in validation.

    `validation` is None if the data lack that period, or if the test period was not kept apart.
    """
    if not traded:
        return "The agent made no trade, so nothing shows that it can do better than the baselines."
    if None in differences.values():
        return (
            "The agent cannot be told apart from buy-and-hold or the equal-weight portfolio, as "
            f"the test period has no more than {FEWEST_BARS} bars."
        )
    intervals = (differences[key]["interval"] for key in RIVALS)
    signs = dict(zip(RIVALS, ((low > 0) - (high < 0) for low, high in intervals), strict=True))
    doubts = []
    if seeds < FEWEST_SEEDS:
        doubts.append(f"it takes {FEWEST_SEEDS} seeds, and this has {seeds}")
    if validation is None:
        doubts.append("no separate validation period bears it out")
    elif any(sign and sign * validation[key] <= 0 for key, sign in signs.items()):
        doubts.append("the validation period showed otherwise")
    first, second = signs.values()
    words, ending = _PROVEN, " at 95% confidence"
    if doubts and (first or second):
        words, ending = _UNPROVEN, f" in this test period. That is no proof: {'; '.join(doubts)}"
    joint = f", but {words[second]} " if first != second else " and " if first else " or "
    return f"The agent {words[first]} {joint.join(RIVALS.values())}, by its Sharpe ratio{ending}."


def _sharpe(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    """For one bar. An account that never moves gets 0."""
    std = np.sqrt(np.maximum(mean_square - mean**2, 0))
    return np.divide(mean, std, out=np.zeros_like(mean), where=std > 1e-12)
