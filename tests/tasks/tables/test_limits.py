"""Large tables are refused before they are built, and odd ones cost no more than plain ones."""

import gzip
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.errors import PacelineError
from pipeline.system import machine
from pipeline.tasks.tables import delimited, grid, numbers, reading, workbook
from pipeline.tasks.tables.reading import read_table
from pipeline.tasks.tables.table import DataError, Limits
from pipeline.tasks.trading import read_prices
from tests.support import tables

LIMITS = Limits(rows=1000, columns=10, megabytes=1, cells=3000)
LONG = "x" * 2000  # 500 of them are the limit of 1 MB


def saved(content):
    path = Path("table.csv")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def parquet(column, **options):
    pq.write_table(pa.table({"a": column}), "table.parquet", compression="zstd", **options)
    return Path("table.parquet")


def refused(path, limit, limits=LIMITS):
    with pytest.raises(DataError, match=rf"{path.name} .*over the limit of {limit}"):
        read_table(path, limits)


@pytest.fixture
def spy(monkeypatch):
    def watch(owner, name):
        monkeypatch.setattr(owner, name, mock := Mock(wraps=getattr(owner, name)))
        return mock

    return watch


@pytest.fixture
def nothing_built(monkeypatch):
    monkeypatch.setattr(grid.Grid, "add", lambda *_: pytest.fail("cells were collected"))
    monkeypatch.setattr(pq.ParquetFile, "read", lambda *_, **__: pytest.fail("the file was read"))


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
REPEATED = {
    "dictionary": (pa.array([LONG] * 501), {}),
    "row groups": (pa.array([LONG] * 501), {"row_group_size": 100}),
    "category": (pa.array([LONG] * 501).dictionary_encode(), {}),
    "shared prefixes": (pa.array([LONG] * 501), DELTA),
    "fixed size": (pa.array([LONG.encode()] * 501, pa.binary(2000)), {}),
    "json": (pa.array([LONG] * 501, pa.json_()), {}),
    "list": (pa.array([[LONG] * 3] * 167), {}),
    "struct": (pa.array([{"n": 1, "text": LONG}] * 501), {}),
    "map": (pa.array([[("k", LONG)]] * 501, pa.map_(pa.string(), pa.string())), {}),
}


@pytest.mark.parametrize("name", REPEATED)
def test_parquet_text_counts_as_decoded(name, nothing_built):
    column, options = REPEATED[name]
    refused(parquet(column, **options), "1 MB")


@pytest.mark.parametrize("name", REPEATED)
def test_parquet_text_within_the_limit_is_read(name):
    column, options = REPEATED[name]
    cells = read_table(parquet(column, **options), replace(LIMITS, megabytes=2)).cells[0]
    assert len(cells) == len(column) and LONG in cells.iloc[-1]


@pytest.mark.parametrize("options", [{}, DELTA])
def test_one_long_cell_in_parquet_counts_once(options):
    cells = read_table(parquet([LONG * 100, None, *["a"] * 998], **options), LIMITS).cells[0]
    assert cells.str.len().sum() == 200_998


def test_parquet_runs_and_lists_count_as_cells(nothing_built):
    refused(parquet(pa.nulls(1001, pa.int8())), "1,000 rows")
    refused(parquet([[0] * 3001]), "3,000 cells")


def test_gzip_is_measured_without_being_kept():
    path = saved(gzip.compress(b"1,2\n" * 1_000_000) * 10)  # its trailer owns up to 4 MB of 40
    tracemalloc.start()
    try:
        refused(path, "20 MB", replace(LIMITS, megabytes=20))
        table = read_table(saved(gzip.compress(b"a,b\n1,2\n")), replace(LIMITS, megabytes=2000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert table.cells.to_numpy().tolist() == [["1", "2"]] and peak < 15e6


def test_a_csv_is_refused_before_it_is_split(nothing_built):
    refused(saved("a,b\n" + '1,"2\n3"\n' * 1001), "1,000 rows")
    refused(saved("a,b,c,d\n" + "1,2,3,4\n" * 751), "3,000 cells")
    refused(saved("a,b,c,d\n" + "1,2,3,4\n" * 200 + "1\n" * 551), "3,000 cells")
    refused(saved("a,b\n1,2\n" + "\n" * 3000), "3,000 cells")
    refused(saved("a,b\n1,2\n3," + "4" * 16_000_000), "16 MB", replace(LIMITS, megabytes=20))


def test_empty_lines_and_breaks_in_cells_are_no_rows():
    table = read_table(saved("a,b\n" + '1,"x,\ny,\nz"\n\n' * 1000), LIMITS)
    assert table.cells.shape == (1000, 2) and table.cells.index[-1] == 3998
    assert len(read_table(saved("a,b,c\n" + "1,2,3\n" * 1000), LIMITS).cells) == 1000
    assert len(read_table(saved("a,b\n1,2\n" + ",\n" * 1200), LIMITS).cells) == 1


def test_a_table_must_fit_in_the_free_memory(monkeypatch, nothing_built):
    monkeypatch.setattr(machine, "available_memory", lambda: 7999)  # 1,000 cells take 8,000
    for path in (parquet([1] * 1000), saved("a\n" + "1\n" * 1000)):
        with pytest.raises(PacelineError, match=f"Reading {path} needs at least"):
            read_table(path, LIMITS)


def test_running_out_of_memory_names_the_file(monkeypatch):
    monkeypatch.setattr(reading, "split_header", Mock(side_effect=MemoryError))
    with pytest.raises(DataError, match=r"table\.csv needs more memory than is free"):
        read_table(saved("a,b\n1,2\n"), LIMITS)


@pytest.mark.parametrize(("cell", "rows"), [("XFD1", [2, 3]), ("B1048576", [2, 3, 1048576])])
def test_a_stray_cell_in_a_sheet_costs_one_row_or_column(cell, rows, spy):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [3, 4]):
        book.active.append(row)
    book.active[cell] = "note" if cell == "XFD1" else 5
    book.save("table.xlsx")
    split = spy(reading, "split_header")
    cells = read_table(Path("table.xlsx"), LIMITS).cells
    assert cells.iloc[:2, :2].to_numpy().tolist() == [["1", "2"], ["3", "4"]]
    assert cells.index.tolist() == rows
    assert split.call_args.args[0].shape == ((3, 4) if cell == "XFD1" else (4, 2))


def test_a_row_number_far_down_is_not_counted_up_to():
    rows = "".join(f'<row r="{n}"><c><v>7</v></c></row>' for n in (1, 10**12))
    refused(tables.workbook(rows), "1,048,576 rows")


def test_the_empty_cells_before_a_far_column_are_limited(monkeypatch):
    monkeypatch.setattr(workbook, "_MOST_EMPTY_CELLS", 2 * 16_383 - 1)
    rows = "".join(f'<row><c r="XFD{n}"><v>7</v></c></row>' for n in (1, 2))
    refused(tables.workbook(rows), "32,765 empty cells")


@pytest.mark.parametrize(
    "rows",
    [
        '<row r="3"><c><v>1</v></c></row><row r="2"><c><v>2</v></c></row>',
        '<row r="2"><c r="AA2"><v>1</v></c><c r="B2"><v>2</v></c></row>',
    ],
)
def test_cells_that_are_out_of_order_are_not_silently_lost(rows):
    with pytest.raises(DataError, match="row 2: its cells are stored out of order"):
        read_table(tables.workbook(rows), LIMITS)


def test_a_workbook_is_refused_before_it_is_parsed(spy):
    parse = spy(openpyxl, "load_workbook")
    refused(tables.workbook(" " * 11_000_000), "1 MB")
    refused(tables.workbook("", f"<si><t>{LONG}</t></si>" * 600), "1 MB")
    refused(tables.workbook("", "<si><t>a</t></si>" * 3011), "3,000 cells")
    refused(tables.workbook("<row><c><v>1</v></c></row>" * 3011), "3,000 cells")
    refused(tables.workbook("<row/>" * 1_500_000), "[0-9,]+ XML elements")
    with pytest.raises(DataError, match="is no xlsx workbook"):
        read_table(tables.workbook("", method=zipfile.ZIP_BZIP2), LIMITS)
    assert not parse.called


def test_a_shared_string_counts_for_every_cell_that_shows_it(nothing_built):
    rows = '<row><c t="s"><v>0</v></c></row>' * 501
    refused(tables.workbook(rows, f"<si><t>{LONG}</t></si>"), "1 MB")


def test_the_blocks_of_a_sheet_may_fill_different_columns(monkeypatch):
    monkeypatch.setattr(workbook, "_BLOCK_CELLS", 1)
    rows = "".join(f'<row><c r="{cell}"><v>{cell[1]}</v></c></row>' for cell in ("A1", "E2", "A3"))
    cells = read_table(tables.workbook(rows), LIMITS, header=False).cells
    assert cells.to_numpy().tolist() == [["1", ""], ["", "2"], ["3", ""]]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 40)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 0)


@pytest.mark.parametrize(
    ("odd", "at", "last"),
    [("Source: us\n", 300, 301), ("1,2\n", 150, 302), ('1,2,"x\ny"\n', 150, 303)],
)
def test_an_odd_line_slows_only_its_own_block(odd, at, last, small_blocks, spy):
    lines = ["1,2,345\n"] * 300
    lines.insert(at, odd)
    slow = spy(delimited, "_split_irregular")
    cells = read_table(saved("a,b,c\n" + "".join(lines)), LIMITS).cells
    assert (cells[2] == "345").sum() == 300 and cells.index[-1] == last
    assert sum(len(call.args[2]) for call in slow.call_args_list) <= 40 + 11


@pytest.mark.parametrize("before", range(1, 8))
def test_a_quoted_cell_may_cross_the_end_of_a_block(before, small_blocks):
    text = "Title\na,b,c\n" + "1,2,345\n" * before + '6,7,"x\n8,9,y\nz"\n' + "1,2,345\n" * 9
    cells = read_table(saved(text), LIMITS).cells
    assert cells[2].tolist() == ["345"] * before + ["x\n8,9,y\nz"] + ["345"] * 9
    assert cells.index[before : before + 2].tolist() == [before + 3, before + 6]


def test_the_columns_of_a_wide_price_file_are_parsed_together(spy):
    names = ";".join(f"T{i:03}" for i in range(300))
    first, second = ";".join(f"{i},5" for i in range(300)), ";".join(["", *["1,25"] * 299])
    passes = spy(numbers, "_bare")
    bars = read_prices(
        saved(f"date;{names}\n2024-01-02;{first}\n2024-01-03;{second}\n"), jumps="keep"
    )
    assert bars["close"].tolist() == [i + 0.5 for i in range(300)] + [1.25] * 299
    assert bars["ticker"][[0, 299, 300]].tolist() == ["T000", "T299", "T001"]
    assert passes.call_count == 2  # one finds the decimal mark, and one the values
