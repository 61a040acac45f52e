"""The off-policy learner: each rollout goes into the replay, and pays for samples from it."""

from typing import Any

import numpy as np
from torch import Tensor

from pipeline.config.schema import Config, ReplayLearnerConfig
from pipeline.learners.learner import Learner
from pipeline.learners.replay_buffer import Replay
from pipeline.policies.dqn import DQN
from pipeline.policies.policy import Stats
from pipeline.rl.data import Rollout, Transitions, map_leaves
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed


class ReplayLearner(Learner):
    """The replay ratio is held by counting, so it is exact to one minibatch at any speed."""

    _options: ReplayLearnerConfig

    def __init__(self, config: Config, policy: DQN) -> None:
        assert isinstance(config.learner, ReplayLearnerConfig)
        super().__init__(config, policy, config.learner.adam_epsilon)
        sizes = config.collector.env_num, config.learner.replay_buffer_size, policy.config.nstep
        self._replay = Replay(self.model.layout, *sizes, config.stacked_frames)
        self.model.reward_unit /= config.env.reward_scale
        self._budget = config.budget
        self._stored, self._owed = 0, 0.0  # steps put into the replay, and samples yet to train

    def state_dict(self) -> dict[str, Any]:
        replay = self._replay.state_dict() if self._options.save_replay else None
        return super().state_dict() | {"replay": replay, "stored": self._stored, "owed": self._owed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if state["replay"] is None:
            logger.warning(
                f"The replay was not saved (learner.save_replay), so the run refills it for "
                f"{self._options.random_collect_size:,} steps before it learns again."
            )
            return
        self._replay.load_state_dict(state["replay"])
        self._stored, self._owed = state["stored"], state["owed"]

    def _learn(self, rollout: Rollout, env_steps: int, rate: float) -> list[Stats]:
        options, steps = self._options, int(rollout.valid.sum())
        self._replay.add(rollout)
        self._stored += steps
        self._owed += (
            options.replay_ratio
            * np.clip(self._stored - options.random_collect_size, 0, steps).item()
        )
        rng = np.random.default_rng(derive_seed(self._seed, "replay", self._updates))
        beta = options.priority_beta + (1 - options.priority_beta) * min(
            env_steps / self._budget, 1
        )
        log = []
        while self._owed >= options.batch_size and self._replay.can_sample:
            self._owed -= options.batch_size
            rows, batch = self._replay.sample(options.batch_size, rng, beta)
            loss, stats, errors = self.policy.loss(self._prepared(batch))
            gradient, stats = self._gradient(loss, stats, len(rows))
            self._descend(gradient, rate)
            log.append(stats)
            if options.priority:
                self._replay.prioritise(rows, errors.cpu().numpy() ** options.priority_alpha)
        return log

    def _prepared(self, batch: Transitions) -> Transitions:
        model = self.model
        batch = map_leaves(batch, Tensor, lambda tensor: tensor.to(model.device))
        obs, next_obs = model.normaliser(batch.obs), model.normaliser(batch.next_obs)
        return batch._replace(obs=obs, next_obs=next_obs, rewards=batch.rewards / model.reward_unit)
