"""Run a trading agent through its test period: `python -m entry.backtest run=DIR out=DIR`."""

import sys

from entry._exits import plain_exits
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.commands.options import command_options


def main() -> None:
    with plain_exits():
        config = command_options("backtest", BacktestOptions, sys.argv[1:])
        from pipeline.commands.backtest.command import (
            backtest,  # slow, so after the options have passed
        )

        backtest(config)


if __name__ == "__main__":
    main()
