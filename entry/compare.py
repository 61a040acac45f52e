"""Curves and statistics over seeds: `python -m entry.compare runs=[DIR,...] out=page.html`."""

import re
import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.compare.options import CompareOptions


def main(arguments: Sequence[str]) -> None:
    # One folder needs no brackets.
    words = [re.sub(r"^runs=(?!\[)(.*)", r"runs=[\1]", word) for word in arguments]
    run_command("compare", CompareOptions, words)


if __name__ == "__main__":
    main(sys.argv[1:])
