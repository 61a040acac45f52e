"""Score, watch or record a saved agent: `python -m entry.evaluate run=DIR video=out.mp4`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.evaluate.options import EvaluateOptions


def main(arguments: Sequence[str]) -> None:
    run_command("evaluate", EvaluateOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
