"""Prepare a table for a model: `python -m entry.prepare table=FILE target=COLUMN out=DIR`."""

import sys

from entry._exits import plain_exits
from pipeline.config.commands import command_options
from pipeline.config.prepare import PrepareOptions


def main() -> None:
    with plain_exits():
        options = command_options("prepare", PrepareOptions, sys.argv[1:])
        from pipeline.commands.prepare import prepare  # slow, so after the options have passed

        prepare(options)


if __name__ == "__main__":
    main()
