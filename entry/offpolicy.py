"""Train with DQN or SAC: `python -m entry.offpolicy env=pong policy=dqn`."""

import sys

from entry._command import plain_exits
from entry._training import train_from_command_line


def main() -> None:
    keys = {word.partition("=")[0] for word in sys.argv[1:]}
    continues = "init_from" in keys and not keys & {"env", "env.id"}
    if not continues and not keys & {"resume", "experiment"}:  # these bring their own
        defaults = {"env": "halfcheetah" if "policy=sac" in sys.argv else "pong", "policy": "dqn"}
        keys |= {"env"} if "env.id" in keys else set()  # that alone means env=gym
        missing = [f"{key}={value}" for key, value in defaults.items() if key not in keys]
        # Hydra takes overrides only as one unbroken run of words.
        first = next(
            (i for i, word in enumerate(sys.argv) if i and "=" in word and word[0] != "-"), 1
        )
        sys.argv[first:first] = missing
    with plain_exits():
        train_from_command_line("entry.offpolicy")


if __name__ == "__main__":
    main()
