"""Price files as vendors and spreadsheets save them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.prices import reading
from tests.tasks.prices import from_bars, random_walk, saved

HEADER = "Date,Open,High,Low,Close,Volume\n"
FIRST, SECOND = "1000,1020,990,1010.5,57320", "1011,1030,1005,1025.25,1200000"
CLEAN = f"{HEADER}2024-01-12,{FIRST}\n2024-01-15,{SECOND}\n"
EXPECTED = {
    "date": [pd.Timestamp("2024-01-12"), pd.Timestamp("2024-01-15")],
    "ticker": ["X", "X"],
    "open": [1000, 1011],
    "high": [1020, 1030],
    "low": [990, 1005],
    "close": [1010.5, 1025.25],
    "volume": [57320, 1200000],
}


def read(text, **options):
    Path("X.csv").write_text(text, encoding="utf-8")
    return read_prices("X.csv", **options)


def dates(*cells, **options):
    frame = read("date;close\n" + "".join(f"{cell};1\n" for cell in cells), **options)
    return [str(date).removesuffix(" 00:00:00") for date in frame["date"]]


LAYOUTS = {
    "clean": CLEAN,
    "newest first, repeated": f"{HEADER}2024-01-15,{SECOND}\n" + CLEAN.removeprefix(HEADER),
    "units": CLEAN.replace("Volume\n", "Volume\n,-,-,-,-,-\n"),
    "decorated": CLEAN.replace(HEADER, "<DATE>,1. open,PX_HIGH,Low Price,Close* (USD),Vol.\n"),
    "initials": CLEAN.replace(HEADER, "t,o,h,l,c,v\n"),
    "quantmod": CLEAN.replace(HEADER, ",X.Open,X.High,X.Low,X.Close,X.Volume\n"),
    "yfinance": CLEAN.replace(HEADER, f"Price{HEADER[4:]}Ticker,X,X,X,X,X\nDate,,,,,\n"),
    "nasdaq": "Date, Close/Last, Volume, Open, High, Low\n"
    "01/15/2024, $1025.25, 1200000, $1011, $1030, $1005\n"
    "01/12/2024, $1010.5, 57320, $1000, $1020, $990\n",
    "investing": '\ufeff"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"Jan 15, 2024","1,025.25","1,011.0","1,030.0","1,005.0","1.2M","1.46%"\n'
    '"Jan 12, 2024","1,010.5","1,000.0","1,020.0","990.0","57.32K","-"\n',
    "german": "Kurse\n\nDatum;Eröffnung;Hoch;Tief;Schluss;Volumen\n"
    "12.01.2024;1.000;1.020;990;1.010,5 €;57.320\n"
    "15.01.2024;1.011;1.030;1.005;1.025,25 €;1.200.000\n",
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_bars(name, capsys):
    assert read(LAYOUTS[name]).to_dict("list") == EXPECTED
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Read X.csv: 2 bars of 'X', 2024-01-12 to 2024-01-15.")


def test_long_wide_parquet_and_a_folder_agree():
    frame = random_walk(8, ["NA", "0700", "LOW"]).drop(columns="tomorrow")
    expected = frame.sort_values(["date", "ticker"], ignore_index=True).astype({"volume": float})
    wide = frame.pivot(index="date", columns="ticker")
    wide.to_csv("wide.csv")
    wide.swaplevel(axis=1).to_csv("swapped.csv")
    wide.to_parquet("wide.parquet")
    frame.set_index("date").tz_localize("Asia/Tokyo").to_parquet("long.parquet")
    Path("folder").mkdir()
    Path("folder/README.txt").write_text("Not prices.")
    for ticker, own in frame.groupby("ticker"):
        saved(own.drop(columns="ticker"), f"folder/{ticker}.csv")
    for path in (saved(frame), "wide.csv", "swapped.csv", "wide.parquet", "long.parquet", "folder"):
        pd.testing.assert_frame_equal(read_prices(path), expected)
    wide["close"].to_csv("closes.csv")
    closes = read_prices("closes.csv")
    assert closes["ticker"].equals(expected["ticker"]) and closes["volume"].isna().all()
    assert all(closes[field].equals(expected["close"]) for field in ("open", "low", "close"))


@pytest.mark.parametrize(
    "cells",
    [
        ("20240112", "20240115"),
        ("2024/1/12", "2024/1/15"),
        ("12/01/2024", "15/01/2024"),
        ("1/12/24", "1/15/24"),
        ("12-Jan-24", "15-Jan-24"),
        ("Friday, January 12th, 2024", "Mon 15 Jan 2024"),
        ("12 janv. 2024", "15 janv. 2024"),
        ("2024年1月12日", "2024年1月15日"),
        ("45303", "45306"),
        ("1705017600", "1705276800"),
        ("1705017600000", "1705276800000000"),
        ("2024-01-12 00:00:00+09:00", "2024-01-15 00:00:00+09:00"),
        ("1/12/2024 16:00:00", "1/15/2024 13:00:00"),
    ],
)
def test_daily_dates(cells):
    assert dates(*cells) == ["2024-01-12", "2024-01-15"]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-15 12-PM", "2024-01-15 01-PM"),
        ("1/15/2024 12:00\u202fPM", "1/15/2024 1:00\u202fPM"),
        ("2024-01-15T07:00:00-05:00", "2024-01-15T18:30:00.000+0530"),
        ("2024-01-15T12:00Z", "2024-01-15 08:00 America/New_York"),
        ("202401151200", "202401151300"),
        ("20240115 120000", "20240115 130000"),
        ("45306.5", "45306.541666667"),
    ],
)
def test_intraday_times_are_in_utc(cells):
    assert dates(*cells) == ["2024-01-15 12:00:00", "2024-01-15 13:00:00"]


def test_the_order_of_the_rows_shows_where_a_two_digit_year_is():
    assert dates("01-Nov-20", "01-Dec-20", "01-Jan-21")[-1] == "2021-01-01"
    assert dates("24/01/30", "24/01/31", "24/02/01")[-1] == "2024-02-01"


def test_a_column_of_times_joins_the_dates():
    frame = read("<DATE>,<TIME>,<CLOSE>\n20240115,93000,1\n20240115,100500,1\n")
    assert frame["date"].astype(str).tolist() == ["2024-01-15 09:30:00", "2024-01-15 10:05:00"]


@pytest.mark.parametrize(
    ("text", "message", "option", "last_bar"),
    [
        (
            "date,close\n01/01/2024,1\n01/02/2024,1.1\n",
            "row 3.*2024-02-01 or 2024-01-02.*date_order=dmy",
            {"date_order": "dmy"},
            ("2024-02-01", 1.1),
        ),
        (
            "2024-01-02,5,1\n2024-01-03,5,1.1\n",
            "row 1.*no header.*option columns",
            {"columns": ["date", "volume", "close"]},
            ("2024-01-03", 1.1),
        ),
        (
            "date,close\n2024-01-02,1\n2024-01-02,1.1\n",
            "X has two different bars for 2024-01-02.*row 2 and.*row 3.*duplicates=last",
            {"duplicates": "last"},
            ("2024-01-02", 1.1),
        ),
        (
            "date;close\n2024-01-02;1,250\n",
            "row 2.*decimal=comma",
            {"decimal": "comma"},
            ("2024-01-02", 1.25),
        ),
        (
            "date,ticker,bid\n2024-01-02,A,3\n",
            r"no column of closing prices.*columns=\[date,ticker,close\]",
            {"columns": {"close": "Bid"}},
            ("2024-01-02", 3),
        ),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(text, message, option, last_bar):
    with pytest.raises(PacelineError, match=message) as caught:
        read(text)
    assert "X.csv" in str(caught.value)
    bar = read(text, **option).iloc[-1]
    assert (str(bar["date"].date()), bar["close"]) == last_bar


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1011", "about 1011"), "row 3, column 'Open': 'about 1011' is not a number"),
        (CLEAN.replace("1011", "inf"), "row 3.*not a number"),
        (CLEAN.replace("1011", "-1011"), "row 3.*below zero"),
        (CLEAN.replace("01-15", "02-30"), "row 3.*'2024-02-30' is not a date"),
        ("date,close\n13/01/2024,1\n14/01/2024,1\n01/15/2024,1\n", "row 4.*in the order dmy"),
        ("datadate,turbulence\n20090102,0.0\n20090105,3.5\n", "'turbulence'.*not a price"),
        ("BTC,ETH\n28420,1800\n28726,1810\n28001,1790\n", "no column of dates"),
        ("date,ticker,close\n2024-01-02,A,1\n2024-01-03,,1\n", "row 3.*no ticker"),
    ],
)
def test_a_fault_names_its_place(text, message):
    with pytest.raises(PacelineError, match=rf"X\.csv.*{message}"):
        read(text)


def test_a_list_of_columns_may_not_contradict_the_header():
    with pytest.raises(PacelineError, match=r"'close' where X\.csv has 'Open'"):
        read(CLEAN, columns=["date", "close", "high", "low", "open", "volume"])


def test_tickers_may_be_named_like_fields():
    frame = read("Date,LOW,SYM,V\n2024-01-12,1.5,2.5,3.5\n")
    assert frame["ticker"].tolist() == ["LOW", "SYM", "V"]


def test_an_adjusted_close_adjusts_the_whole_bar(capsys):
    rows = "2024-01-02,98,104,96,100,50\n2024-01-03,50,52,49,51,51\n"
    frame = read("date,open,high,low,close,adj close\n" + rows)
    assert frame.iloc[:, 2:6].to_numpy().tolist() == [[49, 52, 48, 50], [50, 52, 49, 51]]
    assert "Warning" not in capsys.readouterr().err


def test_a_close_adjusted_alone_is_not_mixed_with_raw_opens(capsys):
    frame = read_prices(saved(from_bars(A=[(100, 101, 99, 90)] * 4)))
    assert (frame[["open", "high", "low", "close"]] == 90).all(axis=None)
    assert "Only the close seems to be adjusted" in capsys.readouterr().err


@pytest.mark.parametrize(("after", "ratio"), [(20.5, 5), (67, 1.5), (1.01, 100)])
def test_a_jump_is_refused(after, ratio):
    message = f"row 4: A goes from 100 to {after} on 2020-01-03, .* by {ratio}. Set"
    with pytest.raises(PacelineError, match=message):
        read_prices(saved(from_bars(A=[99, 100, after])))


def test_a_gap_is_filled_from_its_own_row_or_left_out():
    frame = read(f"{HEADER}2024-01-02,,,,10,\n2024-01-03,9,9,9,null,5\n2024-01-04,0,12,9,11,5\n")
    np.testing.assert_equal(
        frame.iloc[:, 2:].to_numpy(), [[10, 10, 10, 10, np.nan], [11, 12, 9, 11, 5]]
    )


def test_spellings_of_a_ticker_merge_unless_both_trade_on_one_date():
    frame = read_prices(saved(from_bars(AB=[1, 1, None], ab=[None, None, 1], Ab=[1, None, None])))
    assert frame["ticker"].tolist() == ["AB", "Ab", "AB", "AB"]


def test_the_size_limit_holds_for_a_folder_as_a_whole(monkeypatch):
    monkeypatch.setattr(reading, "LIMITS", replace(reading.LIMITS, rows=3))
    for name in "AB":
        Path(f"{name}.csv").write_text(CLEAN)
    with pytest.raises(PacelineError, match="limit of 3 rows"):
        read_prices(".")
