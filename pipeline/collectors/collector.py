"""Plays the actor in the training envs, and hands over rollouts."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.collectors.exploration import Sampling, Stage
from pipeline.collectors.rollout import EpisodeTotals, Row, assemble
from pipeline.collectors.stagger import Stagger
from pipeline.compiler.compiler import Choice, Compiler
from pipeline.compiler.user_code import overrides_internals
from pipeline.config.schema import CollectorConfig, EpisodeCollectorConfig, SampleCollectorConfig
from pipeline.envs.calls.log import Call
from pipeline.envs.managers.manager import EnvManager
from pipeline.errors import EnvError
from pipeline.models.actor import Actor, reset_hidden
from pipeline.rl.data import GameRollout, Observations, Rollout
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves

LONGEST_WHOLE_EPISODE = 100_000


class CollectorSetup(NamedTuple):
    """What a collector needs to know about the rest of its run."""

    seed: int
    exploration: Sampling
    is_for_replay: bool  # which takes raw observations, and no log-probabilities
    compile_choice: Choice
    model: nn.Module  # that holds the actor, and whose class may change its distribution


class Collector(ABC):
    config_class: ClassVar[type[CollectorConfig]]
    _carries_episodes: ClassVar[bool]  # from one rollout into the next

    def __init__(
        self, config: CollectorConfig, envs: EnvManager, actor: Actor, setup: CollectorSetup
    ) -> None:
        self.config = config
        self.envs = envs
        self.actor = actor
        self.setup = setup
        self._totals = EpisodeTotals(envs.count)
        self._generator = torch.Generator(actor.device)
        self._compiler = Compiler(setup.compile_choice)
        self._compiled_act = self._compiler.compiled(
            self._act, setup.model, takes_user_code=setup.compile_choice.acts_with_user_code
        )
        self._overrides_internals = overrides_internals(self)
        self._rollouts = 0
        self._obs: Arrays = {}  # empty until the envs have been reset
        self._first = np.ones(envs.count, bool)
        self._hidden = actor.initial_hidden(envs.count)

    def wait_until_ready(self) -> None:  # noqa: B027 - only one in another process must wait
        pass

    @torch.no_grad()
    def collect(self) -> Rollout | GameRollout:
        seed = derive_seed(self.setup.seed, "actions", self.envs.ids.indices.start, self._rollouts)
        self._generator.manual_seed(seed)
        self._rollouts += 1
        self._compiled_act.recheck()
        if self._overrides_internals:
            self._compiled_act.give_up(f"{type(self).__name__} overrides a private method")
        rows = self._play()
        return assemble(rows, self.actor, self.envs, self._totals, self.setup.is_for_replay)

    def call_envs(self, name: str, args: tuple) -> tuple[list[Any], Call]:
        return self.envs.call(name, args)

    def calls_made(self) -> list[Call]:
        return self.envs.calls_made()

    def restore_calls(self, calls: list[Call]) -> None:
        self.envs.restore_calls(calls)

    def state_dict(self) -> dict[str, Any]:
        state = {
            "rollouts": self._rollouts,
            "compiler": self._compiler.state_dict(),
            "envs": self.envs.state_dict(),
            "obs": self._obs,
            "first": self._first,
            "returns": self._totals.returns,
            "lengths": self._totals.lengths,
            "hidden": self._hidden.cpu(),
        }
        return map_leaves(state, np.ndarray, torch.tensor)

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        """Without a state, as after an env's failure, go on with seeds that are still unused."""
        if state is None:
            self._rollouts = env_steps
            self.envs.skip_ahead(episodes=env_steps, steps=env_steps // self.config.env_num)
            logger.warning("The run stopped in mid-rollout, so it resumes with fresh episodes.")
            return
        arrays = map_leaves(state, torch.Tensor, lambda tensor: tensor.numpy().copy())
        self._rollouts = state["rollouts"]
        self._compiler.load_state_dict(state["compiler"])
        under_way = self._carries_episodes and bool(state["obs"])
        obs = self.envs.load_state_dict(arrays["envs"], under_way)
        if obs is not None and _same(obs, arrays["obs"]):
            self._obs = self.envs.layout.cast(obs | _without_mask(arrays["obs"]))
            self._first = arrays["first"]
            self._totals.returns = arrays["returns"]
            self._totals.lengths = arrays["lengths"]
            self._hidden = state["hidden"].to(self.actor.device)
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
        self._obs = self.envs.reset()
        self._first = np.ones(self.envs.count, bool)
        self._hidden = self.actor.initial_hidden(self.envs.count)

    def _act(self, raw: Observations, hidden: Tensor, stage: Stage) -> tuple[Tensor, ...]:
        """Return the actor's outputs, the action and the next hidden state. This is compiled."""
        obs = self.actor.normaliser(raw)
        outputs, next_hidden = self.actor.outputs(obs, hidden)
        action = self.setup.exploration.choose(outputs, obs.get(MASK_KEY), stage, self._generator)
        return outputs, action, next_hidden

    def _step(self, active: np.ndarray | None = None, cut: np.ndarray | None = None) -> Row:
        if self._compiled_act.enabled:  # it makes its own copy
            raw = {key: torch.from_numpy(array) for key, array in self._obs.items()}
        else:
            raw = self.actor.tensors(self._obs)
        stage = self.setup.exploration.stage(self.envs.steps)
        outputs, action, next_hidden = self._compiled_act(raw, self._hidden, stage)
        step = self.envs.step(action.cpu().numpy(), active, cut)
        row = Row(
            obs=self._obs,
            hidden=self._hidden,
            first=self._first,
            actor_outputs=outputs,
            action=action,
            next_hidden=next_hidden,
            step=step,
        )
        self._obs = step.obs
        self._first = step.ended | ~step.valid
        self._hidden = reset_hidden(next_hidden, self._first)
        return row


class SampleCollector(Collector):
    """A fixed number of steps."""

    config_class = SampleCollectorConfig
    config: SampleCollectorConfig
    _carries_episodes = True
    _stagger: Stagger | None = None  # until it has finished

    def state_dict(self) -> dict[str, Any]:
        stagger = self._stagger and torch.tensor(self._stagger.state())
        return super().state_dict() | {"stagger": stagger}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        super().load_state_dict(state, env_steps)
        if state is not None and state["stagger"] is not None:
            self._stagger = Stagger(self.envs, self.config, np.asarray(state["stagger"]))

    def _play(self) -> list[Row]:
        if not self._obs:
            self._begin_episodes()
            if self.config.stagger_episodes:
                self._stagger = Stagger(self.envs, self.config)
        return [self._staggered_step() for _ in range(self.config.rollout_length)]

    def _staggered_step(self) -> Row:
        if self._stagger is None:
            return self._step()
        row = self._step(cut=self._stagger.due())
        if self._stagger.finishes_with(row.step):
            self._stagger = None
        return row


class EpisodeCollector(Collector):
    """Whole episodes. Each env plays a fixed share, or short ones would crowd out long ones."""

    config_class = EpisodeCollectorConfig
    config: EpisodeCollectorConfig
    _carries_episodes = False

    def _play(self) -> list[Row]:
        self._begin_episodes()
        each, extra = divmod(self.config.n_episode, self.config.env_num)
        left = np.where(np.array(self.envs.ids.indices) < extra, each + 1, each)
        rows = []
        while left.any():
            rows.append(self._step(active=left > 0))
            left[rows[-1].step.ended] -= 1
            if self.envs.episode_steps.max() >= LONGEST_WHOLE_EPISODE:
                raise EnvError(
                    f"{self.envs.ids.name(int(self.envs.episode_steps.argmax()))} has not "
                    f"ended an episode in {LONGEST_WHOLE_EPISODE:,} steps, and collector=episode "
                    "waits for that. Set env.max_episode_steps."
                )
        return rows


def _same(replayed: Arrays, saved: Arrays) -> bool:
    """Compare within float32's precision, as another CPU rounds differently.

    A mask may have grown since it was saved, if more of it has been seen.
    """
    return all(
        np.allclose(replayed[key].astype(np.float32), array.astype(np.float32), rtol=0, atol=1e-12)
        for key, array in saved.items()
        if key != MASK_KEY or replayed[key].shape == array.shape
    )


def _without_mask(obs: Arrays) -> Arrays:
    return {key: array for key, array in obs.items() if key != MASK_KEY}
