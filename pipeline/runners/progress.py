"""How far a run has come, in steps and in time, across resumes."""

import contextlib
import time
from collections.abc import Iterator, Mapping


class Progress:
    def __init__(self, started: float) -> None:
        """`started` is the `time.monotonic()` at which this command began."""
        self.env_steps = 0  # over all ranks
        self.updates = 0
        self._started = started
        self._phase_seconds = {"collect": 0.0, "learn": 0.0, "evaluate": 0.0}

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def add_update(self, env_steps: int) -> None:
        self.env_steps += env_steps
        self.updates += 1

    def row(self, values: Mapping[str, float]) -> dict[str, float]:
        """Make a row of metrics: the present step and time, and then `values`."""
        now = {"env_step": self.env_steps, "wall_seconds": self.wall_seconds}
        return now | {name: value for name, value in values.items() if name not in now}

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Add the block's duration to a phase."""
        start = time.monotonic()
        try:
            yield
        finally:
            self._phase_seconds[phase] += time.monotonic() - start

    def summary(self) -> dict[str, float]:
        training = self._phase_seconds["collect"] + self._phase_seconds["learn"]
        times = {"wall": self.wall_seconds, "train": training} | self._phase_seconds
        rounded = {f"{name}_seconds": round(seconds, 3) for name, seconds in times.items()}
        return {"env_steps": self.env_steps} | rounded

    def times(self) -> dict[str, float]:
        """The seconds that a checkpoint keeps."""
        return self._phase_seconds | {"wall": self.wall_seconds}

    def resume(self, env_steps: int, updates: int, times: Mapping[str, float]) -> None:
        self.env_steps = env_steps
        self.updates = updates
        self._started -= times["wall"]
        self._phase_seconds = {phase: times[phase] for phase in self._phase_seconds}
