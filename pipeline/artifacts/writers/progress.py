"""`loggers=[progress]`: a live bar on a terminal, and a plain line now and then anywhere else."""

import logging
import sys
import time

from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.messages import Bar, format_return, logger

PLAIN_LINE_SECONDS = 10
_SHOWN = {"train_return": "return", "eval_return": "eval", "eval_info/is_success": "success"}


class ProgressWriter:
    def start(self, run: RunInfo) -> None:
        self._first_steps = run.env_steps
        self._steps = run.env_steps
        self._budget = run.config["max_env_step"]
        self._started = time.monotonic()
        self._last_line = self._started
        self._returns: dict[str, float] = {}
        self._bar = Bar(
            total=self._budget,
            initial=min(self._steps, self._budget),
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            dynamic_ncols=True,
            disable=not (sys.stderr.isatty() and logger.isEnabledFor(logging.INFO)),
        )

    def write(self, row: dict[str, float]) -> None:
        self._returns |= {name: row[key] for key, name in _SHOWN.items() if key in row}
        if (steps := int(row["env_step"])) <= self._steps:
            return
        self._steps = steps
        now = time.monotonic()
        speed = (steps - self._first_steps) / max(now - self._started, 1e-9)
        left = Bar.format_interval(max(self._budget - steps, 0) / speed)
        returns = [f"{name} {format_return(value)}" for name, value in self._returns.items()]
        text = ", ".join([f"{speed:,.0f} steps/s", *returns, f"{left} left"])
        if not self._bar.disable:
            self._bar.set_description_str(f"{Bar.format_sizeof(steps)} steps, {text}", False)
            self._bar.update(min(steps, self._budget) - self._bar.n)
        elif now - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = now
            logger.info(f"Step {steps:,} of {self._budget:,}: {text}")

    def close(self) -> None:
        self._bar.close()
