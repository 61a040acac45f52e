"""Convert a DI-engine config: `python -m entry.import_ding file=FILE.py out=FILE.yaml`."""

import sys

from entry._exits import plain_exits
from pipeline.config.commands import command_options
from pipeline.config.options import ImportDingOptions


def main() -> None:
    with plain_exits():
        options = command_options("import_ding", ImportDingOptions, sys.argv[1:])
        from pipeline.commands.import_ding import import_ding

        import_ding(options)


if __name__ == "__main__":
    main()
