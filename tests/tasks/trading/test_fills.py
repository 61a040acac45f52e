"""Fills, worked by hand and as properties."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.tasks.trading.fills import fill_limit_orders, fill_market_orders


def fill(cash, held, orders, quotes, fee=0.0, slippage=0.0):
    rows = (np.array([values], float) for values in (cash, held, orders, quotes))
    cash, fills = fill_market_orders(*rows, fee, slippage)
    return cash[0], *(values[0] for values in fills)


def test_sales_pay_for_purchases_on_the_same_bar():
    cash, shares, price, fee = fill(0, [0, 10], [5, -10], [100, 100], fee=0.01, slippage=0.02)
    assert shares.tolist() == [5, -10] and price.tolist() == [102, 98]
    assert fee == pytest.approx([5.1, 9.8]) and cash == pytest.approx(980 - 9.8 - 510 - 5.1)


def test_short_cash_shrinks_every_purchase_alike():
    assert fill(1000, [0, 0], [10, 20], [100, 50])[1].tolist() == [5, 10]


def test_cash_that_just_covers_a_share_buys_it():
    cash, shares, *_ = fill(300.3, [0], [49], [100], fee=0.001)
    assert shares.tolist() == [3] and 0 <= cash < 1e-9


TICKER = st.tuples(
    st.integers(0, 1000), st.integers(-2000, 2000), st.just(0.0) | st.floats(1e-4, 1e5)
)


@settings(max_examples=150)
@given(st.floats(0, 1e7), st.lists(TICKER, min_size=1, max_size=6), *[st.floats(0, 0.05)] * 2)
def test_the_ledger_balances(cash, tickers, fee, slippage):
    held, orders, quotes = np.array(tickers).T
    after, shares, price, fees = fill(cash, held, orders, quotes, fee, slippage)
    assert after >= 0 and (held + shares >= 0).all() and (shares % 1 == 0).all()
    assert (shares * orders >= 0).all() and (abs(shares) <= abs(orders)).all()
    assert not shares[quotes == 0].any()
    assert after == pytest.approx(cash - shares @ price - fees.sum(), abs=1e-4)
    costs = fees.sum() + abs(shares) @ quotes * slippage
    assert after + (held + shares) @ quotes == pytest.approx(cash + held @ quotes - costs, abs=1e-4)
    if (short := (shares < orders) & (orders > 0) & (quotes > 0)).any():
        assert after <= quotes[short].sum() * (1 + fee) * (1 + slippage) + 1e-4
    mirrored = fill(cash, held[::-1], orders[::-1], quotes[::-1], fee, slippage)[1]
    assert mirrored[::-1].tolist() == shares.tolist()


@pytest.mark.parametrize(
    ("buying", "prices"),
    [(True, [np.nan, np.nan, 97, 100, 100, 100]), (False, [100, 100, 100, 100, 103, np.nan])],
)
def test_a_limit_fills_inside_the_bar_and_a_marketable_one_at_the_open(buying, prices):
    limits = np.array([90, 95, 97, 100, 103, 105])
    np.testing.assert_equal(fill_limit_orders(buying, limits, 100, 105, 95), prices)
