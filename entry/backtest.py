"""Run a trading agent through its test period: `python -m entry.backtest run=DIR out=DIR`."""

import sys

from entry._command import run_command
from pipeline.commands.backtest.options import BacktestOptions


def main() -> None:
    run_command("backtest", BacktestOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
