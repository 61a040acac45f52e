"""Run a trading agent through its test period: `python -m entry.backtest run=DIR out=DIR`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.backtest.options import BacktestOptions


def main(arguments: Sequence[str]) -> None:
    run_command("backtest", BacktestOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
