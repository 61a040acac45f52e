"""Steps a second of the trading envs, and the time and memory that prices take to load.

python -m benchmarks.trading
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import print_table
from pipeline.tasks.trading import read_prices

TICKERS, ENVS, SECONDS = 30, 128, 2.0


def write_minute_bars(path: Path, rows: int) -> None:
    """A long CSV of random walks, a ticker at a time."""
    generator, bars = np.random.default_rng(0), -(-rows // TICKERS)
    dates = pa.array(pd.date_range("2020-01-01", periods=bars, freq="min", unit="s")).cast("string")
    with path.open("wb") as file:
        for ticker in range(TICKERS):
            close = 100 * np.exp(generator.normal(0, 5e-4, bars).cumsum())
            prices = {"open": np.append(100, close[:-1]), "high": close + 0.1, "low": close - 0.1}
            table = pa.table(
                {"date": dates, "ticker": pa.repeat(f"T{ticker}", bars)}
                | {name: values.round(2) for name, values in (prices | {"close": close}).items()}
                | {"volume": generator.integers(1, 100_000, bars)}
            )
            options = pyarrow.csv.WriteOptions(include_header=not ticker, quoting_style="none")
            pyarrow.csv.write_csv(table, file, options)


def steps_a_second(env: gym.Env | gym.vector.VectorEnv) -> float:
    """Of CPU time, with random actions, resets included."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(100)]
    steps, started = 0, time.process_time()
    while time.process_time() - started < SECONDS:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if isinstance(env, gym.Env) and (terminated or truncated):
                env.reset()
        steps += len(actions) * getattr(env, "num_envs", 1)
    return steps / (time.process_time() - started)


def load(path: Path) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the process grew at its peak."""
    before, started = psutil.Process().memory_info().rss, time.process_time()
    read_prices(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB
    return time.process_time() - started, (peak - before) / 1e6


def results(folder: Path, sizes: list[float]) -> Iterator[tuple[str, str]]:
    path = folder / "prices.csv"
    write_minute_bars(path, 3000 * TICKERS)
    for name in ("Stocks-v0", "LimitOrders-v0"):
        single = steps_a_second(gym.make(name, data=path).unwrapped)
        vector = steps_a_second(gym.make_vec(name, ENVS, data=path))
        yield f"`{name}`, single", f"{single:,.0f} steps/s"
        yield f"`{name}`, {ENVS} envs", f"{vector:,.0f} steps/s ({vector / single:.0f}×)"
    for rows in map(int, sizes):
        write_minute_bars(path, rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, megabytes = fresh.submit(load, path).result()
        size = f"{rows:,} rows ({path.stat().st_size / 1e6:,.0f} MB of CSV)"
        yield f"`read_prices`, {size}", f"{seconds:.1f} s, {megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="*", default=[1e6, 1e7])
    sizes = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        print_table([f"On {TICKERS} tickers", "One core"], results(Path(folder), sizes))


if __name__ == "__main__":
    main()
