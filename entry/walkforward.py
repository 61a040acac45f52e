"""Train and test window by window: `python -m entry.walkforward out=DIR env.data=FILE`."""

import functools
import sys
from dataclasses import fields

from entry._command import plain_exits
from entry._training import split_config_dir, sweep
from pipeline.commands.options import command_options
from pipeline.commands.sweep.plan import with_ready_plugins
from pipeline.commands.walkforward.options import WalkforwardOptions


def main() -> None:
    with plain_exits():
        config_dir, words = split_config_dir(sys.argv[1:])
        keys = {field.name for field in fields(WalkforwardOptions)}
        own = [word for word in words if word.partition("=")[0] in keys or word.startswith("-")]
        options = command_options("walkforward", WalkforwardOptions, own)
        training = with_ready_plugins([word for word in words if word not in own])
        from pipeline.commands.walkforward.command import walkforward  # slow to import

        resuming = functools.partial(sweep, config_dir=config_dir, resuming=True)
        walkforward(options, training, config_dir, resuming)


if __name__ == "__main__":
    main()
