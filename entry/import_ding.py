"""Convert a DI-engine config: `python -m entry.import_ding file=FILE.py out=FILE.yaml`."""

import sys

from entry._command import run_command
from pipeline.commands.import_ding.options import ImportDingOptions


def main() -> None:
    run_command("import_ding", ImportDingOptions, sys.argv[1:])


if __name__ == "__main__":
    main()
