"""Failures that the user can act on. The commands print these without our own traceback."""

import difflib
from collections.abc import Iterable


class PacelineError(Exception):
    """The base of every error that Paceline raises on purpose."""


class ConfigError(PacelineError):
    """A key, value, file or missing package that the user can put right."""


class SeveralAgentsError(ConfigError):
    """A PettingZoo env came where a Gymnasium env was expected."""


class EnvError(PacelineError):
    """An env broke its own spaces or Gymnasium's interface, or returned NaN."""


class EnvCrashError(EnvError):
    """An env raised, hung or took its process down. A restart may help."""


class RunError(PacelineError):
    """A run folder or checkpoint cannot be used, or training cannot go on."""


class StorageError(RunError):
    """A file could not be written."""


class DivergedError(RunError):
    """An update left NaN or infinity in the weights."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and its state is saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    names = sorted(map(str, known))
    if nearest := difflib.get_close_matches(str(name), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}."


def missing_extra(feature: str, extra: str) -> ConfigError:
    return ConfigError(
        f"{feature} needs Paceline's '{extra}' extra. In your clone of Paceline, "
        f"run: pip install '.[{extra}]'"
    )
