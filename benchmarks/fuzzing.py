"""Running fuzzed cases under caps on memory and time. Linux only."""

import collections
import contextlib
import multiprocessing
import resource
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks.measure import print_table
from pipeline.errors import PacelineError

MEMORY_BYTES = 1_000_000_000  # of address space, beyond what the worker starts with
CPU_SECONDS, WALL_SECONDS = 10, 120
MESSAGE_CHARACTERS = 1000
GOOD = ("read", "refused")


def capped(outcome: Callable[[int], str], cases: range) -> Iterator[tuple[int, str]]:
    """Each case's outcome. A worker that dies takes one case with it, and is replaced."""
    context, case = multiprocessing.get_context("fork"), cases.start
    while case < cases.stop:
        receiver, sender = context.Pipe(duplex=False)
        arguments = sender, outcome, range(case, cases.stop)
        worker = context.Process(target=_work, args=arguments, daemon=True)
        worker.start()
        sender.close()
        with receiver, contextlib.suppress(EOFError):
            while True:
                yield case, receiver.recv()
                case += 1
        worker.join()
        if case < cases.stop:
            late = worker.exitcode in (-signal.SIGPROF, -signal.SIGALRM)
            yield case, "out of time" if late else f"died with code {worker.exitcode}"
            case += 1


def _work(sender: Connection, outcome: Callable[[int], str], cases: range) -> None:
    cap = psutil.Process().memory_info().vms + MEMORY_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's mean nothing to a user
    for case in cases:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # unhandled, so it also ends a C loop
        signal.alarm(WALL_SECONDS)
        sender.send(outcome(case))


def attempt(read: Callable[[], object], must_name: str = "") -> str:
    try:
        read()
    except PacelineError as error:
        message = str(error)
        if isinstance(error.__context__, MemoryError):
            return "out of memory"  # the message is clear, but no case is that large
        clear = must_name in message and len(message) <= MESSAGE_CHARACTERS
        return "refused" if clear else f"unclear: {message[:100]!r}"
    except Exception as error:
        ours = [f for f in traceback.extract_tb(error.__traceback__) if "pipeline" in f.filename]
        return f"{error!r:.100} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return "read"


def report(outcomes: Iterable[tuple[int, str]]) -> None:
    found = collections.defaultdict(list)
    for case, outcome in outcomes:
        found[outcome].append(case)
    rows = [(outcome, len(cases), cases[0]) for outcome, cases in found.items()]
    print_table(["Outcome", "Cases", "First case"], rows)
    sys.exit(any(outcome not in GOOD for outcome in found))
