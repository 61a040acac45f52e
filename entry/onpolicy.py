"""Train with PPO, A2C or PG: `python -m entry.onpolicy env=ant policy=ppo seed=0`."""

import sys
from collections.abc import Sequence

from entry._command import plain_exits
from entry._training import train_from_command_line


def main(arguments: Sequence[str]) -> None:
    with plain_exits():
        train_from_command_line("entry.onpolicy", arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
