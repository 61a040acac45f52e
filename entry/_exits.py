"""How every command ends when something goes wrong."""

import contextlib
import signal
import sys
from collections.abc import Iterator

from pipeline.errors import Interrupted, PacelineError


@contextlib.contextmanager
def plain_exits() -> Iterator[None]:
    """The user's mistakes and signals get no traceback. Our own bugs keep theirs."""
    try:
        yield
    except PacelineError as error:
        sys.exit(f"Error: {error}")
    except Interrupted as stop:
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
