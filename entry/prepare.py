"""Prepare a table for a model: `python -m entry.prepare table=FILE target=COLUMN out=DIR`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.prepare.options import PrepareOptions


def main(arguments: Sequence[str]) -> None:
    run_command("prepare", PrepareOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
