"""The list of a sweep's training processes, which lets a signal to the sweep reach them."""

import contextlib
import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from pipeline.system.files import writing

_SAVE_SECONDS = 600
_REPEAT_SECONDS = 5
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Trainers:
    """Each is an empty file in `folder`, as a launcher starts them from processes of its own."""

    folder: Path
    command_id: str  # a killed command leaves its files, and process ids are used again

    @contextlib.contextmanager
    def including(self, process_id: int) -> Iterator[None]:
        """Lists a process of this machine until the context ends."""
        entry = self._entry(process_id)
        with writing(entry):
            self.folder.mkdir(parents=True, exist_ok=True)
            entry.touch()
        try:
            yield
        finally:
            entry.unlink(missing_ok=True)

    def stop(self) -> None:
        """Has each trainer below this process save its run, and waits until they have ended."""
        descendants = psutil.Process().children(recursive=True)
        trainers = [process for process in descendants if self._entry(process.pid).exists()]
        next_signal = time.monotonic()
        deadline = next_signal + _SAVE_SECONDS
        while any(map(is_alive, trainers)) and time.monotonic() < deadline:
            if time.monotonic() >= next_signal:  # one that was just starting has missed the first
                next_signal += _REPEAT_SECONDS
                for process in trainers:
                    with contextlib.suppress(psutil.Error):
                        process.terminate()
            time.sleep(_POLL_SECONDS)

    def _entry(self, process_id: int) -> Path:
        return self.folder / f"{self.command_id}_{platform.node()}_{process_id}"


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
