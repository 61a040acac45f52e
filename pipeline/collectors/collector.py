"""Plays the policy in the training envs, and hands over rollouts."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch

from pipeline.collectors.exploration import EXPLORATIONS
from pipeline.collectors.rollout import EpisodeTotals, Row, assemble
from pipeline.collectors.stagger import Stagger
from pipeline.config.parts import part_class
from pipeline.config.schema import Config, EpisodeCollectorConfig, SampleCollectorConfig
from pipeline.envs.calls.log import Call, calls_from_array, calls_from_list, calls_to_array
from pipeline.envs.managers.manager import EnvManager
from pipeline.errors import EnvError
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Rollout
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves

LONGEST_WHOLE_EPISODE = 100_000


def build_collector(config: Config, envs: EnvManager, model: ActorCritic) -> "Collector":
    return part_class("collector", config.collector)(config, envs, model)


def _same(replayed: Arrays, saved: Arrays) -> bool:
    """Another CPU rounds differently, which shows where a value should be zero.

    An older run may have been saved in float32, or with less of the mask than is read now.
    """
    return all(
        np.allclose(replayed[key].astype(np.float32), array.astype(np.float32), rtol=0, atol=1e-12)
        for key, array in saved.items()
        if key != MASK_KEY or replayed[key].shape == array.shape
    )


def _without_mask(obs: Arrays) -> Arrays:
    return {key: array for key, array in obs.items() if key != MASK_KEY}


class Collector(ABC):
    _carries_episodes: bool  # from one rollout into the next

    def __init__(self, config: Config, envs: EnvManager, model: ActorCritic) -> None:
        self._config, self._seed = config.collector, config.seed
        self.envs, self.model, self._raw_obs = envs, model, config.learner.needs_raw_obs
        self._totals = EpisodeTotals(config, envs.count)
        self._generator = torch.Generator(model.device)
        exploration = EXPLORATIONS[config.policy_class.exploration_type]
        self._exploration = exploration(config, model, self._generator)
        self._rollouts = 0
        self._obs: Arrays = {}  # empty until the envs have been reset
        self._first = np.ones(envs.count, bool)
        self._hidden = model.initial_hidden(envs.count)

    def wait_until_ready(self) -> None:  # noqa: B027 - only one in another process must wait
        pass

    @torch.no_grad()
    def collect(self) -> Rollout:
        stream = self._seed, "actions", self.envs.ids.indices.start, self._rollouts
        self._generator.manual_seed(derive_seed(*stream))
        self._rollouts += 1
        return assemble(self._play(), self.model, self._totals, self._raw_obs)

    def call_envs(self, name: str, args: tuple) -> tuple[list[Any], Call]:
        return self.envs.call(name, args)

    def restore_calls(self, calls: list[Call]) -> None:
        self.envs.restore_calls(calls)

    def state_dict(self) -> dict[str, Any]:
        state = {"rollouts": self._rollouts, "envs": self.envs.state_dict(), "obs": self._obs}
        state |= {"first": self._first, "tally": self._totals.running}
        state["reward_limit"] = self._totals.reward_limit.state_dict()
        state["call_log"] = calls_to_array(self.envs.calls_made())
        return map_leaves(state, np.ndarray, torch.tensor) | {"memory": self._hidden.cpu()}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        """Without a state, as after an env's failure, go on with seeds that are still unused."""
        if state is None:
            self._rollouts = env_steps
            self.envs.skip_ahead(episodes=env_steps, steps=env_steps // self._config.env_num)
            logger.warning("The run stopped in mid-rollout, so it resumes with fresh episodes.")
            return
        arrays = map_leaves(state, torch.Tensor, lambda tensor: tensor.numpy().copy())
        self._totals.reward_limit.load_state_dict(arrays.get("reward_limit"))
        self._rollouts, under_way = state["rollouts"], self._carries_episodes and bool(state["obs"])
        if "call_log" in state:
            calls = calls_from_array(state["call_log"])
        else:
            calls = calls_from_list(state.get("calls", []))
        obs = self.envs.load_state_dict(arrays["envs"], calls, under_way)
        if obs is not None and _same(obs, arrays["obs"]):
            self._obs = self.envs.layout.cast(obs | _without_mask(arrays["obs"]))
            self._first = arrays["first"]
            self._totals.running = arrays["tally"]
            self._hidden = state["memory"].to(self.model.device)
        elif under_way:
            logger.warning(
                "The episodes under way cannot be replayed: the env is not deterministic, or "
                f"{self.envs.replay_limit}. The run resumes with fresh episodes, and will differ "
                "from an uninterrupted one."
            )

    def close(self) -> None:
        self.envs.close()

    @abstractmethod
    def _play(self) -> list[Row]: ...

    def _begin_episodes(self) -> None:
        self._obs, self._first = self.envs.reset(), np.ones(self.envs.count, bool)
        self._hidden = self.model.initial_hidden(self.envs.count)

    def _step(self, active: np.ndarray | None = None, cut: np.ndarray | None = None) -> Row:
        model = self.model
        obs = model.inputs(self._obs)
        outputs, hidden = model.actor_outputs(obs, self._hidden)
        action = self._exploration.choose(outputs, obs.get(MASK_KEY), int(self.envs.steps.sum()))
        step = self.envs.step(action.cpu().numpy(), active, cut)
        row = Row(self._obs, self._hidden, self._first, outputs, action, hidden, step)
        self._obs, self._first = step.obs, step.ended | ~step.valid
        self._hidden = model.reset_hidden(hidden, self._first)
        return row


class SampleCollector(Collector):
    """A fixed number of steps."""

    _config: SampleCollectorConfig
    _carries_episodes = True
    _stagger: Stagger | None = None  # until it has finished

    def state_dict(self) -> dict[str, Any]:
        stagger = self._stagger and torch.tensor(self._stagger.state())
        return super().state_dict() | {"stagger": stagger}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        super().load_state_dict(state, env_steps)
        if state is not None and state.get("stagger") is not None:
            self._stagger = Stagger(self.envs, self._config, np.asarray(state["stagger"]))

    def _play(self) -> list[Row]:
        if not self._obs:
            self._begin_episodes()
            if self._config.stagger_episodes:
                self._stagger = Stagger(self.envs, self._config)
        return [self._staggered_step() for _ in range(self._config.rollout_length)]

    def _staggered_step(self) -> Row:
        if self._stagger is None:
            return self._step()
        row = self._step(cut=self._stagger.due())
        if self._stagger.finishes_with(row.step):
            self._stagger = None
        return row


class EpisodeCollector(Collector):
    """Whole episodes. Each env plays a fixed share, or short ones would crowd out long ones."""

    _config: EpisodeCollectorConfig
    _carries_episodes = False

    def _play(self) -> list[Row]:
        self._begin_episodes()
        each, extra = divmod(self._config.n_episode, self._config.env_num)
        left = each + (np.array(self.envs.ids.indices) < extra)
        rows = []
        while left.any():
            rows.append(self._step(active=left > 0))
            left -= rows[-1].step.ended
            if self.envs.episode_steps.max() >= LONGEST_WHOLE_EPISODE:
                raise EnvError(
                    f"{self.envs.ids.name(int(self.envs.episode_steps.argmax()))} has not "
                    f"ended an episode in {LONGEST_WHOLE_EPISODE:,} steps, and collector=episode "
                    "waits for that. Set env.max_episode_steps."
                )
        return rows
