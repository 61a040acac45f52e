"""Train and test window by window: `python -m entry.walkforward out=DIR env.data=FILE`."""

import sys
from collections.abc import Sequence
from dataclasses import fields

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from entry._command import plain_exits
from entry._training import split_config_dir
from pipeline.commands.options import command_options
from pipeline.commands.sweep.plan import with_ready_plugins
from pipeline.commands.walkforward.options import WalkforwardOptions
from pipeline.config.explain import explain
from pipeline.config.overrides import check_overrides


def main(arguments: Sequence[str]) -> None:
    with plain_exits():
        config_dir, words = split_config_dir(arguments)
        check_overrides(words)
        keys = {field.name for field in fields(WalkforwardOptions)}
        own = [word for word in words if word.partition("=")[0] in keys or word.startswith("-")]
        options = command_options("walkforward", WalkforwardOptions, own)
        training = with_ready_plugins([word for word in words if word not in own])
        from pipeline.commands.walkforward.command import walkforward  # slow to import

        try:
            walkforward(options, training, config_dir)
        except (HydraException, OmegaConfBaseException) as error:
            raise explain(error) from None


if __name__ == "__main__":
    main(sys.argv[1:])
