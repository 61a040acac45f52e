"""Prepare a table for a model: `python -m entry.prepare table=FILE target=COLUMN out=DIR`."""

import sys

from entry._command import run_command
from pipeline.commands.prepare.options import PrepareOptions


def main() -> None:
    run_command("prepare", PrepareOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
