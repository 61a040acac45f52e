"""A short run of the fuzzer, and the faults that longer ones found."""

import random
import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.mutations import mutated
from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from tests.support.rig import command


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a cap on the address space")
def test_a_damaged_file_is_read_or_refused_by_name():
    from benchmarks.fuzz_tables import samples

    for name, data in samples().items():
        Path(name).write_bytes(data)
        assert read_prices(name)["close"].tolist() == [1000.25 + i for i in range(40)], name
    # In a process of its own: a fork of this one could inherit a lock that a thread holds.
    done = command("--cases", 40, cwd=".", module="benchmarks.fuzz_tables")
    counts = dict(re.findall(r"\| (\w+) +\| +(\d+)", done.stdout))
    assert done.returncode == 0 and int(counts["read"]) + int(counts["refused"]) == 40


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n"])
def test_the_seed_decides_a_mutation(data):
    first, second = ([mutated(data, random.Random(i)) for i in range(50)] for _ in range(2))
    assert first == second and len(set(first)) > 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,close\n2024-01-02,1.5\n2024-01-03,1\u06633.5\n", "row 3.*is not a number"),
        ("date,close\n1705017600,1\n170527\u0663800,1\n1705017700,1\n", "row 3.*is not a date"),
        ("date,index\n2024-01-02,1\n", "no column of prices"),
    ],
)
def test_a_rare_fault_names_its_place(text, message):
    Path("X.csv").write_text(text, encoding="utf-8")
    with pytest.raises(PacelineError, match=rf"X\.csv.*{message}"):
        read_prices("X.csv")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_jump_beyond_any_float_gets_our_message_alone():
    Path("X.csv").write_text("date,close\n2024-01-02,1e-320\n2024-01-03,5\n")
    assert read_prices("X.csv", jumps="keep")["close"].tolist() == [1e-320, 5]
    with pytest.raises(PacelineError, match="row 3: X goes from"):
        read_prices("X.csv")


def test_a_parquet_footer_at_odds_with_itself_does_not_end_the_process():
    data = pd.DataFrame({"close": [1.5]}).to_parquet()
    optional, required = b"\x25\x02\x18\x05close", b"\x25\x00\x18\x05close"
    assert optional in data  # the column's statistics go on counting its nulls
    Path("X.parquet").write_bytes(data.replace(optional, required))
    with pytest.raises(PacelineError, match=r"X\.parquet is damaged"):
        read_prices("X.parquet")
