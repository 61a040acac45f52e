"""Write an agent as one ONNX file: `python -m entry.export run=DIR out=agent.onnx`."""

import sys

from entry._exits import plain_exits
from pipeline.commands.export.options import ExportOptions
from pipeline.commands.options import command_options


def main() -> None:
    with plain_exits():
        options = command_options("export", ExportOptions, sys.argv[1:])
        from pipeline.commands.export.command import export

        export(options)


if __name__ == "__main__":
    main()
