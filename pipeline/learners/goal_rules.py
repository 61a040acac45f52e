"""The rewards and endings of steps under other goals, held to what the env really gave."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.goals import GoalFunction
from pipeline.errors import EnvError

_STEPS_TO_TELL_GOALS_APART = 1000
_ROUNDING = 1e-6  # of float32, with room to spare


class GoalSteps(NamedTuple):
    """Real steps, one to a row."""

    achieved: np.ndarray  # after the step
    desired: np.ndarray  # before it
    next_desired: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray


@dataclass
class _Evidence:
    steps: int = 0
    tells_goals_apart: bool = False  # reaching a goal would have changed some step's reward
    rewards: list[float] = field(default_factory=list)  # up to three that differ
    ended_at_goal: bool = False
    ended_elsewhere: bool = False
    went_on_at_goal: bool = False


class GoalRules:
    """Without `compute_terminated`, the real episodes show whether reaching a goal ends one.

    A step has reached its goal if it earns what standing exactly on that goal would.
    """

    def __init__(self, reward: GoalFunction, terminated: GoalFunction | None) -> None:
        self.reward = reward
        self._terminated = terminated
        self._seen = _Evidence()

    @property
    def tells_goals_apart(self) -> bool:
        return self._seen.tells_goals_apart

    def ends(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Say for each row whether its goal ends the episode there."""
        if self._terminated is not None:
            return self._terminated(achieved, desired) > 0
        if self._seen.ended_at_goal and not self._seen.went_on_at_goal:
            return self._has_reached(achieved, desired)
        return np.zeros(len(achieved), bool)

    def check(self, steps: GoalSteps) -> None:
        """Learn from real steps. Raise EnvError if these rules would not have given them."""
        steps = self._clear_cut(steps)
        self._check_rewards(steps)
        if self._terminated is None:
            self._infer_endings(steps)
        elif (self._ends_by_both_goals(steps) & ~steps.terminated).any():
            raise EnvError(
                "The env's compute_terminated is true for a step that did not terminate."
            )

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._seen)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seen = _Evidence(**state)

    def _clear_cut(self, steps: GoalSteps) -> GoalSteps:
        """Leave out steps so near a threshold that rounding the goals may have crossed it."""
        if not self.reward.takes_floats:
            return steps
        size = np.maximum(np.abs(steps.achieved), np.abs(steps.desired))
        nudge = _ROUNDING * size * np.sign(steps.achieved - steps.desired)
        nearer = steps.achieved - nudge, steps.desired
        further = steps.achieved + nudge, steps.desired
        is_clear = _is_close(self.reward(*nearer), self.reward(*further))
        if self._terminated is not None:
            is_clear &= self._terminated(*nearer) == self._terminated(*further)
        return GoalSteps._make(column[is_clear] for column in steps)

    def _check_rewards(self, steps: GoalSteps) -> None:
        computed = self.reward(steps.achieved, steps.desired)
        # An env that sets a new goal may pay by the old one, or by the new.
        by_next_goal = self.reward(steps.achieved, steps.next_desired)
        is_wrong = ~_is_close(computed, steps.reward) & ~_is_close(by_next_goal, steps.reward)
        if is_wrong.any():
            raise EnvError(
                f"The env gave a reward of {steps.reward[is_wrong][0]:g}, but its compute_reward "
                f"gives {computed[is_wrong][0]:g} from that step's goals and an empty info."
            )
        seen = self._seen
        seen.steps += len(computed)
        if not seen.tells_goals_apart:
            seen.tells_goals_apart = not self._has_reached(steps.achieved, steps.desired).all()
        if not seen.tells_goals_apart and seen.steps >= _STEPS_TO_TELL_GOALS_APART:
            raise EnvError(
                "The env's compute_reward gives the same for a goal that is reached as for one "
                "that is not. It must go by its first two arguments."
            )

    def _infer_endings(self, steps: GoalSteps) -> None:
        seen = self._seen
        at_goal = self._has_reached(steps.achieved, steps.desired)
        if seen.tells_goals_apart:
            seen.ended_at_goal |= bool((steps.terminated & at_goal).any())
            seen.ended_elsewhere |= bool((steps.terminated & ~at_goal).any())
            seen.went_on_at_goal |= bool((~steps.terminated & at_goal).any())
        seen.rewards = np.union1d(seen.rewards, steps.reward)[:3].tolist()
        # Near a goal, a dense reward never quite says "reached".
        is_dense_and_ends = len(seen.rewards) > 2 and seen.ended_elsewhere
        ends_at_some_goals = seen.ended_at_goal and seen.went_on_at_goal
        if is_dense_and_ends or (ends_at_some_goals and not seen.ended_elsewhere):
            raise EnvError(
                "The env's rewards do not show which of its episodes end because of the goal. "
                "Give it compute_terminated(achieved_goal, desired_goal, info)."
            )

    def _ends_by_both_goals(self, steps: GoalSteps) -> np.ndarray:
        by_goal = self.ends(steps.achieved, steps.desired)
        return by_goal & self.ends(steps.achieved, steps.next_desired)

    def _has_reached(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self.reward(achieved, desired) == self.reward(achieved, achieved)


def _is_close(computed: np.ndarray, given: np.ndarray) -> np.ndarray:
    """An env may work in float64, and show its goals in float32."""
    largest = np.abs(given).max(initial=0)
    return np.isclose(computed, given, rtol=1e-4, atol=1e-5 * largest)
