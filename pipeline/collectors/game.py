"""The sample collector for several agents: one rollout for each group, with agents as rows."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.collectors.collector import CollectorSetup, SampleCollector
from pipeline.collectors.rollout import sum_counters, sum_info
from pipeline.collectors.stagger import Stagger
from pipeline.collectors.turns import Ending, Sight, Turns
from pipeline.compiler.compiler import Compiler
from pipeline.config.schema import Config
from pipeline.envs.managers.manager import EnvManager, Step
from pipeline.models.game import GameModel
from pipeline.models.model import Model
from pipeline.rl.data import GameRollout, Observations
from pipeline.spaces.game import GameLayout, Group
from pipeline.spaces.layout import take_rows
from pipeline.system.machine import require_memory
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves

_COPIES = 3  # of each observation: as played, as laid out, and as normalised


class Seats:
    """The agents of one group, over all envs, that one actor plays."""

    def __init__(
        self, layout: GameLayout, group: Group, taken: np.ndarray, model: Model, compiler: Compiler
    ) -> None:
        """`taken` is (envs, agents). Only the group's own columns of it count."""
        self.actor = model.actor
        self._layout = layout
        self._group = group
        self._rows = np.flatnonzero(taken[:, group.members])
        self._envs, places = np.divmod(self._rows, len(group.members))
        self._agents = np.array(group.members)[places]
        columns = np.stack([layout.action_columns[agent] for agent in group.members])
        self._action_places = (self._envs[:, None], columns[places])
        self._compiled_act = compiler.compiled(
            self._act, model, takes_user_code=compiler.choice.acts_with_user_code
        )
        self._generator = torch.Generator(self.actor.device)
        blank = self._sight(layout.blank_record().repeat(len(taken))).obs
        self.turns = Turns(blank, group.own.codec.width, self.actor.hidden_size)

    def __len__(self) -> int:
        return len(self._rows)

    def start_rollout(self, seed: int) -> None:
        self._compiled_act.recheck()
        self._generator.manual_seed(seed)

    def begin(self, records: np.ndarray, starting: np.ndarray) -> None:
        self.turns.begin(self._sight(records), starting[self._envs])

    def choose(self, joint_actions: np.ndarray) -> None:
        """Write an action for every seat. An env reads those of the agents whose turn it is."""
        raw = self.actor.tensors({key: self.turns.obs[key] for key in self.actor.layout.keys})
        hidden = torch.tensor(self.turns.hidden, device=self.actor.device)
        action, log_prob, next_hidden = (t.cpu().numpy() for t in self._compiled_act(raw, hidden))
        self.turns.act(action, log_prob, next_hidden)
        joint_actions[self._action_places] = action

    def settle(self, records: np.ndarray, ending: Ending) -> None:
        self.turns.settle(self._sight(records), Ending(*(flags[self._envs] for flags in ending)))

    def _act(self, raw: Observations, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        distribution, next_hidden = self.actor.act(self.actor.normaliser(raw), hidden)
        action = distribution.sample(self._generator)
        return action, distribution.log_prob(action), next_hidden

    def _sight(self, records: np.ndarray) -> Sight:
        group = self._group
        rows = self._layout.rows(records, group, group.members, group.layout.keys)
        places = (self._envs, self._agents)
        return Sight(
            obs=take_rows(rows, self._rows),
            acting=records["acting"][places],
            reward=records["reward"][places],
            terminated=records["terminated"][places],
            truncated=records["truncated"][places],
        )


class GameCollector(SampleCollector):
    """Where teams compete, some envs set one team against a snapshot from the pool.

    Those envs stay the same, and each rollout draws a new snapshot for them.
    """

    def __init__(
        self,
        config: Config,
        envs: EnvManager,
        model: GameModel,
        setup: CollectorSetup,
    ) -> None:
        assert config.env.agents is not None
        super().__init__(
            config.collector, envs, model.actors[0], setup
        )  # which gives it the device
        layout = model.layout
        _require_room(layout, envs.count * self.config.rollout_length)
        self._model = model
        in_all_envs = learning_agents(layout, self.config.env_num, config.env.agents.past_share)
        self._is_learning = in_all_envs[envs.ids.indices]
        self._learners: list[Seats] = []
        self._opponents: dict[int, Seats] = {}  # by the index of their group
        for index, (group, own) in enumerate(zip(layout.groups, model.models, strict=True)):
            self._learners.append(Seats(layout, group, self._is_learning, own, self._compiler))
            if not self._is_learning[:, group.members].all():
                past = copy.deepcopy(own)
                self._opponents[index] = Seats(
                    layout, group, ~self._is_learning, past, self._compiler
                )
        self._seats = [seats for seats in (*self._learners, *self._opponents.values()) if seats]

    @torch.no_grad()
    def collect(self) -> GameRollout:
        seed = derive_seed(self.setup.seed, "actions", self.envs.ids.indices.start, self._rollouts)
        self._rollouts += 1
        for index, seats in enumerate(self._seats):
            seats.start_rollout(derive_seed(seed, index))
        self._draw_opponents(derive_seed(seed, "opponents"))
        if not self._obs:
            self._begin_episodes()
            # A cut would cost each waiting player a transition.
            if self.config.stagger_episodes and not self._model.layout.roster.is_turn_based:
                self._stagger = Stagger(self.envs, self.config)

        steps = []
        first = []
        agent_rewards = []
        for _ in range(self.config.rollout_length):
            first.append(self._first)
            step, rewards = self._game_step()
            steps.append(step)
            agent_rewards.append(rewards)
        for seats in self._opponents.values():
            seats.turns.clear()
        return self._rollout(steps, np.array(first), np.array(agent_rewards))

    def state_dict(self) -> dict[str, Any]:
        turns = [seats.turns.state_dict() for seats in self._seats]
        return super().state_dict() | {"turns": map_leaves(turns, np.ndarray, torch.tensor)}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        super().load_state_dict(state, env_steps)
        if state is None or not self._obs:
            return
        for seats, turns in zip(self._seats, state["turns"], strict=True):
            seats.turns.load_state_dict(map_leaves(turns, Tensor, Tensor.numpy))

    def _draw_opponents(self, seed: int) -> None:
        if self._model.pool is not None:
            snapshots = self._model.pool.snapshots
            actors = snapshots[np.random.default_rng(seed).integers(len(snapshots))]
            for index, seats in self._opponents.items():
                seats.actor.load_state_dict(actors[index].state_dict())

    def _begin_episodes(self) -> None:
        super()._begin_episodes()
        for seats in self._seats:
            seats.begin(self._model.layout.records(self._obs), self._first)

    def _game_step(self) -> tuple[Step, np.ndarray]:
        """Return the step and each agent's reward.

        The step has no observations, and its reward is the mean of the learning agents'.
        """
        layout = self._model.layout
        actions = np.zeros((self.envs.count, layout.codec.width), np.float32)
        for seats in self._seats:
            seats.choose(actions)
        step = self.envs.step(actions, cut=None if self._stagger is None else self._stagger.due())
        if self._stagger is not None and self._stagger.finishes_with(step):
            self._stagger = None
        self._obs = step.obs
        self._first = step.ended | ~step.valid

        records = layout.records(step.successors())
        is_cut = np.zeros_like(step.valid) if step.cut is None else step.cut
        for seats in self._seats:
            seats.settle(records, Ending(is_over=self._first, is_cut=is_cut, is_lost=~step.valid))
            if self._first.any():
                seats.begin(layout.records(step.obs), self._first)
        reward = records["reward"].mean(axis=1, where=self._is_learning)
        step = step._replace(obs={}, final_obs={}, reward=reward, cut=is_cut)
        return step, records["reward"].copy()

    def _rollout(
        self, steps: list[Step], first: np.ndarray, agent_rewards: np.ndarray
    ) -> GameRollout:
        reward = np.array([step.reward for step in steps])
        valid = np.array([step.valid for step in steps])
        cut = np.array([step.cut for step in steps])
        ended = np.array([step.ended for step in steps]) & ~cut
        returns, lengths = self._totals.add(reward, valid, first, ended)
        return GameRollout(
            groups=[seats.turns.take_rollout(seats.actor) for seats in self._learners],
            agent_rewards=torch.tensor(agent_rewards),
            terminated=torch.tensor(np.array([step.terminated for step in steps])),
            valid=torch.tensor(valid),
            episode_returns=returns,
            episode_lengths=lengths,
            counters=sum_counters(steps, ()),
            info_totals=sum_info(steps, cut),
        )


def learning_agents(layout: GameLayout, env_num: int, past_share: float) -> np.ndarray:
    """Say for each of (envs, agents) whether the present actors play it, or a past snapshot.

    The envs with past opponents are spread evenly, and each team has its share of them.
    """
    is_learning = np.ones((env_num, len(layout.names)), bool)
    if layout.is_competitive:
        counts = np.floor(np.arange(env_num + 1) * past_share + 1e-9)
        for number, env in enumerate(np.flatnonzero(np.diff(counts))):
            is_learning[env] = False
            is_learning[env, list(layout.teams[number % len(layout.teams)])] = True
    return is_learning


def _require_room(layout: GameLayout, steps: int) -> None:
    step_bytes = sum(len(group.members) * group.layout.dtype.itemsize for group in layout.groups)
    require_memory(
        _COPIES * steps * step_bytes,
        f"A rollout of {steps:,} steps of {len(layout.names)} agents",
        "Lower collector.n_sample, shrink the observations with env.wrappers, or set "
        "env.agents.central_critic=false.",
    )
