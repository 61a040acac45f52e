"""Runs the policy in the training envs, and hands over rollouts."""

from typing import Any, Protocol

import numpy as np
import torch

from pipeline.collectors.rollout import EpisodeTally, Row, assemble
from pipeline.config.schema import Config, EpisodeCollectorConfig
from pipeline.envs.managers.manager import EnvManager
from pipeline.errors import EnvError
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Rollout, map_leaves
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed

LONGEST_WHOLE_EPISODE = 100_000


class RolloutSource(Protocol):
    """What the training loop needs of a collector, in this process or another."""

    def collect(self) -> Rollout: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None: ...
    def close(self) -> None: ...


class Collector:
    keeps_raw_obs = False

    def __init__(self, config: Config, envs: EnvManager, model: ActorCritic) -> None:
        self._config, self._seed = config.collector, config.seed
        self.envs, self.model = envs, model
        self._tally = EpisodeTally(envs.count, config.policy.discount_factor)
        self._generator = torch.Generator(model.device)
        self._rollouts = 0
        self._obs: Arrays = {}  # empty until the envs have been reset
        self._first = np.ones(envs.count, bool)
        self._memory = model.blank_memory(envs.count)

    @torch.no_grad()
    def collect(self) -> Rollout:
        stream = self._seed, "actions", self.envs.roster.indices.start, self._rollouts
        self._generator.manual_seed(derive_seed(*stream))
        self._rollouts += 1
        if isinstance(self._config, EpisodeCollectorConfig):
            rows = self._play_episodes(self._config)
        else:
            if not self._obs:
                self._begin_episodes()
            rows = [self._step(None) for _ in range(self._config.rollout_length)]
        return assemble(rows, self.model, self._tally, self.keeps_raw_obs)

    def state_dict(self) -> dict[str, Any]:
        state = {"rollouts": self._rollouts, "envs": self.envs.state_dict(), "obs": self._obs}
        state |= {"first": self._first, "tally": self._tally.running}
        return map_leaves(state, np.ndarray, torch.tensor) | {"memory": self._memory.cpu()}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        """Without a state, as after an env's failure, go on with seeds that are still unused."""
        if state is None:
            self.envs.episodes[:] = self._rollouts = env_steps
            self.envs.steps[:] = env_steps // self._config.env_num
            logger.warning("The run stopped in mid-rollout, so it resumes with fresh episodes.")
            return
        arrays = map_leaves(state, torch.Tensor, lambda tensor: tensor.numpy().copy())
        self._rollouts = state["rollouts"]
        if isinstance(self._config, EpisodeCollectorConfig) or not state["obs"]:
            self.envs.load_counters(arrays["envs"])  # no episode is under way
            return
        obs = self.envs.load_state_dict(arrays["envs"])
        if obs is not None and all(np.array_equal(obs[key], arrays["obs"][key]) for key in obs):
            self._obs, self._first, self._tally.running = obs, arrays["first"], arrays["tally"]
            self._memory = state["memory"].to(self.model.device)
            return
        logger.warning(
            "The episodes under way cannot be replayed: the env is not deterministic, or "
            f"{self.envs.replay_limit}. The run resumes with fresh episodes, and will differ "
            "from an uninterrupted one."
        )

    def close(self) -> None:
        self.envs.close()

    def _begin_episodes(self) -> None:
        self._obs, self._first = self.envs.reset(), np.ones(self.envs.count, bool)
        self._memory = self.model.blank_memory(self.envs.count)

    def _play_episodes(self, config: EpisodeCollectorConfig) -> list[Row]:
        """Each env plays a fixed share, or short episodes would crowd out long ones."""
        self._begin_episodes()
        each, extra = divmod(config.n_episode, config.env_num)
        left = each + (np.array(self.envs.roster.indices) < extra)
        rows = []
        while left.any():
            rows.append(self._step(active=left > 0))
            left -= rows[-1].step.ended
            if self.envs.episode_steps.max() >= LONGEST_WHOLE_EPISODE:
                raise EnvError(
                    f"{self.envs.roster.name(int(self.envs.episode_steps.argmax()))} has not "
                    f"ended an episode in {LONGEST_WHOLE_EPISODE:,} steps, and collector=episode "
                    "waits for that. Set env.max_episode_steps."
                )
        return rows

    def _choose(self, outputs: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        return self.model.head.distribution(outputs, mask).sample(self._generator)

    def _step(self, active: np.ndarray | None) -> Row:
        model = self.model
        obs = model.inputs(self._obs)
        outputs, memory = model.actor_outputs(obs, self._memory)
        action = self._choose(outputs, obs.get(MASK_KEY))
        step = self.envs.step(action.cpu().numpy(), active)
        row = Row(self._obs, self._memory, self._first, outputs, action, memory, step)
        self._obs, self._first = step.obs, step.ended | ~step.valid
        self._memory = model.forget(memory, self._first)
        return row
