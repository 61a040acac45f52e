"""Random network distillation (Burda et al., 2019): a bonus for unfamiliar observations."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.config.schema import RNDConfig
from pipeline.models.layers import MLP, linear
from pipeline.models.model import Model
from pipeline.reward_models.inputs import FlatInputs
from pipeline.reward_models.reward_model import LearntRewardModel
from pipeline.rl.data import Rollout
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.system.process_group import ProcessGroup

_FEATURES = 32


class RND(LearntRewardModel):
    """A predictor learns to copy a fixed random network, and so errs most on what is new."""

    config_class = RNDConfig
    config: RNDConfig

    def __init__(self, config: RNDConfig, model: Model, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.inputs = FlatInputs(model)
        self.target = self._network().requires_grad_(False)
        self.predictor = self._network()
        self.novelty_moments = RunningMoments()

    def estimate(self, rollout: Rollout) -> Tensor:
        """Return weight · novelty / its standard deviation over the run.

        Novelty is the size of the error on what a step led to, less the rollout's mean. So the
        bonus does not pay for merely putting off the end of an episode, and it fades as the
        errors shrink. A repeat within an episode has no error, or staring at one rare sight would
        pay better than moving on (Zhang et al., 2021).
        """
        next_obs = rollout.next_obs
        self.inputs.update(next_obs, rollout.valid, self.process_group)
        inputs = self.inputs(next_obs)
        error = torch.where(
            _first_visits(inputs, rollout.first), self._squared_error(inputs).sqrt(), 0
        )
        moments = Moments.of_valid(error, rollout.valid).pooled(self.process_group)
        novelty = error - moments.mean.float()
        self.novelty_moments.update(Moments.of_valid(novelty, rollout.valid), self.process_group)
        return self.config.intrinsic_reward_weight * novelty / self.novelty_moments.divisor()

    def samples(self, rollout: Rollout) -> dict[str, Tensor]:
        return {"inputs": self.inputs(rollout.next_obs)}

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return self._squared_error(batch["inputs"]).mean()

    def _squared_error(self, inputs: Tensor) -> Tensor:
        return torch.square(self.predictor(inputs) - self.target(inputs)).mean(-1)

    def _network(self) -> nn.Module:
        hidden = MLP(self.inputs.size, self.config.hidden_size_list, "relu")
        return nn.Sequential(hidden, linear(hidden.output_size, _FEATURES, gain=1))


def _first_visits(inputs: Tensor, first: Tensor) -> Tensor:
    """Say which of (T, N, size) inputs their episode has not had before in this rollout."""
    steps, envs = first.shape
    episode = first.cumsum(0) * envs + torch.arange(envs, device=first.device)
    rows = torch.cat([episode[..., None].float(), inputs], dim=2).flatten(0, 1).cpu().numpy()
    _, indices = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)
    is_first_visit = np.zeros(steps * envs, bool)
    is_first_visit[indices] = True
    return torch.tensor(is_first_visit, device=first.device).view(steps, envs)
