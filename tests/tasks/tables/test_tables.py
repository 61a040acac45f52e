"""Tables as people save them."""

import gzip
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.tasks.tables.numbers import Numbers, is_missing
from pipeline.tasks.tables.reading import read_table, unique_names
from pipeline.tasks.tables.table import DataError, Limits
from pipeline.tasks.tables.writing import csv_bytes

LIMITS = Limits(rows=50, columns=10, megabytes=1)
CLEAN = "town,size,price\nKöln,3,1234.5\nOslo,4,2.25\nNice,5,7\n"
EXPECTED = {"town": ["Köln", "Oslo", "Nice"], "size": [3, 4, 5], "price": [1234.5, 2.25, 7]}


def to_frame(table, decimal=None):
    """Floats where a whole column is numbers, and text elsewhere."""
    numbers, columns = Numbers(table, decimal), {}
    for column, name in enumerate(unique_names(table)):
        (values, unreadable), cells = numbers.attempt(column), table.cells[column]
        columns[name] = cells.mask(is_missing(cells)) if unreadable.any() else values
    return pd.DataFrame(columns, table.cells.index)


def read(content, header=None, decimal=None):
    path = Path("table.csv")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return to_frame(read_table(path, LIMITS, header), decimal)


SAVED = {
    "clean": CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes after spaces": CLEAN.replace(",1234.5", ', "$1,234.50"'),
    "title": "Houses, by town\nExported,2024-01-05\n\n" + CLEAN,
    "padded title": "Houses,,\n,,\n" + CLEAN + ",,\n",
    "groups and units": "Where,What,\n" + CLEAN.replace("price\n", "price\n,m2,EUR\n"),
    "empty rows": CLEAN.replace("\nOslo", "\n\n  \nOslo") + "\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "footer": CLEAN + "Total,12,1243.75\nSource: a survey\n",
    "joined files": CLEAN.replace("Nice", "town,size,price\nNice"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    assert read(SAVED[name]).to_dict("list") == EXPECTED


def test_quoted_names_and_cells_may_have_line_breaks():
    frame = read('town;"size\nin m2";price\n"Köln\n\nOst";3;1\n"Oslo\n\nVest";4;2\n')
    expected = {"town": ["Köln\n\nOst", "Oslo\n\nVest"], "size\nin m2": [3, 4], "price": [1, 2]}
    assert frame.to_dict("list") == expected


def test_parquet_and_xlsx_read_the_same(capsys):
    pd.DataFrame(EXPECTED).set_index("town").to_parquet("table.parquet")
    book = openpyxl.Workbook()
    for row in (["Houses"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)):
        book.active.append(row)
    book.create_sheet("Notes")
    book.save("table.xlsx")
    for name in ("table.parquet", "table.xlsx"):
        assert to_frame(read_table(Path(name), LIMITS)).to_dict("list") == EXPECTED
    assert "Only 'Sheet' was read" in capsys.readouterr().err


def test_a_sheet_s_dates_errors_and_formulas_without_a_saved_value():
    book = openpyxl.Workbook()
    book.active.append(["day", "ratio", "sum", "count"])
    book.active.append([pd.Timestamp("2024-01-02 09:30"), "#DIV/0!", "=1+1", 0])
    book.active.calculate_dimension = lambda: "A1:A1"  # as some programs declare it
    book.save("table.xlsx")
    cells = read_table(Path("table.xlsx"), LIMITS, header=True).cells
    assert cells.to_numpy().tolist() == [["2024-01-02 09:30:00", "#DIV/0!", "", "0"]]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("57.32K", 57320),
        ("1.5 M", 1.5e6),
        ("(2.5)", -2.5),
        ("\u22122.5 €", -2.5),
        ("1'234.5", 1234.5),
        ("12,34,567.5", 1234567.5),
        ("1\u00a0234,5", 1234.5),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("12.5%", 0.125),
        ("\uff11\uff12", 12),
        ("?", np.nan),
        ("#N/A", np.nan),
    ],
)
def test_numbers_in_any_dress(cell, value):
    np.testing.assert_equal(read(f"a;b\n1;2\n3;{cell}\n")["b"].tolist(), [2, value])


def test_a_doubtful_mark_is_settled_by_another_column_or_the_option():
    assert read("a;b\n1.234;0,5\n")["a"].tolist() == [1234]
    with pytest.raises(DataError, match=r"row 2, column 'a': '1\.234'.*decimal=comma"):
        read("a;b\n1.234;5\n")
    assert read("a;b\n1.234;5\n", decimal="point")["a"].tolist() == [1.234]


def test_whether_there_is_a_header():
    assert read("2,?,x\n1,3.5,y\n2,4,x\n").shape == (3, 3)
    assert list(read("day,7203,6758\n2024-01-04,1,2\n2024-01-05,3,4\n")) == ["day", "7203", "6758"]
    assert list(read("colour,shape\nred,round\n")) == ["colour", "shape"]
    assert len(read("colour,shape\nred,round\n", header=False)) == 2
    assert list(read("1,2,2\n4,5,6\n", header=True)) == ["1", "2", "2.1"]


def test_rows_keep_the_numbers_that_an_editor_shows():
    assert read('Title\n\na,b,c\n1,2,"two\nlines"\n\n3,4,x\n').index.tolist() == [4, 7]
    assert read("Title\n\na,b,c\n1,2,x\n\n3,4,x\n").index.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4: it has 3 cells"),
        ("a,b\n1,2,5\n3,4,5\n", "row 2: it has 3 cells, but the header has 2"),
        ('a,b\n1,2\n3,"4\n5,6\n', "row 3: a quotation mark"),
        ("a,b\n" + "1,2\n" * 51, "limit of 50 rows"),
        ("a," * 20 + "\n", "limit of 10 columns"),
        (gzip.compress(b"1" * 2_000_000), "limit of 1 MB"),
        (gzip.compress(CLEAN.encode())[:-9], "incomplete gzip"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
        (b"PAR1 cut short", "no Parquet file"),
        (b"PK\x03\x04 cut short", "no xlsx workbook"),
        ("<!DOCTYPE html><p>Too many requests", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_gets_its_cause(content, message):
    with pytest.raises(DataError, match=rf"table\.csv.*{message}"):
        read(content)


def test_written_text_stays_text_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=name": ["=1+1", "0700", "MAR1", "a;@b", "BRK-B", None], "x": -1.5})
    lines = csv_bytes(frame).decode().splitlines()
    assert lines[0] == "'=name,x"
    assert lines[1:] == [f"{c},-1.5" for c in ("'=1+1", "'0700", "'MAR1", "a;'@b", "BRK-B", "")]


def test_bytes_in_parquet_are_decoded_and_hashes_do_no_harm():
    names = ["Köln €".encode("cp1252"), None]
    pd.DataFrame({"name": names, "hash": [b"\0\x81\xff\x01", b"\x02\x90"]}).to_parquet("a.parquet")
    assert read_table(Path("a.parquet"), LIMITS).cells[0].tolist() == ["Köln €", ""]
    pd.DataFrame({"name": [b"\xa3\xf3d\x9f", None]}).to_parquet("b.parquet")
    assert read_table(Path("b.parquet"), LIMITS, None, "cp1250").cells[0].tolist() == ["Łódź", ""]
