"""Reads damaged CSV, gzip, Parquet and xlsx files under caps on memory and time. Linux only.

Each case must end in a result, or in a short PacelineError that names the file. The seed and a
case's number decide its bytes, so `--first N --cases 1` repeats case N.
"""

import argparse
import functools
import gzip
import io
import logging
import random
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.fuzzing import GOOD, attempt, capped, report
from benchmarks.mutations import mutated
from pipeline.tasks.dataprep.loading import Source, load
from pipeline.tasks.trading import read_prices


@functools.cache
def samples() -> dict[str, bytes]:
    days = pd.date_range("2024-01-01", periods=20)
    long = pd.DataFrame({"date": days.repeat(2), "ticker": ["A", "Ö"] * 20})
    long = long.assign(open=1010.5, close=[1000.25 + i for i in range(40)], volume=range(40))
    wide = long.pivot(index="date", columns="ticker")
    zoned = long.assign(date=long["date"].dt.strftime("%b %d, %Y 9:30 PM +01:00"))
    epochs = long.assign(date=long["date"].astype("M8[s]").astype(int), time="093000")
    german = long.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    nested = long.assign(tags=[["a", "b"]] * 40, raw=b"id").astype({"ticker": "category"})
    delta = {"use_dictionary": False, "column_encoding": {"ticker": "DELTA_BYTE_ARRAY"}}
    book = io.BytesIO()
    long.to_excel(book, index=False)
    parts = _unzipped(book.getvalue())
    parts["docProps/core.xml"] = b"<coreProperties/>"  # it held the time of day
    return {
        "long.csv": long.to_csv(index=False).encode(),
        "wide.csv": wide.to_csv().encode(),
        "zoned.csv": zoned.to_csv(index=False).encode(),
        "epochs.csv": epochs.to_csv(index=False, sep="\t").encode(),
        "german.csv": f"Kurse\n\n{german}Quelle: Börse\n".encode("cp1252"),
        "utf16.csv": german.encode("utf-16"),
        "long.csv.gz": gzip.compress(long.to_csv(index=False).encode(), mtime=0),
        "nested.parquet": nested.to_parquet(compression=None),
        "wide.parquet": wide.to_parquet(),
        "delta.parquet": long.to_parquet(compression=None, row_group_size=25, **delta),
        "long.xlsx": _zipped(parts),
    }


def damaged(seed: int, case: int) -> tuple[str, bytes]:
    """An archive is mostly damaged inside, or else its checksum would catch nearly every case."""
    rng = random.Random(f"{seed} {case}")
    name = rng.choice([*samples(), "long.xlsx", "long.xlsx"])
    data, inside = samples()[name], rng.random() < 0.75
    if inside and name.endswith(".gz"):
        return name, gzip.compress(mutated(gzip.decompress(data), rng), mtime=0)
    if inside and name.endswith(".xlsx"):
        parts = _unzipped(data)
        part = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * len(parts)])
        return name, _zipped(parts | {part: mutated(parts[part], rng)})
    return name, mutated(data, rng)


def fuzz(seed: int, cases: range) -> Iterator[tuple[int, str]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, data in samples().items():  # so that every import is done before the cap
            _outcome(folder, name, data)
        yield from capped(lambda case: _outcome(folder, *damaged(seed, case)), cases)


def _outcome(folder: str, name: str, data: bytes) -> str:
    """The price reader's, unless the reader for data preparation fails."""
    (path := Path(folder, name)).write_bytes(data)
    prices = attempt(lambda: read_prices(path), name)
    table = attempt(lambda: load(Source(path, "close"), test_share=0.2), name)
    return prices if table in GOOD else table


def _unzipped(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _zipped(parts: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    report(fuzz(options.seed, range(options.first, options.first + options.cases)))


if __name__ == "__main__":
    main()
