"""A layout is accepted on evidence. Otherwise the error has a hint that fits the file."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from tests.tasks.prices import random_walk

FIELDS = ["open", "high", "low", "close", "volume"]
BARS = pd.DataFrame(
    {
        "date": pd.bdate_range("2023-06-05", periods=6).as_unit("us"),
        "open": [20.0, 20.5, 19.9, 20.8, 21.5, 21.0],
        "high": [20.9, 20.7, 21.0, 21.6, 21.7, 21.2],
        "low": [19.8, 19.6, 19.7, 20.5, 20.8, 20.1],
        "close": [20.4, 19.8, 20.9, 21.4, 21.1, 20.3],
        "volume": [5100.0, 3200, 7400, 4100, 6600, 2900],
    }
)
DATE, OPEN, HIGH, LOW, CLOSE, VOLUME = (BARS[name] for name in BARS)
SPLIT = np.array([3, 3, 3, 1, 1, 1])
EPOCHS = DATE.astype("int64") // 10**6


def read(cells, header=True, **options):
    pd.DataFrame(cells).to_csv("X.csv", index=False, header=header)
    return read_prices("X.csv", **options)


def by_the_hint(cells, cause, header=True, **options):
    with pytest.raises(PacelineError, match=cause) as caught:
        read(cells, header, **options)
    return read_prices("X.csv", columns=hint(caught.value))


def hint(error):
    return re.search(r"the option columns=\[(.*?)\]", str(error))[1].split(",")


def require_bars(frame, expected=BARS):
    pd.testing.assert_frame_equal(frame.drop(columns="ticker"), expected)


def named(*names):
    return dict(zip(names, (BARS[name] for name in BARS), strict=False))


def before_a_split(*names):
    return {
        name: x * SPLIT if 0 < i < 5 else x for i, (name, x) in enumerate(named(*names).items())
    }


RAW = before_a_split("date", *FIELDS)
RECOGNISED = {
    "divisor": before_a_split("datadate", "prcod", "prchd", "prcld", "prccd", "cshtrd")
    | {"ajexdi": SPLIT},
    "multiplier": RAW | {"adj_factor": 12 / SPLIT},
    "another vendor's divisor": RAW | {"AdjustmentFactor": SPLIT},
    "adjusted already": dict(BARS) | {"CFACPR": SPLIT},
    "midpoints": named("date", "OPENPRC", "ASKHI", "BIDLO", "PRC", "VOL")
    | {"PRC": CLOSE * [1, -1, 1, 1, -1, 1]},
    "tick volume": dict(BARS) | {"volume": 0, "tick_volume": VOLUME},
    "value named volume": dict(BARS) | {"volume": VOLUME * (HIGH + LOW) / 2, "coins": VOLUME},
    "value first": named("date", *FIELDS[:4]) | {"Vol EUR": VOLUME * CLOSE, "Vol ETH": VOLUME},
    "value alone": named("date", *FIELDS[:4]) | {"Volume (USD)": VOLUME * CLOSE},
    "quantity": named("date", *FIELDS[:4], "TotalTradedQty") | {"Turnover": VOLUME * CLOSE / 1e5},
    "shortened": named("Date", "Ouv.", "Haut", "Bas", "Dernier", "Vol."),
    "initials": named("Date", *"OHLCV"),
    "bid and ask": named("date", *(f"bid_{x}" for x in "ohlc"), "volume")
    | {f"ask_{x[0]}": BARS[x] + 0.02 for x in FIELDS[:4]},
    "dates by their values": dict(BARS[FIELDS]) | {"bar_begin": EPOCHS * 10**9},
    "another column of dates": dict(BARS) | {"fetched": "2024-02-20", "source_id": 7},
    "midnight in Seoul": dict(BARS) | {"date": EPOCHS - 9 * 3600},
    "the close in New York": dict(BARS) | {"date": EPOCHS + 20 * 3600},
}


@pytest.mark.parametrize("name", RECOGNISED)
def test_a_file_with_evidence_gives_its_bars(name):
    require_bars(read(RECOGNISED[name]))


def test_one_line_says_how_the_file_was_understood(capsys):
    read(named("Day", "Ouv.", "High", "Low", "Last") | {"Trades": 5, "Note": "x"})
    assert capsys.readouterr().err == (
        "Read X.csv: 6 bars of 'X', 2023-06-05 to 2023-06-12. Columns: date from 'Day', open from "
        "'Ouv.', high, low, close from 'Last'. Not used: 'Trades', 'Note'. Encoding: ascii.\n"
    )


DOUBTFUL = {
    "unknown open": (named("date", "Avaus", *FIELDS[1:]), "'Avaus' is not known.*the open"),
    "only the close is known": (named("date", "Avaus", "Ylin", "Alin", "Close", "Kpl"), "'Avaus'"),
    "nothing is known": (named("Pvm", "Avaus", "Ylin", "Alin", "Loppu", "Kpl"), "high and low"),
    "names like tickers": (named("DT", "P1", "P2", "P3", "P4", "Q"), "high and low"),
    "high below low": (named("date", "high", "low", "open", "close", "volume"), "below the low"),
    "open for close": (named("date", "close", "high", "low", "open", "volume"), "swapped"),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_file_is_refused_with_a_hint_that_works(name):
    require_bars(by_the_hint(*DOUBTFUL[name]))


def test_a_price_and_a_volume_are_not_two_tickers():
    frame = by_the_hint({"date": DATE, "Kurssi": CLOSE, "Vaihto": VOLUME}, "looks like a volume")
    require_bars(frame, BARS.assign(open=CLOSE, high=CLOSE, low=CLOSE))
    frame = by_the_hint({"date": DATE, "bid": CLOSE, "ask": CLOSE + 0.1}, "names a field")
    assert frame["close"].equals(CLOSE)


@pytest.mark.parametrize(
    "columns",
    [
        dict(BARS),
        dict(BARS[::-1]),
        dict(BARS[["date", "volume", "close", "low", "high", "open"]]),
        {"name": ["ABC"] * 6} | dict(BARS),
        dict(BARS)
        | {"date": EPOCHS * 1000, "end": EPOCHS * 1000 + 86_399_999, "x": VOLUME * CLOSE},
    ],
)
@pytest.mark.parametrize("wrong", [None, ["date", *FIELDS, "adj_close", "other"]])
def test_the_hint_for_a_file_without_a_header_fits_it(columns, wrong):
    require_bars(by_the_hint(columns, "X.csv", header=False, columns=wrong))


def test_the_hint_finds_a_time_a_ticker_and_an_adjusted_close():
    columns = {"d": "2023.06.05", "t": [f"1{i}:30" for i in range(6)]} | dict(BARS[FIELDS])
    frame = by_the_hint(columns | {"adjusted": CLOSE / 2}, "no header", header=False)
    assert frame["date"].dt.hour.tolist() == [*range(10, 16)] and frame["close"].equals(CLOSE / 2)
    long = pd.concat([BARS.assign(id=17), BARS.assign(id=18, close=OPEN, open=OPEN)])
    assert by_the_hint(long, "no header", header=False)["ticker"].tolist() == ["17", "18"] * 6


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.permutations(FIELDS), st.sets(st.sampled_from(FIELDS)), st.integers(0, 99))
def test_unknown_names_in_any_order_never_give_wrong_prices(order, unknown, seed):
    bars = random_walk(40, "X", seed)[["date", *FIELDS]]
    bars["volume"] = np.random.default_rng(seed).integers(1000, 9000, 40)
    names = {field: f"kentta{chr(97 + order.index(field))}" for field in unknown}
    try:
        frame = read(bars[["date", *order]].rename(columns=names))
    except PacelineError as error:
        frame = read_prices("X.csv", columns=hint(error))
    np.testing.assert_allclose(frame[FIELDS[:4]], bars[FIELDS[:4]])


@pytest.mark.parametrize("rows", [3, 8, 30, 300])
@pytest.mark.parametrize("seed", range(5))
def test_tickers_are_not_taken_for_fields(rows, seed):
    tickers = ["AA", "BB", "DD", "EE", "FF"] if seed else list("OHLCV")
    wide = random_walk(rows, tickers, seed).pivot(index="date", columns="ticker", values="close")
    wide = wide if seed else wide * [1, 2, 0.5, 1.2, 3]  # C, H, L, O, V: H and L enclose C and O
    assert set(read(wide.reset_index())["ticker"]) == set(tickers)


BLOCKS = "2024-01-02,10,{0}2024-01-02,70\n2024-01-03,11,{0}2024-01-04,71\n2024-01-04,12,{0},\n"


@pytest.mark.parametrize(
    ("header", "gap"),
    [
        ("A,,B,\nDate,PX_LAST,Date,PX_LAST", ""),
        (",A,,,B\nDates,Close,,Dates,Close", ","),
        ("Date,A,Date.1,B", ""),
        ("A,,B,", ""),
        ("A.Date,A.Close,B.Date,B.Close", ""),
    ],
)
def test_blocks_side_by_side_keep_their_own_dates(header, gap):
    Path("X.csv").write_text(f"{header}\n{BLOCKS.format(gap)}")
    frame = read_prices("X.csv")
    found = list(zip(frame["date"].dt.day, frame["ticker"], frame["close"], strict=True))
    assert found == [(2, "A", 10), (2, "B", 70), (3, "A", 11), (4, "A", 12), (4, "B", 71)]


def test_blocks_without_tickers_get_a_hint():
    Path("X.csv").write_text(f"Date,Close,Date,Close\n{BLOCKS.format('')}")
    with pytest.raises(PacelineError, match="2 blocks") as caught:
        read_prices("X.csv")
    frame = read_prices("X.csv", columns=hint(caught.value))
    assert frame.query("ticker == 'T2'")["date"].dt.day.tolist() == [2, 4]


@pytest.mark.parametrize("cells", [["0.24 Dividend", *[""] * 4], ["4:1 Stock Split"] * 5])
def test_a_row_that_announces_an_event_is_no_bar(cells):
    event = pd.DataFrame([[DATE[2], *cells]], columns=BARS.columns)
    require_bars(read(pd.concat([BARS[:3], event, BARS[3:]])))


def test_a_volume_of_minus_one_is_missing():
    require_bars(read(BARS.assign(volume=-1)), BARS.assign(volume=np.nan))


def test_a_single_high_below_its_low_is_swapped(capsys):
    bars = BARS.copy()
    bars.loc[1, ["high", "low"]] = LOW[1], HIGH[1]
    require_bars(read(bars))
    assert "swapped with it:\n  X.csv, row 3" in capsys.readouterr().err


def test_a_factor_that_the_closes_do_not_explain_is_not_applied(capsys):
    require_bars(read(dict(BARS) | {"adj_factor": [1, 1, 1, 1.001, 1.001, 1.001]}))
    assert "'adj_factor' applies, so it was not used" in capsys.readouterr().err


def test_the_time_zone_option(capsys):
    days = pd.date_range("2023-06-05", periods=9).as_unit("us")  # coins trade at weekends too
    coins = {"time": days.astype("int64") // 10**6 - 8 * 3600, "close": 5}
    assert read(coins)["date"].tolist() == list(days - pd.Timedelta(days=1))
    assert "set the option time_zone" in capsys.readouterr().err
    assert read(coins, time_zone="Asia/Hong_Kong")["date"].tolist() == list(days)
    assert "Warning" not in capsys.readouterr().err
    hours = {"time": ["2023-06-05 09:30", "2023-06-05 10:30"], "close": 5}
    assert read(hours, time_zone="America/New_York")["date"].dt.hour.tolist() == [13, 14]
    with pytest.raises(PacelineError, match="time_zone must be a time zone"):
        read(hours, time_zone="Shanghai")


def test_a_list_of_columns_keeps_features_under_their_own_names():
    frame = read(
        {"d": DATE, "p": CLOSE, "vix": 20}, columns=["date", "close", "_"], features=["vix"]
    )
    assert frame["vix"].tolist() == [20] * 6
