"""Reads damaged CSV, gzip, Parquet and xlsx files under caps on memory and time. Linux only.

Each case must end in a result, or in a short PacelineError that names the file. The seed and a
case's number decide its bytes, so `--first N --cases 1` repeats case N.
"""

import argparse
import collections
import contextlib
import functools
import gzip
import io
import logging
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.measure import print_table
from benchmarks.mutations import mutated
from pipeline.errors import PacelineError
from pipeline.tasks.dataprep.loading import Source, load
from pipeline.tasks.trading import read_prices

MEMORY_BYTES = 1_000_000_000  # of address space, beyond what the worker starts with
CPU_SECONDS, WALL_SECONDS = 10, 120
MESSAGE_CHARACTERS = 1000
GOOD = ("read", "refused")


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
    """Each case's outcome. A worker that dies takes one case with it, and is replaced."""
    context, case = multiprocessing.get_context("fork"), cases.start
    with tempfile.TemporaryDirectory() as folder:
        for name, data in samples().items():  # so that every import is done before the cap
            _outcome(Path(folder, name), data)
        while case < cases.stop:
            receiver, sender = context.Pipe(duplex=False)
            arguments = sender, Path(folder), seed, range(case, cases.stop)
            worker = context.Process(target=_work, args=arguments, daemon=True)
            worker.start()
            sender.close()
            with receiver, contextlib.suppress(EOFError):
                while True:
                    yield case, receiver.recv()
                    case += 1
            worker.join()
            if case < cases.stop:
                late = worker.exitcode in (-signal.SIGPROF, -signal.SIGALRM)
                yield case, "out of time" if late else f"died with code {worker.exitcode}"
                case += 1


def _work(sender: Connection, folder: Path, seed: int, cases: range) -> None:
    cap = psutil.Process().memory_info().vms + MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's mean nothing to a user
    for case in cases:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # unhandled, so it also ends a C loop
        signal.alarm(WALL_SECONDS)
        name, data = damaged(seed, case)
        sender.send(_outcome(folder / name, data))


def _outcome(path: Path, data: bytes) -> str:
    """The price reader's, unless the reader for data preparation fails."""
    path.write_bytes(data)
    prices = _attempt(path, lambda: read_prices(path))
    table = _attempt(path, lambda: load(Source(path, "close"), test_share=0.2))
    return prices if table in GOOD else table


def _attempt(path: Path, read: Callable[[], object]) -> str:
    try:
        read()
    except PacelineError as error:
        message = str(error)
        if isinstance(error.__context__, MemoryError):
            return "out of memory"  # the message is clear, but no case is that large
        clear = path.name in message and len(message) <= MESSAGE_CHARACTERS
        return "refused" if clear else f"unclear: {message[:100]!r}"
    except Exception as error:
        ours = [f for f in traceback.extract_tb(error.__traceback__) if "pipeline" in f.filename]
        return f"{error!r:.100} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return "read"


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
    parser.add_argument("--keep", type=Path, help="a folder for the files that fail")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    found = collections.defaultdict(list)
    for case, outcome in fuzz(options.seed, range(options.first, options.first + options.cases)):
        found[outcome].append(case)
        if options.keep and outcome not in GOOD:
            name, data = damaged(options.seed, case)
            options.keep.mkdir(parents=True, exist_ok=True)
            (options.keep / f"{case}-{name}").write_bytes(data)
    rows = [(outcome, len(cases), cases[0]) for outcome, cases in found.items()]
    print_table(["Outcome", "Cases", "First case"], rows)
    sys.exit(any(outcome not in GOOD for outcome in found))


if __name__ == "__main__":
    main()
