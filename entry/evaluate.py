"""Score, watch or record a saved agent: `python -m entry.evaluate run=DIR video=out.mp4`."""

import sys

from entry._exits import plain_exits
from pipeline.config.commands import command_options
from pipeline.config.options import EvaluateOptions


def main() -> None:
    with plain_exits():
        options = command_options("evaluate", EvaluateOptions, sys.argv[1:])
        from pipeline.commands.evaluate.command import evaluate

        evaluate(options)


if __name__ == "__main__":
    main()
