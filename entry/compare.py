"""Curves and statistics over seeds: `python -m entry.compare runs=[DIR,...] out=page.html`."""

import re
import sys

from entry._exits import plain_exits
from pipeline.commands.compare.options import CompareOptions
from pipeline.commands.options import command_options


def main() -> None:
    with plain_exits():
        # One folder needs no brackets.
        arguments = [re.sub(r"^runs=(?!\[)(.*)", r"runs=[\1]", word) for word in sys.argv[1:]]
        options = command_options("compare", CompareOptions, arguments)
        from pipeline.commands.compare.command import compare

        compare(options)


if __name__ == "__main__":
    main()
