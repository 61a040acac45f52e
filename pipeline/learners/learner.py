"""What every learner does: it turns a rollout into steps of the update, on a schedule."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from pipeline.compiler.compiler import Choice, Compiler
from pipeline.compiler.user_code import is_users_function, overrides_internals
from pipeline.config.schema import EnvConfig, LearnerConfig
from pipeline.envs.goals import GoalEnv
from pipeline.errors import DivergedError
from pipeline.learners.clone_guard import CloneGuard
from pipeline.learners.input_statistics import InputStatistics
from pipeline.learners.update import Due, Update
from pipeline.models.batch_norm import batch_norms, update_batch_norms
from pipeline.models.compute import (
    denormals_flushed,
    is_large,
    reuse_large_blocks,
    seeded_torch,
    torch_threads,
)
from pipeline.policies.advantages import AdvantageEstimator
from pipeline.policies.policy import Policy
from pipeline.reward_models.reward_model import RewardModel
from pipeline.rewards.units import ReturnMoments
from pipeline.rl.data import Batch, Rollout, Stats
from pipeline.rl.schedules import schedule_factor
from pipeline.system.machine import available_cores
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed

LIMITED_REWARDS = "env/rewards_limited"  # a counter, which the summary adds up
_HUGE_REWARD = 1e9


class LearnerSetup(NamedTuple):
    """What a learner needs to know about the rest of its run."""

    seed: int
    budget: int  # env steps
    env: EnvConfig
    clips_rewards: bool  # to ±1, as the env asks
    env_num: int
    rollouts_lag: bool  # another process collects them, with weights that are one update old
    is_warm_start: bool  # the weights come from `init_from`
    compile_choice: Choice
    reward_model: RewardModel | None = None
    goal_env: GoalEnv | None = None  # for hindsight


class Learner(ABC):
    """An update is all the learning from one rollout. A step is that from one minibatch."""

    config_class: ClassVar[type[LearnerConfig]]

    def __init__(self, config: LearnerConfig, policy: Policy, setup: LearnerSetup) -> None:
        self.config = config
        self.policy = policy
        self.model = policy.model
        self.setup = setup
        self.process_group = policy.process_group
        self.updates = 0
        self.steps = 0
        self._update = Update(config, policy)
        self._input_statistics = InputStatistics(policy, self.model.layout, self.process_group)
        self._clone_guard = CloneGuard(self.model.actor)  # idle, unless `guard_clone` is called
        self._has_batch_norm = bool(batch_norms(self.model))
        self._threads = config.threads or self._suitable_threads()
        self._overrides_internals = overrides_internals(self)  # as a user's subclass may
        self._compiler = Compiler(setup.compile_choice)
        # Where it cannot be compiled, this calls `_tensor_step` itself.
        self._compiled_step = self._compiler.compiled(
            self._tensor_step,
            owner=policy,
            threads=self._threads,
            takes_user_code=setup.compile_choice.updates_user_code,
        )
        for module in policy.modules():
            if isinstance(module, AdvantageEstimator):  # it runs in `targets`, outside the step
                module.compile_with(self._compiler, self._threads)
        reuse_large_blocks()  # a setting of the memory allocator, for speed alone

    @property
    def is_compiled(self) -> bool:
        return self._compiled_step.enabled

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        """Make one update, `env_steps` into the run, and return what to log about it."""
        learning_rate = self._learning_rate(env_steps)
        was_compiled = self.is_compiled
        # A loss that draws noise from torch's global generator then resumes exactly too.
        seed = derive_seed(self.setup.seed, "loss", self.process_group.rank, self.updates)
        device = self.model.device
        with torch_threads(self._threads), denormals_flushed(), seeded_torch(seed, device):
            self.policy.before_update(env_steps)
            self._check_compiled_step()
            step_stats = self._learn(rollout, env_steps, learning_rate)
            if self._has_batch_norm and not self._clone_guard.hold_steps:  # as for its inputs
                self._update_batch_norms(rollout.to(device))
        for target_network in self._update.targets:
            target_network.copy_buffers()  # the steps have moved only its parameters
        self._update_input_statistics(rollout, new_steps=len(step_stats))
        self.updates += 1
        if was_compiled and not self.is_compiled and self.process_group.rank == 0:
            logger.info(f"The update runs without compiling, as {self._compiled_step.obstacle}.")
        self._require_finite_weights(rollout)
        row = _means(step_stats) | {"minibatches": len(step_stats), "learning_rate": learning_rate}
        if self._limited_rewards:
            row[LIMITED_REWARDS] = self._limited_rewards
        return row

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        """Every rank calls this. What is too large for a checkpoint goes to files in `run_dir`."""
        return {
            "policy": self.policy.state_dict(),
            "optimiser": self._update.state_dict(),
            "inputs": self._input_statistics.state_dict(),
            "compiler": self._compiler.state_dict(),
            "clone_hold_steps": self._clone_guard.hold_steps,
            "updates": self.updates,
            "steps": self.steps,
        }

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        self.policy.load_state_dict(state["policy"])
        self._update.load_state_dict(state["optimiser"])
        self._input_statistics.load_state_dict(state["inputs"])
        self._compiler.load_state_dict(state["compiler"])
        self._clone_guard.hold_steps = state["clone_hold_steps"]
        self.updates = state["updates"]
        self.steps = state["steps"]

    def start_from(self, state: dict[str, Any]) -> None:
        """Take from another run's `state_dict` what goes with the weights of `init_from`.

        That is the statistics of returns, which set the units of its critic, and the policy's own
        parameters, such as SAC's temperature.
        """
        wanted = dict(self.policy.named_parameters(recurse=False))
        for name, module in self.policy.named_modules():
            if isinstance(module, ReturnMoments):
                wanted |= module.state_dict(prefix=f"{name}.")
        for name, tensor in wanted.items():
            stored = state["policy"].get(name)  # the other run may have had another algorithm
            if stored is not None and stored.shape == tensor.shape:
                tensor.detach().copy_(stored)

    def guard_clone(self) -> None:
        """Hold back an actor from `paceline imitate` until the critics have learnt about it."""
        self._clone_guard.hold(self.config.steps_within(self.setup.budget))

    @abstractmethod
    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        """Call `_step` for each minibatch, and return the statistics of each."""

    def _prepared_batch(self, inputs: Any) -> Batch:
        """Make the policy's batch from what `_step` was given. This is compiled with the update."""
        return inputs

    @property
    @abstractmethod
    def _limited_rewards(self) -> int:
        """How many rewards of the latest rollout were taken for glitches."""

    def _step(self, inputs: Batch, learning_rate: float) -> Stats:
        """Learn from one minibatch. Call `_count_step` next, unless `target_kl` stopped it."""
        rate = torch.tensor(learning_rate, dtype=torch.float64, device=self.model.device)
        due = self._update.due(self.steps + 1)  # the groups and target networks that move now
        with self._clone_guard.stepping(self.steps):
            return self._compiled_step(inputs, rate, due)

    def _tensor_step(self, inputs: Batch, learning_rate: Tensor, due: Due) -> Stats:
        """Take the step itself. This is the function that is compiled."""
        return self._update(self._prepared_batch(inputs), learning_rate, due)

    def _check_compiled_step(self) -> None:
        """Keep compiled code true to Python values, such as those that `before_update` has set.

        It holds them as constants. A user's own learner might change them at any step.
        """
        self._compiled_step.recheck()
        if self.is_compiled and self._overrides_internals:
            self._compiled_step.give_up(f"{type(self).__name__} overrides a private method")

    def _count_step(self) -> None:
        self.steps += 1
        self.policy.after_step()
        # A value that changes at every step cannot be a constant of the compiled code.
        has_own_hook = self.is_compiled and is_users_function(self.policy.after_step)
        if has_own_hook and self._compiled_step.has_python_changed():
            self._compiled_step.give_up("the policy's after_step changes a Python value")

    def _learning_rate(self, env_steps: int) -> float:
        config = self.config
        progress = env_steps / (config.lr_decay_env_steps or self.setup.budget)
        factor = schedule_factor(config.lr_schedule, progress, config.min_lr_lambda)
        return config.learning_rate * factor

    def _update_input_statistics(self, rollout: Rollout, new_steps: int) -> None:
        """Move the normalisation of observations towards the statistics with this rollout in them.

        This follows the steps, so that they see observations scaled as the actor saw them.
        A share below 1 protects weights that were trained on another run's statistics.
        """
        # A clone keeps its dataset's scaling: any shift would change its actions, past every limit.
        if not self._clone_guard.hold_steps:
            self._input_statistics.update(rollout, self._input_statistics_share(new_steps))

    def _input_statistics_share(self, steps: int) -> float:
        """Say how far the inputs' scaling moves to the new statistics, after that many steps."""
        return 1

    def _gains_from_threads(self) -> bool:
        return is_large(self.model)

    def _suitable_threads(self) -> int:
        if not self._gains_from_threads():
            return 1
        cores = available_cores()
        # Such a learner is the bottleneck. Of two or three cores, it cannot spare one to collect.
        return cores - 1 if self.setup.rollouts_lag and cores > 3 else cores

    def _update_batch_norms(self, rollout: Rollout) -> None:
        obs = rollout.flat_obs
        if self.config.needs_raw_obs:  # so the collector has not normalised them
            obs = self.model.actor.normaliser(obs)
        update_batch_norms(self.model, obs, self.process_group)

    def _require_finite_weights(self, rollout: Rollout) -> None:
        weights = [optimiser.weights for optimiser in self._update.optimisers.values()]
        # One NaN or infinity spoils its tensor's sum, which is cheaper to check.
        sums = [tensor.sum() for tensor in (*weights, *self.policy.buffers())]
        if torch.stack(sums).isfinite().all():
            return
        advice = "Resume with a lower learner.learning_rate."
        largest = float(rollout.reward.abs().max())
        if largest > _HUGE_REWARD:
            advice = f"A reward of {largest:.3g} may be the cause: lower env.reward_scale."
        raise DivergedError(
            f"Training diverged in update {self.updates}: the weights hold NaN or infinity. "
            f"Checkpoints were left as they were. {advice}"
        )


def _means(step_stats: list[Stats]) -> dict[str, float]:
    """Average each scalar over the steps that gave it."""
    by_name: dict[str, list[Tensor]] = {}
    for stats in step_stats:
        for name, value in stats.items():
            by_name.setdefault(name, []).append(value)
    if not by_name:
        return {}
    means = torch.stack([torch.stack(values).mean() for values in by_name.values()])
    return dict(zip(by_name, means.tolist(), strict=True))  # in one transfer from a GPU
