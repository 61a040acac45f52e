"""A submitted job's answer to its scheduler, whose signals reach it and not its trainer."""

import contextlib
import signal
import time
from collections.abc import Iterator
from types import FrameType

from pipeline.commands.sweep.process import JobStopped
from pipeline.commands.sweep.trainers import Trainers
from pipeline.system.messages import logger
from pipeline.system.signals import STOP_SIGNALS

# Preemption begins with SIGTERM, as `scancel` does. Only then comes the signal to requeue.
_REQUEUE_SIGNAL_SECONDS = 15


@contextlib.contextmanager
def saving_for_scheduler(trainers: Trainers, on_cluster: bool) -> Iterator[None]:
    """Save the run first, and then let submitit requeue the job if it will."""
    from submitit.core.utils import UncompletedJobError

    def stop(number: int, frame: FrameType | None) -> None:
        terminated = number == signal.SIGTERM
        # After SIGTERM we must still hear the signal to requeue. A requeue itself brings a SIGTERM.
        ignored = [number] if terminated else list(before)
        for other in ignored:
            signal.signal(other, lambda *_: None)
        trainers.stop()
        theirs = before[number]
        if callable(theirs) and theirs is not signal.default_int_handler:
            try:
                theirs(number, frame)  # exits, if it requeues
            except UncompletedJobError as last_time_out:
                logger.info(str(last_time_out))
        if terminated and on_cluster:
            time.sleep(_REQUEUE_SIGNAL_SECONDS)
        raise JobStopped

    heard = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {int(number): signal.signal(number, stop) for number in heard}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
