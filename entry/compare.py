"""Curves and statistics over seeds: `python -m entry.compare runs=[DIR,...] out=page.html`."""

import re
import sys

from entry._command import run_command
from pipeline.commands.compare.options import CompareOptions


def main() -> None:
    # One folder needs no brackets.
    arguments = [re.sub(r"^runs=(?!\[)(.*)", r"runs=[\1]", word) for word in sys.argv[1:]]
    run_command("compare", CompareOptions, arguments)


if __name__ == "__main__":
    main()
