"""How every command ends when something goes wrong."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Iterator

from pipeline.errors import Interrupted, PacelineError
from pipeline.system.messages import on_console


@contextlib.contextmanager
def plain_exits() -> Iterator[None]:
    """The user's mistakes and signals get no traceback. Our own bugs keep theirs."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a user's name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with on_console():
            yield
    except PacelineError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # such as `--help | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        sys.exit(128 + signal.SIGPIPE)
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
