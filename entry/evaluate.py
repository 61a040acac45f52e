"""Score, watch or record a saved agent: `python -m entry.evaluate run=DIR video=out.mp4`."""

import sys

from entry._command import run_command
from pipeline.commands.evaluate.options import EvaluateOptions


def main() -> None:
    run_command("evaluate", EvaluateOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
