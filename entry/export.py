"""Write an agent as one ONNX file: `python -m entry.export run=DIR out=agent.onnx`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.export.options import ExportOptions


def main(arguments: Sequence[str]) -> None:
    run_command("export", ExportOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
