"""The signals on which a run saves itself and stops."""

import signal

# Ctrl-C, a scheduler's stop, a closed terminal, and schedulers' warnings of a time limit.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")
STOP_SIGNALS = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))


def signals_to_take() -> list[signal.Signals]:
    """Not SIGHUP under nohup, nor a signal that the user's program has a use for."""
    fatal = signal.SIG_DFL, signal.default_int_handler
    return [
        n
        for n in STOP_SIGNALS
        if n in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(n) in fatal
    ]
