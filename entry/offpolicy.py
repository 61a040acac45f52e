"""Train with DQN, SAC or TD3: `python -m entry.offpolicy env=pong policy=dqn`."""

import sys
from collections.abc import Sequence

from entry._command import plain_exits
from entry._training import train_from_command_line

_CONTINUOUS_POLICIES = ("sac", "td3")


def main(arguments: Sequence[str]) -> None:
    with plain_exits():
        train_from_command_line("entry.offpolicy", [*_missing_choices(arguments), *arguments])


def _missing_choices(arguments: Sequence[str]) -> list[str]:
    """Return this command's default env and policy, where the arguments choose none."""
    given = dict(word.split("=", 1) for word in arguments if "=" in word)
    names_env = "env" in given or "env.id" in given
    if "resume" in given or "experiment" in given or ("init_from" in given and not names_env):
        return []  # these bring their own
    choices = []
    if not names_env:
        is_continuous = given.get("policy") in _CONTINUOUS_POLICIES
        choices.append("env=halfcheetah" if is_continuous else "env=pong")
    if "policy" not in given:
        choices.append("policy=dqn")
    return choices


if __name__ == "__main__":
    main(sys.argv[1:])
