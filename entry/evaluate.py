"""Score, watch or record a saved agent: `python -m entry.evaluate run=DIR video=out.mp4`."""

import sys

from entry._exits import plain_exits
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.options import command_options


def main() -> None:
    with plain_exits():
        options = command_options("evaluate", EvaluateOptions, sys.argv[1:])
        from pipeline.commands.evaluate.command import evaluate

        evaluate(options)


if __name__ == "__main__":
    main()
