"""Watches a peer's envs from outside, so that every peer is measured in the same way."""

import json
import os
import time

import numpy as np
import psutil

WARM_UP_STEPS = 8192  # left out of the speed, with start-up


class Timekeeper:
    """When the process is `seconds` old, prints its speed and episodes as JSON, and ends it."""

    def __init__(self, envs: int, seconds: float) -> None:
        self._started, self._seconds = psutil.Process().create_time(), seconds
        self._returns, self._steps = np.zeros(envs), 0
        self._episodes: list[tuple[float, float]] = []  # wall seconds and return
        self._warm: tuple[int, float] | None = None

    def count(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        now = time.time() - self._started
        self._steps += len(rewards)
        self._returns += rewards
        self._episodes += [(now, value) for value in self._returns[ended].tolist()]
        self._returns[ended] = 0
        if self._warm is None:
            self._warm = (self._steps, now) if self._steps >= WARM_UP_STEPS else None
        elif now >= self._seconds and self._steps > self._warm[0] + WARM_UP_STEPS:
            speed = (self._steps - self._warm[0]) / (now - self._warm[1])
            print(json.dumps({"steps_per_second": speed, "episodes": self._episodes}), flush=True)
            os._exit(0)
