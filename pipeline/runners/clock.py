"""A run's wall time, in total and by phase, across resumes."""

import contextlib
import time
from collections.abc import Iterator


class Clock:
    def __init__(self, started: float) -> None:
        """`started` is the `time.monotonic()` at which this command began."""
        self._started = started
        self.phases = dict.fromkeys(("collect", "learn", "evaluate"), 0.0)

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.phases[phase] += time.monotonic() - start

    def summary(self) -> dict[str, float]:
        training = self.phases["collect"] + self.phases["learn"]
        times = {"wall": self.wall_seconds, "train": training} | self.phases
        return {f"{name}_seconds": round(seconds, 3) for name, seconds in times.items()}

    def state_dict(self) -> dict[str, float]:
        return self.phases | {"wall": self.wall_seconds}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self._started -= state["wall"]
        self.phases = {phase: state[phase] for phase in self.phases}
