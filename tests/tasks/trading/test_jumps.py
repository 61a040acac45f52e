"""Splits, dividends, changes of unit and bad closes, against the true prices."""

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.options import ReadOptions
from pipeline.tasks.trading.prices.reading import load_prices
from tests.tasks.prices import from_bars, random_walk, saved

PRICES = ["open", "high", "low", "close"]
TRUE = random_walk(60, "A", volatility=0.005).drop(columns="tomorrow").assign(volume=500.0)


def scaled(factor, stop=30, frame=TRUE):
    """The bars before `stop`, which is on row `stop + 2`, are so much higher."""
    frame = frame.copy()
    frame.loc[: stop - 1, PRICES] *= factor
    return frame


def on(bar, value, otherwise=0):
    return [value if row == bar else otherwise for row in range(60)]


def require_prices(frame, expected=TRUE, **options):
    np.testing.assert_allclose(read_prices(saved(frame), **options)[PRICES], expected[PRICES])


@pytest.mark.parametrize("factor", [2, 1.5, 3, 7, 20, 1 / 2, 1 / 10, 100, 1 / 100, 1000])
def test_a_jump_is_refused_until_it_is_repaired_or_kept(factor):
    with pytest.raises(PacelineError, match=r"prices\.csv, row 32: A goes.*jumps=repair.*=keep"):
        read_prices(saved(scaled(factor)))
    require_prices(scaled(factor), jumps="repair")
    require_prices(scaled(factor), scaled(factor), jumps="keep")


def test_dates_say_which_jumps_are_real():
    require_prices(scaled(100, 10, scaled(2)), scaled(2), jumps=["2020-02-12"])
    with pytest.raises(PacelineError, match="jumps must be keep, repair or a list of dates"):
        read_prices(jumps="yes")


@pytest.mark.parametrize("fields", [PRICES, ["close"], ["open"]])
def test_one_bar_in_another_unit_leaves_the_others_alone(fields):
    frame = TRUE.copy()
    frame.loc[30, fields] *= 100
    bars = read_prices(saved(frame), jumps="repair")
    np.testing.assert_allclose(bars[PRICES].drop(30), TRUE[PRICES].drop(30))
    np.testing.assert_allclose(bars.loc[30, PRICES].tolist(), TRUE["close"][30], rtol=0.02)


@pytest.mark.parametrize("factor", [4, 1 / 10])
def test_a_split_within_a_bar_is_found(factor):
    frame = scaled(factor)
    frame.loc[30, ["open", "high" if factor > 1 else "low"]] = frame["close"][29]
    with pytest.raises(PacelineError, match="row 32: A goes"):
        read_prices(saved(frame))
    bars = read_prices(saved(frame), jumps="repair")
    np.testing.assert_allclose(bars["close"], TRUE["close"])
    np.testing.assert_allclose(bars.loc[30, PRICES].tolist(), TRUE["close"][30])


def test_a_busy_day_does_not_hide_a_reverse_split():
    require_prices(scaled(1 / 10).assign(volume=on(30, 2500, 500)), jumps="repair")


def test_news_beside_a_split_that_the_vendor_applied_stays():
    crash = scaled(1.45).assign(volume=on(30, 6000, 500), splits=on(28, 1.5))
    require_prices(crash, crash)


def test_real_crashes_read():
    rush = scaled(2).assign(volume=on(30, 6000, 500))
    during_the_day = scaled(2)
    during_the_day.loc[30, ["open", "high"]] = during_the_day["close"][29]
    ticks = from_bars(A=[0.1, 0.2, 0.1, 0.1, 0.2, 0.3, 0.2, 0.1])
    for frame in (rush, during_the_day, ticks, scaled(1.7), scaled(1.25), scaled(1 / 1.5)):
        require_prices(frame, frame)


@pytest.mark.parametrize(
    ("factor", "column"),
    [
        (1.25, {"split_coefficient": on(30, 1.25, 1)}),
        (1.05, {"splitFactor": on(30, 1.05, 1)}),
        (1.5, {"Split": on(30, "3:2", "")}),
        (0.125, {"Split Ratio": on(30, "1-for-8", "")}),
        (4, {"Split": on(30, 0.25, 1)}),
        (5, {"Stock Splits": on(31, 5)}),  # a day late
        (1, {"Stock Splits": on(30, 4)}),  # applied by the vendor
        (1, {"split": ["train"] * 30 + ["test"] * 30}),
    ],
)
def test_a_stated_split_is_applied_once(factor, column):
    require_prices(scaled(factor).assign(**column))


def test_a_wide_file_states_splits_for_each_ticker():
    split = scaled(1.25).assign(splits=on(30, 1.25))
    wide = pd.concat([split, TRUE.assign(ticker="B", splits=0)]).pivot(
        index="date", columns="ticker"
    )
    wide.to_csv("wide.csv")
    wide.columns = [f"{ticker}_{key.replace('sp', 'Stock Sp')}" for key, ticker in wide.columns]
    wide.to_csv("flat.csv")
    for path in ("wide.csv", "flat.csv"):
        np.testing.assert_allclose(read_prices(path)["close"], TRUE["close"].repeat(2))


@pytest.mark.parametrize("more", [{}, {"Stock Splits": 0}])
def test_a_dividend_counts_once(more):
    paid = {"Dividends": on(30, 0.04 * TRUE["close"][30])} | more
    require_prices(scaled(1.04).assign(**paid))
    require_prices(TRUE.assign(**paid))
    require_prices(scaled(1.04).assign(**paid, adj_close=TRUE["close"]))


def test_a_dividend_too_small_to_see_goes_by_the_vendor():
    paid = TRUE.assign(Dividends=on(30, 0.001 * TRUE["close"][30]))
    require_prices(paid, scaled(1 / 1.001))
    require_prices(paid.assign(**{"Stock Splits": 0}))


def test_every_repair_is_listed():
    frame = scaled(2, 10, scaled(1.25)).assign(split=on(30, 1.25))
    stated, kept = load_prices(saved(frame), ReadOptions(jumps="keep")).repairs
    assert "were applied" in stated and "row 32" in stated
    assert "were kept" in kept and "row 12" in kept


@pytest.mark.parametrize("rows", [[5, 20, 41], [7, 8, 9, 10, 30, 50]])
def test_bad_closes_cost_only_their_own_ranges(rows):
    bad = TRUE.assign(ticker="B")
    bad.loc[rows, "close"] *= 1.04
    bars = read_prices(saved(pd.concat([TRUE, bad])))
    bad.loc[rows, PRICES] = np.outer(bad["close"][rows], np.ones(4))
    np.testing.assert_allclose(bars[PRICES][::2], TRUE[PRICES])
    np.testing.assert_allclose(bars[PRICES][1::2], bad[PRICES])


@pytest.mark.parametrize("factor", [0.9, 0.996])
def test_a_close_adjusted_alone_costs_only_its_ticker(factor):
    adjusted = TRUE.assign(ticker="B", close=TRUE["close"] * factor)
    bars = read_prices(saved(pd.concat([TRUE, adjusted])))
    np.testing.assert_allclose(bars[PRICES][::2], TRUE[PRICES])
    np.testing.assert_allclose(bars["open"][1::2], adjusted["close"])


@pytest.mark.parametrize(
    "explained", [["close", "adj close"], [*PRICES, "adj close"], ["close"], ["adj close"]]
)
def test_words_after_a_field_make_no_tickers(explained):
    frame = TRUE.drop(columns="ticker").assign(**{"adj close": TRUE["close"] / 2})
    frame = frame.rename(columns={name: f"{name} See note {len(name)}" for name in explained})
    with pytest.raises(PacelineError, match=r"columns=\[date,open,high,low,close,volume,adj_close"):
        read_prices(saved(frame))
