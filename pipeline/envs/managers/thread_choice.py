"""Whether a step of the physics is long enough to be worth sharing between threads."""

import statistics
from collections import deque

_TRIAL_STEPS = 8
_FIRST_STEPS = 32  # before the first trial
_FEWEST_STEPS = 256  # between trials
_TRIAL_SHARE = 0.01  # of the time, at most, goes on trying the slower choice
_LONG_SECONDS = 0.002  # beside such a step, waking the threads costs nothing


class ThreadChoice:
    """Either one thread or all, whichever was faster when they were last compared.

    MuJoCo's threads sleep between steps, and how long they take to wake depends on the machine and
    on its load. The number of threads changes no result, so the clock may choose it.
    """

    def __init__(self, most: int) -> None:
        self.threads = most
        self._most = most
        self._seconds: deque[float] = deque(maxlen=_TRIAL_STEPS)
        self._steps_left = _FIRST_STEPS
        self._seconds_to_beat: float | None = None  # during a trial

    def add(self, seconds: float) -> None:
        """Take in the duration of a step on `threads` threads."""
        self._seconds.append(seconds)
        self._steps_left -= 1
        if self._steps_left:
            return
        typical = statistics.median(self._seconds)
        if self._seconds_to_beat is not None:
            self._end_trial(typical, self._seconds_to_beat)
        elif self.threads == self._most and typical > _LONG_SECONDS:
            self._steps_left = _FEWEST_STEPS
        else:
            self._seconds_to_beat = typical
            self._steps_left = _TRIAL_STEPS
            self._switch()

    def _end_trial(self, seconds: float, seconds_to_beat: float) -> None:
        if seconds >= seconds_to_beat:
            self._switch()
        faster, slower = sorted([seconds, seconds_to_beat])
        lost_steps = _TRIAL_STEPS * (slower - faster) / max(faster, 1e-9)
        self._steps_left = max(_FEWEST_STEPS, round(lost_steps / _TRIAL_SHARE))
        self._seconds_to_beat = None

    def _switch(self) -> None:
        self.threads = 1 if self.threads == self._most else self._most
