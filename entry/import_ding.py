"""Convert a DI-engine config: `python -m entry.import_ding file=FILE.py out=FILE.yaml`."""

import sys

from entry._exits import plain_exits
from pipeline.commands.import_ding.options import ImportDingOptions
from pipeline.commands.options import command_options


def main() -> None:
    with plain_exits():
        options = command_options("import_ding", ImportDingOptions, sys.argv[1:])
        from pipeline.commands.import_ding.command import import_ding

        import_ding(options)


if __name__ == "__main__":
    main()
