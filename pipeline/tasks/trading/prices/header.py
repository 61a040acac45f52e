"""A file's header, under the names that the option `columns` gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipeline.errors import suggest
from pipeline.tasks.tables.table import DataError, Table
from pipeline.tasks.trading.options import Columns
from pipeline.tasks.trading.prices.checks import contradiction, swapped_ends
from pipeline.tasks.trading.prices.guessing import columns_hint
from pipeline.tasks.trading.prices.names import BAR_FIELDS, FIELDS, SKIP, find_fields, same_name
from pipeline.tasks.trading.prices.sample import Sample


def field_row(header: list[list[str]]) -> list[str]:
    """The row that names the fields, and not their tickers or units."""

    def score(row: list[str]) -> tuple[int, int]:
        fields = find_fields(row)
        return sum(len(fields.get(field, [])) for field in BAR_FIELDS), len(set(row) - {""})

    return max(header, key=score)


def with_field_row(table: Table) -> Table:
    return replace(table, header=[field_row(table.header)] if table.header else [])


def given_header(table: Table, columns: Columns, decimal: str | None) -> list[list[str]]:
    if isinstance(columns, Mapping):
        for field in columns:
            if field not in FIELDS:
                raise DataError(f"columns: there is no field '{field}'. {suggest(field, FIELDS)}")
    elif columns:
        names = ["" if name == SKIP else str(name or "") for name in columns]
        _require_fit(with_field_row(table), names, decimal)
        return [names]
    if not table.header:
        raise DataError(
            f"{table.path}, row {table.cells.index[0]}: the data begins with no header above it. "
            + columns_hint(table, decimal)
        )
    return table.header


def named_columns(table: Table, wanted: str, option: str) -> list[int]:
    found = [column for column, name in enumerate(table.names) if same_name(name, wanted)]
    if not found:
        advice = suggest(wanted, set(table.names[:30]))
        raise DataError(f"{option}: {table.path} has no column '{wanted}'. {advice}")
    return found


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(repr(name[:30]) for name in names[:most]) + more


def _require_fit(table: Table, names: list[str], decimal: str | None) -> None:
    advice = "To go by the file's own header, set the option columns=[]."
    if len(names) != (width := table.cells.shape[1]):
        advice = advice if table.header else columns_hint(table, decimal)
        raise DataError(f"columns has {len(names)} names, but {table.path} has {width}. {advice}")
    for given, own in zip(names, table.names, strict=True):
        meant, found = (find_fields([name]).keys() & BAR_FIELDS for name in (given, own))
        if meant and found and meant != found and not _header_is_wrong(table, decimal):
            raise DataError(f"columns has '{given}' where {table.path} has '{own}'. {advice}")


def _header_is_wrong(table: Table, decimal: str | None) -> bool:
    fields = {field: found[0] for field, found in find_fields(table.names).items()}
    date, time = fields.get("date", 0), fields.get("time")
    sample = Sample(table, decimal, date, None if time == date else time, fields.get("ticker"))
    return bool(contradiction(sample, fields) or swapped_ends(sample, fields))
