"""Hindsight experience replay (Andrychowicz et al., 2017), with goals chosen at sampling time."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pipeline.envs.goals import ACHIEVED, DESIRED
from pipeline.errors import EnvError
from pipeline.learners.goal_rules import GoalRules, GoalSteps
from pipeline.learners.replay_buffer import ReplayBuffer
from pipeline.rewards.replay_chain import ReplayRewardChain
from pipeline.rl.data import Observations, Rollout, Transitions
from pipeline.spaces.observations import MASK_KEY
from pipeline.system.messages import logger

RELABELLED_SHARE = 0.8  # the paper's four goals from the future for each real one


class Hindsight:
    def __init__(self, rules: GoalRules, rewards: ReplayRewardChain, is_required: bool) -> None:
        """Unless it `is_required`, an env that breaks the rules only turns it off."""
        self._rules = rules
        self._rewards = rewards
        self._is_required = is_required
        self._has_given_up = False

    @property
    def is_active(self) -> bool:
        return self._rules.tells_goals_apart and not self._has_given_up

    def observe(self, rollout: Rollout) -> Rollout:
        """Check a new rollout. Return it with samples of the goals that the networks will get."""
        if self._has_given_up:
            return rollout
        steps = _goal_steps(rollout)
        was_active = self.is_active
        try:
            self._rules.check(steps)
            on_goal = self._rules.reward(steps.achieved, steps.achieved)
        except EnvError as error:
            self._give_up(error)
            return rollout
        if self.is_active and not was_active:
            logger.info("The env has goals, so steps are also replayed in hindsight (learner.her).")
        # The env itself may never have paid this, but the limit and the unit must allow for it.
        self._rewards.expect(on_goal)
        return replace(rollout, obs_samples=with_achieved_as_desired(rollout.obs_samples))

    def relabel(
        self, replay: ReplayBuffer, rows: np.ndarray, batch: Transitions, rng: np.random.Generator
    ) -> None:
        """Give most samples of a batch, in place, goals that their episodes went on to achieve."""
        if not self.is_active:
            return
        is_drawn = rng.random(len(rows)) < RELABELLED_SHARE
        if MASK_KEY in batch.obs:  # a terminal state has no mask, so it cannot be bootstrapped
            terminated = batch.terminated.numpy()
            is_drawn &= ~self._ended_on_goal(replay, rows, batch.steps.numpy(), terminated)
        chosen = np.flatnonzero(is_drawn)
        goals = replay.field(ACHIEVED, replay.later_rows(rows[chosen], rng))
        self.set_goals(replay, rows[chosen], goals, batch, chosen)

    def set_goals(
        self,
        replay: ReplayBuffer,
        rows: np.ndarray,
        goals: np.ndarray,
        batch: Transitions,
        chosen: np.ndarray,
    ) -> None:
        """Rewrite the `chosen` samples of a batch, drawn from `rows`, as if they had these goals.

        A sample ends early if its new goal ends the episode. One that ended on its real goal goes
        on from its final observation, and one that ended for another reason still does.
        """
        real_steps = batch.steps.numpy()[chosen]
        offsets = np.arange(batch.rewards.shape[1])
        sample, ahead = np.nonzero(offsets < real_steps[:, None])
        achieved = replay.field(ACHIEVED, replay.shifted(rows[sample], ahead + 1))
        rewards = np.zeros((len(rows), len(offsets)), np.float32)
        rewards[sample, ahead] = self._rules.reward(achieved, goals[sample])
        ends = np.zeros(rewards.shape, bool)
        ends[sample, ahead] = self._rules.ends(achieved, goals[sample])

        reaches_end = ends.any(axis=1)
        steps = np.where(reaches_end, ends.argmax(axis=1) + 1, real_steps)
        rewards[offsets >= steps[:, None]] = 0
        terminated = batch.terminated.numpy()[chosen]
        terminated &= ~self._ended_on_goal(replay, rows, real_steps, terminated)

        next_rows = replay.shifted(rows, steps)
        for key, values in batch.next_obs.items():
            values.numpy()[chosen] = replay.field(key, next_rows)
        batch.obs[DESIRED].numpy()[chosen] = goals
        batch.next_obs[DESIRED].numpy()[chosen] = goals
        batch.rewards.numpy()[chosen] = self._rewards.relabelled(rewards)
        batch.steps.numpy()[chosen] = steps
        batch.terminated.numpy()[chosen] = terminated | reaches_end

    def state_dict(self) -> dict[str, Any]:
        return {"rules": self._rules.state_dict(), "has_given_up": self._has_given_up}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rules.load_state_dict(state["rules"])
        self._has_given_up = state["has_given_up"] and not self._is_required

    def _ended_on_goal(
        self, replay: ReplayBuffer, rows: np.ndarray, steps: np.ndarray, terminated: np.ndarray
    ) -> np.ndarray:
        """Say which real samples terminated because of their goal."""
        last_rows = replay.shifted(rows[terminated], steps[terminated] - 1)
        achieved = replay.field(ACHIEVED, replay.shifted(last_rows, 1))
        on_goal = np.zeros(len(rows), bool)
        on_goal[terminated] = self._rules.ends(achieved, replay.field(DESIRED, last_rows))
        return on_goal

    def _give_up(self, error: EnvError) -> None:
        if self._is_required:
            raise EnvError(
                f"learner.her=true would learn from wrong rewards or endings. {error}\n"
                "Mend the env, or set learner.her=false."
            ) from None
        self._has_given_up = True
        logger.warning(f"The run goes on without hindsight (learner.her). {error}")


def _goal_steps(rollout: Rollout) -> GoalSteps:
    next_obs = rollout.next_obs
    valid = rollout.valid
    return GoalSteps(
        achieved=next_obs[ACHIEVED][valid].cpu().numpy(),
        desired=rollout.obs[DESIRED][valid].cpu().numpy(),
        next_desired=next_obs[DESIRED][valid].cpu().numpy(),
        reward=rollout.reward[valid].cpu().numpy(),
        terminated=rollout.terminated[valid].cpu().numpy(),
    )


def with_achieved_as_desired(samples: Observations) -> Observations:
    """Add the achieved goals to the normaliser's samples of the desired ones.

    By its own statistics, a goal that the env never varies would be standardised to 0.
    """
    if DESIRED not in samples:
        return samples
    return samples | {DESIRED: torch.cat([samples[DESIRED], samples[ACHIEVED]])}
