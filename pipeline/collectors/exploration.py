"""The collector of a Q network: greedy, but for each env's own chance of a random valid action."""

import torch
from torch import Tensor

from pipeline.collectors.collector import Collector
from pipeline.config.schema import Config, DQNConfig, ReplayLearnerConfig
from pipeline.envs.managers.manager import EnvManager
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.schedules import epsilons, rate_factor


class Explorer(Collector):
    keeps_raw_obs = True  # a replay outlives the statistics of its day

    def __init__(self, config: Config, envs: EnvManager, model: ActorCritic) -> None:
        super().__init__(config, envs, model)
        assert isinstance(config.policy, DQNConfig)
        assert isinstance(config.learner, ReplayLearnerConfig)
        self._policy, self._random_steps = config.policy, config.learner.random_collect_size

    def _choose(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        head = self.model.head
        greedy = head.distribution(outputs, mask).mode()
        random = head.distribution(torch.zeros_like(outputs), mask).sample(self._generator)
        chance = outputs.new_empty(len(outputs)).uniform_(generator=self._generator)
        return torch.where((chance < outputs.new_tensor(self._epsilons()))[:, None], random, greedy)

    def _epsilons(self) -> list[float]:
        policy, count = self._policy, self.envs.count
        steps = int(self.envs.steps.sum()) - self._random_steps
        if steps < 0:
            return [1.0] * count
        share = rate_factor(
            "linear", steps / policy.explore_decay_env_steps, policy.explore_share_end
        )
        return epsilons(count, share, policy.epsilon_max, policy.epsilon_floor)
