"""Behaviour cloning: fitting an actor to demonstrations until held-out episodes stop gaining."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.compiler.compiler import Compiler
from pipeline.envs.goals import has_goals
from pipeline.errors import ConfigError, DivergedError
from pipeline.imitation.demonstrations import Chunk, Demonstrations
from pipeline.imitation.loss import CloningLoss
from pipeline.learners.hindsight import with_achieved_as_desired
from pipeline.learners.input_statistics import InputStatistics
from pipeline.learners.optimiser import FlatAdam
from pipeline.models.compile_choice import compile_choice
from pipeline.models.compute import is_large, torch_threads
from pipeline.models.model import Model
from pipeline.models.q_network import QNetwork
from pipeline.rl.data import Observations
from pipeline.spaces.layout import take_rows
from pipeline.system.machine import available_cores
from pipeline.system.process_group import ProcessGroup
from pipeline.system.seeding import derive_seed

_FEWEST_MINIBATCHES = 200  # in an epoch, or a small dataset would run out of patience at once
_ROWS_AT_ONCE = 1024  # outside training
_LEAST_GAIN = 0.01  # as a share of the loss
_LEAST_GAIN_NEAR_ZERO = 1e-5


class CloneSettings(NamedTuple):
    held_out_share: float
    patience: int
    max_epoch: int
    batch_size: int
    learning_rate: float


@dataclass
class _Course:
    learning_rate: float
    epochs: int = 0
    best_epoch: int = 0
    best_loss: float = math.inf
    epochs_without_gain: int = 0
    dataset_return: float = 0.0


def require_clonable(model: Model) -> None:
    if isinstance(model, QNetwork):
        raise ConfigError(
            f"policy={model.config.policy.type} acts by values, which actions alone cannot teach. "
            "Clone for policy=ppo."
        )
    if model.actor.hidden_size:
        raise ConfigError(
            f"imitate does not work with model={model.config.model.type}. For a memory, add "
            "gymnasium.wrappers.FrameStackObservation to env.wrappers."
        )


class Cloner:
    def __init__(self, model: Model, data: Demonstrations, settings: CloneSettings) -> None:
        if data.episodes < 2:
            raise ConfigError(f"data: '{data.id}' needs at least two episodes, one to hold out.")
        self._model = model
        self._data = data
        self._settings = settings
        self._course = _Course(settings.learning_rate)
        episodes = self._rng("held_out").permutation(data.episodes).tolist()
        held_out = min(max(round(settings.held_out_share * data.episodes), 1), data.episodes - 1)
        self._held_out = episodes[:held_out]
        self._training = episodes[held_out:]
        self._loss = CloningLoss(model.actor)
        parameters = model.actor.named_parameters()
        trained = {name: value for name, value in parameters if value.requires_grad}
        self._optimiser = FlatAdam(trained, epsilon=1e-8)
        self._threads = available_cores() if is_large(model) else 1
        self._compiler = Compiler(compile_choice(model.config, model))
        self._compiled_step = self._compiler.compiled(self._step, model, self._threads)

    @property
    def stop_reason(self) -> str | None:
        if self._course.epochs_without_gain >= self._settings.patience:
            return "patience"
        return "max_epoch" if self._course.epochs >= self._settings.max_epoch else None

    @property
    def is_at_best(self) -> bool:
        return self._course.best_epoch == self._course.epochs

    def fit_inputs(self) -> None:
        """Set the statistics of the inputs from the dataset, and so check all of it."""
        statistics = InputStatistics(self._model, self._model.layout, ProcessGroup())
        may_relabel = self._model.config.learner.may_relabel and has_goals(self._model.layout)
        for chunk in self._data.chunks(self._training):
            self._course.dataset_return += chunk.total_reward / self._data.episodes
            for raw, action in self._in_order(chunk):
                obs = {key: values[None] for key, values in raw.items()}
                valid = action.new_ones(1, len(action), dtype=torch.bool)
                samples = self._model.actor.normaliser.samples(obs, valid)
                if may_relabel:  # fine-tuning keeps these statistics
                    samples = with_achieved_as_desired(samples)
                statistics.add(samples, obs, valid)
        for chunk in self._data.chunks(self._held_out):
            self._course.dataset_return += chunk.total_reward / self._data.episodes

    def train_epoch(self) -> dict[str, float]:
        """Learn for one epoch, judge it, and return what to log."""
        course = self._course
        rng = self._rng("epoch", course.epochs)
        rate = torch.tensor(course.learning_rate, dtype=torch.float64, device=self._model.device)
        total = 0.0
        steps = 0
        with torch_threads(self._threads):
            while steps < _FEWEST_MINIBATCHES:
                for raw, action in self._shuffled(rng.permutation(self._training).tolist(), rng):
                    total += float(self._compiled_step(raw, action, rate))
                    steps += 1
            held_out_loss = self._held_out_loss()
        self._judge(held_out_loss)
        losses = {"train_loss": total / steps, "held_out_loss": held_out_loss}
        return {"epoch": course.epochs, "learning_rate": float(rate)} | losses

    def summary(self) -> dict[str, Any]:
        return {
            "stop_reason": self.stop_reason,
            "compiled": self._compiled_step.enabled,
            "epochs": self._course.epochs,
            "held_out_loss": self._course.best_loss,
            "dataset_return": self._course.dataset_return,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "course": asdict(self._course),
            "optimiser": self._optimiser.state_dict(),
            "compiler": self._compiler.state_dict(),
            "dataset_size": (self._data.episodes, self._data.steps),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["dataset_size"] != (self._data.episodes, self._data.steps):
            raise ConfigError(f"data: '{self._data.id}' has changed since the run began.")
        self._course = _Course(**state["course"])
        self._optimiser.load_state_dict(state["optimiser"])
        self._compiler.load_state_dict(state["compiler"])

    def _step(self, raw: Observations, action: Tensor, learning_rate: Tensor) -> Tensor:
        loss = self._loss(raw, action)
        self._optimiser.step(self._optimiser.gradient(loss), learning_rate)
        return loss.detach()

    def _judge(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError("Cloning diverged. Start again with a lower learning_rate.")
        course = self._course
        course.epochs += 1
        if loss < (1 - _LEAST_GAIN) * course.best_loss - _LEAST_GAIN_NEAR_ZERO:
            course.epochs_without_gain = 0
        else:
            course.epochs_without_gain += 1
            course.learning_rate /= 2
        if loss < course.best_loss:
            course.best_loss = loss
            course.best_epoch = course.epochs

    @torch.no_grad()
    def _held_out_loss(self) -> float:
        total = 0.0
        rows = 0
        for chunk in self._data.chunks(self._held_out):
            for raw, action in self._in_order(chunk):
                total += float(self._loss(raw, action)) * len(action)
                rows += len(action)
        return total / rows

    def _shuffled(
        self, episodes: Sequence[int], rng: np.random.Generator
    ) -> Iterator[tuple[Observations, Tensor]]:
        """Yield minibatches of one size, so that one compiled step serves them all."""
        size = self._settings.batch_size
        for chunk in self._data.chunks(episodes):
            order = rng.permutation(len(chunk.action))
            for rows in np.resize(order, (math.ceil(len(order) / size), size)):
                yield self._tensors(chunk, rows)

    def _in_order(self, chunk: Chunk) -> Iterator[tuple[Observations, Tensor]]:
        for start in range(0, len(chunk.action), _ROWS_AT_ONCE):
            yield self._tensors(chunk, slice(start, start + _ROWS_AT_ONCE))

    def _tensors(self, chunk: Chunk, rows: np.ndarray | slice) -> tuple[Observations, Tensor]:
        action = torch.tensor(chunk.action[rows], device=self._model.device)
        return self._model.actor.tensors(take_rows(chunk.obs, rows)), action

    def _rng(self, *purpose: str | int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._model.config.seed, *purpose))
