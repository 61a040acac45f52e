"""Convert a DI-engine config: `python -m entry.import_ding file=FILE.py out=FILE.yaml`."""

import sys
from collections.abc import Sequence

from entry._command import run_command
from pipeline.commands.import_ding.options import ImportDingOptions


def main(arguments: Sequence[str]) -> None:
    run_command("import_ding", ImportDingOptions, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
