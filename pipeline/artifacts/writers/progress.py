"""A live bar on a terminal, and a plain line now and then anywhere else."""

import sys
import time

from tqdm import tqdm

from pipeline.system.messages import format_return, logger

PLAIN_LINE_SECONDS = 10


class Progress:
    def __init__(self, env_steps: int, budget: int) -> None:
        self._first_steps, self._budget = env_steps, budget
        self._started = self._last_line = time.monotonic()
        self._returns: dict[str, float] = {}
        self._bar = None
        if sys.stderr.isatty():
            layout = "{percentage:3.0f}%|{bar}| {desc}"
            self._bar = tqdm(total=budget, initial=env_steps, bar_format=layout, dynamic_ncols=True)

    def note(self, name: str, value: float) -> None:
        self._returns[name] = value

    def show(self, env_steps: int) -> None:
        now = time.monotonic()
        speed = max(env_steps - self._first_steps, 1) / max(now - self._started, 1e-9)
        left = tqdm.format_interval(max(self._budget - env_steps, 0) / speed)
        returns = [f"{name} {format_return(value)}" for name, value in self._returns.items()]
        text = ", ".join([f"{speed:,.0f} steps/s", *returns, f"{left} left"])
        if self._bar is not None:
            self._bar.set_description_str(f"{tqdm.format_sizeof(env_steps)} steps, {text}", False)
            self._bar.update(min(env_steps, self._budget) - self._bar.n)
        elif now - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = now
            logger.info(f"Step {env_steps:,} of {self._budget:,}: {text}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
