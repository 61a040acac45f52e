from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.tasks.dataprep.loading import Source, load
from pipeline.tasks.dataprep.prepare.suspects import repeated_rows, suspect_columns, without_copies
from pipeline.tasks.dataprep.splits import Splitter
from pipeline.tasks.tables.table import DataError
from tests.support.tables import messy, planted, save


def read(frame, target="y", **options):
    return load(Source(save(frame), target, **options), test_share=0.2)


def test_a_spreadsheets_file_reads_as_the_clean_one():
    clean = read(messy())
    text = messy().to_csv(index=False, sep=";", decimal=",", na_rep="?")
    Path("odd.csv").write_bytes(f"Export of houses\n\n{text}".encode("utf-16"))
    messy().to_excel("book.xlsx", index=False)
    messy().to_parquet("table.parquet")
    for name in ("odd.csv", "book.xlsx", "table.parquet"):
        other = load(Source(Path(name), "y"), test_share=0.2)
        frames = (d.features.reset_index(drop=True) for d in (clean, other))
        pd.testing.assert_frame_equal(*frames)
        assert other.target.tolist() == clean.target.tolist()


def test_the_task_follows_from_the_target():
    frame = planted()
    assert read(frame).task == "regression"
    assert read(frame.assign(y=frame["y"].round())).task == "classification"
    assert read(frame.assign(y=frame["y"].round()), task="regression").task == "regression"
    signs = read(frame.assign(y=np.where(frame["y"] > 0, "+", "-")))
    assert (set(signs.target), signs.notes) == ({"+", "-"}, [])


def test_rows_without_a_target_are_left_out_with_a_note():
    frame = planted()
    dataset = read(frame.assign(y=frame["y"].mask(frame.index < 7)))
    assert (len(dataset.target), dataset.notes) == (
        113,
        ["7 rows are left out: their target is a gap ('')."],
    )


def test_a_stray_word_or_a_huge_number_becomes_a_gap_with_a_note():
    frame = planted().astype(object)
    frame.loc[3, "amount"], frame.loc[5, "noise0"] = "n.d.", 1e160
    dataset = read(frame)
    assert dataset.features.isna().sum().tolist() == [1, 0, 1]
    assert "row 5, column 'amount': 'n.d.' is no usable number" in dataset.notes[1]


@pytest.mark.parametrize(("cells", "in_test_row"), [(["3.074", "501"], "1,5"), (["-", "x"], "+")])
def test_a_test_row_has_no_say_in_how_training_rows_are_read(cells, in_test_row):
    frame = pd.DataFrame({"a": cells * 30, "b": range(60), "y": [0, 0, 1] * 20})
    first = read(frame)
    frame.loc[first.test[0], "a"] = in_test_row
    pd.testing.assert_frame_equal(*(d.problem(3, 0).features for d in (first, read(frame))))


def test_copies_across_the_split_get_a_warning():
    assert not list(repeated_rows(read(planted())))
    [note] = repeated_rows(read(pd.concat([planted()] * 3)))
    assert "of the test rows repeat a training row" in note


@given(st.lists(st.integers(0, 30), min_size=30).filter(lambda k: len(set(k)) > 4), st.booleans())
def test_splits_keep_groups_whole_and_never_train_on_the_future(keys, by_time):
    keys = np.array(keys)
    splitter = Splitter("time" if by_time else "group", keys)
    train, test = splitter.hold_out(0.2, seed=0)
    assert sorted([*train, *test]) == list(range(len(keys)))
    for fitted, scored in [(train, test), *splitter.folds(3, seed=0)]:
        assert len(fitted) and len(scored)
        assert not set(keys[fitted]) & set(keys[scored])
        assert not by_time or keys[fitted].max() < keys[scored].min()


def test_by_time_the_test_rows_are_the_latest_and_the_time_is_no_feature():
    days = pd.date_range("2024-01-01", periods=120)[::-1].strftime("%d.%m.%Y")
    dataset = read(planted().assign(day=days), time="day")
    assert dataset.test.tolist() == list(range(24))
    assert "day" not in dataset.features


def test_ids_and_leaks_get_a_warning_and_amounts_do_not():
    frame = planted().assign(row=range(120), name=[f"n{i}" for i in range(120)])
    frame = frame.assign(amount=(frame["amount"] * 1e4).round(), y=frame["noise0"] > 0)
    frame = frame.drop(columns="noise0").assign(outcome=np.where(frame["y"], "won", "lost"))
    notes = list(suspect_columns(read(frame).problem(3, 0)))
    assert [note.split()[2:4] for note in notes] == [
        ["'row'", "looks"],
        ["'name'", "looks"],
        ["'outcome'", "may"],
    ]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (planted(), {"target": "amuont"}, "no column 'amuont'. Did you mean 'amount'"),
        (planted(), {"ignore": ["x"]}, "ignore: .* has no column 'x'"),
        (planted().assign(y="a"), {}, "has a single class, 'a'"),
        (planted(rows=12), {}, "too few rows: 12"),
        (planted().assign(y=[f"c{i}" for i in range(120)]), {}, "96 classes"),
        (
            planted().astype(str).replace({"y": {r"^0\.0\d*$": "low"}}, regex=True),
            {},
            "'low' is not",
        ),
        (planted().assign(t=["01.2003", "12.2001"] * 60), {"time": "t"}, "does not sort"),
        (planted().assign(g=1), {"group": "g"}, "group: the column has 1 different"),
        (planted(), {"group": "noise0", "time": "noise1"}, "not by both"),
        (planted(noise_columns=0), {"ignore": ["amount"]}, "no column left"),
        (planted(rows=30, noise_columns=300), {}, "limit of 300 columns"),
    ],
)
def test_mistakes_are_named(frame, options, message):
    with pytest.raises(DataError, match=message):
        read(frame, **options)


@pytest.mark.parametrize("name", ["patient_id", "CustomerID", "id", "Subject"])
def test_the_rows_of_an_id_that_repeats_stay_together(name):
    ids = np.arange(120) % 30
    frame = planted().assign(**{name: ids})
    for dataset in (read(frame), read(frame, ignore=[name])):
        assert not set(ids[dataset.train]) & set(ids[dataset.test])
        assert name not in dataset.features and "keep=" in dataset.notes[0]
    kept = read(frame, keep=[name])
    assert kept.splitter.kind == "random" and name in kept.features


def test_a_category_or_an_id_that_does_not_repeat_makes_no_groups():
    frame = planted().assign(id=range(120), store_id=[1, 2, 3] * 40, paid=[*range(30)] * 4)
    assert read(frame.assign(category_id=[*range(15)] * 8)).splitter.kind == "random"


def test_of_two_ids_the_finer_makes_the_groups():
    dataset = read(planted().assign(store_id=np.arange(120) % 11, user_id=np.arange(120) % 40))
    assert dataset.source.group == "user_id" and "store_id" in dataset.features


def test_yesterdays_value_is_no_copy_of_a_slow_series():
    level = np.random.default_rng(0).normal(0.5, 1, 401).cumsum()
    frame = pd.DataFrame({"before": level[:-1], "cents": level[1:] * 100, "y": level[1:]})
    assert list(without_copies(read(frame)).features) == ["before"]


def test_a_copy_of_the_classes_is_left_out_though_it_has_gaps():
    frame = planted().assign(y=["stays", "leaves"] * 60, outcome=[0, 1, 0, 1, None, None] * 20)
    assert "outcome" not in without_copies(read(frame)).features


def test_copies_in_other_units_are_left_out_and_strong_features_are_not():
    frame = planted().assign(
        cents=lambda t: (t["y"] * 100).round(), minus=lambda t: -np.exp(t["y"])
    )
    assert list(without_copies(read(frame)).features) == ["noise0", "noise1", "amount"]
    with pytest.raises(DataError, match=r"no feature left.*keep="):
        without_copies(read(frame[["cents", "y"]]))


@pytest.mark.parametrize("name", ["table.csv", "book.xlsx", "table.parquet"])
def test_serials_are_dates_where_the_name_says_so(name):
    days = np.arange(45292, 45412)
    dates = {"OrderDate": days, "created_at": days + 0.75, "Kaufdatum": days}
    frame = planted().assign(**dates, candidate=days, sales_to_date=days, fee_at_due_date=days)
    save(frame)
    frame.to_excel("book.xlsx", index=False)
    frame.to_parquet("table.parquet")
    first = load(Source(Path(name), "y")).features.iloc[0].tolist()
    assert first[3:] == ["2024-01-01", "2024-01-01 18:00:00", "2024-01-01", 45292, 45292, 45292]
