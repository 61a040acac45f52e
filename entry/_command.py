"""What the commands share: how they start, and how they end when something goes wrong."""

import contextlib
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Iterator, Sequence

from pipeline.commands.options import command_options
from pipeline.errors import Interrupted, PacelineError
from pipeline.system.messages import on_console


def run_command(name: str, schema: type, arguments: Sequence[str]) -> None:
    """Calls `pipeline.commands.NAME.command.NAME`, whose import is slow, once its options pass."""
    with plain_exits():
        options: object = command_options(name, schema, arguments)
        pkgutil.resolve_name(f"pipeline.commands.{name}.command:{name}")(options)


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
