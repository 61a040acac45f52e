"""What every learner does: the optimiser, its schedule, clipping and gradient exchange."""

import contextlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.config.parts import part_class
from pipeline.config.schema import Config
from pipeline.errors import DivergedError
from pipeline.learners.input_statistics import InputStatistics
from pipeline.learners.optimiser import FlatAdam, clip_gradient
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.batch_norm import batch_norms, update_batch_norms
from pipeline.models.compute import is_large, reuse_large_blocks, seeded_torch, torch_threads
from pipeline.models.normaliser import Standardiser
from pipeline.policies.policy import Stats
from pipeline.rl.data import Rollout
from pipeline.rl.moments import RunningMoments
from pipeline.rl.schedules import schedule_factor
from pipeline.system.machine import available_cores
from pipeline.system.process_group import ProcessGroup
from pipeline.system.seeding import derive_seed

_HUGE_REWARD = 1e9


def build_learner(config: Config, model: ActorCritic, group: ProcessGroup) -> "Learner":
    with seeded_torch(config.seed % 2**63):  # a policy may have weights of its own
        policy = config.policy_class(config.policy, model, group).to(model.device).eval()
    return part_class("learner", config.learner)(config, policy)


class Learner(ABC):
    def __init__(self, config: Config, policy: Any, adam_epsilon: float = 1e-8) -> None:
        self._options, self._seed, self.policy = config.learner, config.seed, policy
        self.model: ActorCritic = policy.model
        self.group: ProcessGroup = policy.team
        self._decay_steps = config.learner.lr_decay_env_steps or config.budget
        self._optimiser = FlatAdam(policy.parameters(), adam_epsilon)
        # A large model's learner is the bottleneck. Of two or three cores, it cannot spare one.
        free_cores = available_cores() - (config.runner.collects_ahead and available_cores() > 3)
        self._threads = config.learner.threads or (free_cores if self._gains_from_threads() else 1)
        reuse_large_blocks()
        self._parts: dict[str, Any] = {"policy": policy, "optimiser": self._optimiser}  # to save
        self._input_statistics = InputStatistics(policy, self.model.layout, self.group)
        self._has_batch_norm, self._updates = bool(batch_norms(self.model)), 0

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        """One update, `env_steps` into the run. Returns its mean statistics."""
        options, progress = self._options, env_steps / self._decay_steps
        learning_rate = options.learning_rate * schedule_factor(
            options.lr_schedule, progress, options.min_lr_lambda
        )
        # A loss that draws noise from torch's global generator then resumes exactly too.
        seed = derive_seed(self._seed, "loss", self.group.rank, self._updates)
        with (
            torch_threads(self._threads),
            _denormals_flushed(),
            seeded_torch(seed, self.model.device),
        ):
            self.policy.before_update(env_steps)
            log = self._learn(rollout, env_steps, learning_rate)
            if self._has_batch_norm:
                obs = rollout.to(self.model.device).flat_obs
                obs = self.model.normaliser(obs) if options.needs_raw_obs else obs
                update_batch_norms(self.model, obs, self.group)
        self._input_statistics.update(rollout, self._input_statistics_share(len(log)))
        self._updates += 1
        statistics = [buffer.sum() for buffer in self.policy.buffers()]
        if not torch.stack([self._optimiser.weights.sum(), *statistics]).isfinite().all():
            largest = float(rollout.reward.abs().max())
            cause = f"A reward of {largest:.3g} may be the cause: lower env.reward_scale."
            raise DivergedError(
                f"Training diverged in update {self._updates}: the weights hold NaN or infinity. "
                "Checkpoints were left as they were. "
                + (
                    cause
                    if largest > _HUGE_REWARD
                    else "Resume with a lower learner.learning_rate."
                )
            )
        return _means(log) | {"minibatches": len(log), "learning_rate": learning_rate}

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        """What is too large for a checkpoint goes into files of its own, in `run_dir`."""
        state = {name: part.state_dict() for name, part in self._parts.items()}
        return state | {"inputs": self._input_statistics.state_dict(), "updates": self._updates}

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
        self._input_statistics.load_state_dict(state.get("inputs", {}))
        self._updates = state["updates"]

    def start_from(self, state: dict[str, Any]) -> None:
        """Take from another run's `state_dict` what goes with its weights.

        That is the statistics of returns, which are the units of its critic, and the policy's own
        parameters, such as SAC's temperature.
        """
        for (part, prefix), moments in self._return_statistics().items():
            if f"{prefix}size" in (saved := state.get(part, {})):
                moments.load_state_dict({key: saved[prefix + key] for key in moments.state_dict()})
        for name, parameter in self.policy.named_parameters(recurse=False):
            stored = state.get("policy", {}).get(name)
            if stored is not None and stored.shape == parameter.shape:
                parameter.data.copy_(stored)

    def _return_statistics(self) -> dict[tuple[str, str], RunningMoments]:
        """By the name of their part, and the prefix of their keys in its state."""
        of_inputs = [
            item.moments for item in self.policy.modules() if isinstance(item, Standardiser)
        ]
        return {
            (part_name, f"{name}." if name else ""): module
            for part_name, part in self._parts.items()
            if isinstance(part, nn.Module)
            for name, module in part.named_modules()
            if isinstance(module, RunningMoments) and module not in of_inputs
        }

    def _input_statistics_share(self, steps: int) -> float:
        """How far the inputs' scaling moves to the new statistics, after that many minibatches."""
        return 1

    def _gains_from_threads(self) -> bool:
        return is_large(self.model)

    @abstractmethod
    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        """Returns the statistics of each minibatch."""

    def _gradient(self, loss: Tensor, stats: Stats, rows: int) -> tuple[Tensor, Stats]:
        """The clipped gradient and the statistics, averaged over ranks in one exchange."""
        gradient = self._optimiser.gradient(loss)
        stats = {
            name: torch.as_tensor(value).detach().to(gradient) for name, value in stats.items()
        }
        if self.group.size > 1:
            packed = torch.cat([gradient, torch.stack([*stats.values(), gradient.new_ones(())])])
            total = self.group.sum(packed * rows)
            gradient, values = (total[:-1] / total[-1]).split([len(gradient), len(stats)])
            stats = dict(zip(stats, values, strict=True))
        norm = clip_gradient(gradient, self._options.grad_clip_type, self._options.grad_clip_value)
        return gradient, stats | {"grad_norm": norm}

    def _apply_gradient(self, gradient: Tensor, learning_rate: float) -> None:
        self._optimiser.step(gradient, learning_rate)
        self.policy.after_step()


def _means(log: list[Stats]) -> dict[str, float]:
    if not log:
        return {}
    means = [torch.stack([row[name] for row in log if name in row]).mean() for name in log[0]]
    return dict(zip(log[0], torch.stack(means).tolist(), strict=True))  # one transfer from a GPU


@contextlib.contextmanager
def _denormals_flushed() -> Iterator[None]:
    """The moments of unused weights decay into denormal numbers, which are slow on a CPU.

    The setting would reach an in-process env's arithmetic too, so it ends with the update.
    """
    before = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
