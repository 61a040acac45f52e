"""Prepare a table for a model: `python -m entry.prepare table=FILE target=COLUMN out=DIR`."""

import sys

from entry._exits import plain_exits
from pipeline.commands.options import command_options
from pipeline.commands.prepare.options import PrepareOptions


def main() -> None:
    with plain_exits():
        options = command_options("prepare", PrepareOptions, sys.argv[1:])
        from pipeline.commands.prepare.command import (
            prepare,  # slow, so after the options have passed
        )

        prepare(options)


if __name__ == "__main__":
    main()
