"""Clone demonstrations: `python -m entry.imitate data=MINARI_ID out=DIR env=hopper`."""

import sys
from collections.abc import Sequence
from dataclasses import fields

from entry._command import plain_exits
from entry._training import split_config_dir
from pipeline.commands.imitate.options import ImitateOptions
from pipeline.commands.options import command_options
from pipeline.config.overrides import check_overrides


def main(arguments: Sequence[str]) -> None:
    with plain_exits():
        config_dir, words = split_config_dir(arguments)
        check_overrides(words)
        keys = {field.name for field in fields(ImitateOptions)}
        own = [word for word in words if word.partition("=")[0] in keys or word.startswith("-")]
        options = command_options("imitate", ImitateOptions, own)
        training = [word for word in words if word not in own]
        from pipeline.commands.imitate.command import describe, imitate  # slow to import

        print(describe(imitate(options, training, config_dir)))


if __name__ == "__main__":
    main(sys.argv[1:])
