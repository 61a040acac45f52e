"""Write an agent as one ONNX file: `python -m entry.export run=DIR out=agent.onnx`."""

import sys

from entry._command import run_command
from pipeline.commands.export.options import ExportOptions


def main() -> None:
    run_command("export", ExportOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
