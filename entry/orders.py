"""Print a trading agent's next orders: `python -m entry.orders run=DIR data=FILE cash=N`."""

import sys

from entry._command import run_command
from pipeline.commands.orders.options import OrdersOptions


def main() -> None:
    run_command("orders", OrdersOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
