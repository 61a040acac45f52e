"""Print a trading agent's next orders: `python -m entry.orders run=DIR data=FILE cash=N`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.orders.options import OrdersOptions


def main(arguments: Sequence[str]) -> None:
    run_command("orders", OrdersOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
