"""When a run is saved, what its checkpoint holds, and putting that back."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.envs.calls.log import calls_from_array, calls_to_array
from pipeline.errors import DivergedError, EnvError, RunError, StorageError
from pipeline.learners.learner import Learner
from pipeline.migrations.resuming import finish_upgrade
from pipeline.runners.parts import Parts
from pipeline.system.processes import ChildDiedError
from pipeline.system.status import status


def training_state(parts: Parts, with_envs: bool) -> dict[str, Any]:
    """Gather all that a resume needs besides the model. Every rank must call this.

    The envs' state includes what callbacks did to them. Without it, those calls are kept apart.
    """
    collectors = None
    env_calls = None
    if with_envs:
        collectors = parts.group.gather(parts.collector.state_dict())
    else:
        env_calls = calls_to_array(parts.collector.calls_made())
    return {
        "updates": parts.progress.updates,
        "clock": parts.progress.times(),
        "ranks": parts.group.size,
        "learner": parts.learner.state_dict(parts.launch.run_dir),
        "env_manager": parts.env_manager,
        "collectors": collectors,
        "env_calls": env_calls,
        "reward_watch": parts.reward_watch.state_dict(),
        "callbacks": parts.callbacks.state_dict(),
        "evaluation": None if parts.evaluation is None else parts.evaluation.state_dict(),
    }


def restore(parts: Parts, checkpoint: dict[str, Any]) -> None:
    """Bring newly built parts to the state of a checkpoint."""
    state = checkpoint["training"]
    env_steps = checkpoint["env_step"]
    with _explaining_misfit(parts.launch.run_dir):
        if isinstance(parts.learner, Learner):  # no earlier format had several agents
            finish_upgrade(checkpoint, parts.learner.policy, parts.launch.run_dir)
        parts.progress.resume(env_steps, state["updates"], state["clock"])
        parts.reward_watch.load_state_dict(state["reward_watch"])
        parts.learner.load_state_dict(state["learner"], parts.launch.run_dir)
    if state["collectors"] is None:
        parts.collector.load_state_dict(None, env_steps)
        parts.collector.restore_calls(calls_from_array(state["env_calls"]))
    else:
        parts.collector.load_state_dict(state["collectors"][parts.group.rank], env_steps)
    parts.env_calls.expect_lost_calls()
    if parts.group.rank == 0:
        chosen_anew = "callbacks" in parts.launch.given_keys
        parts.callbacks.load_state_dict(state["callbacks"], chosen_anew)
    if parts.evaluation is not None:
        parts.evaluation.load_state_dict(state["evaluation"])


@contextlib.contextmanager
def _explaining_misfit(run_dir: Path) -> Iterator[None]:
    """Report a checkpoint that lacks a part, or whose weights the networks no longer take."""
    try:
        yield
    except (KeyError, RuntimeError) as error:
        is_about_weights = "loading state_dict" in str(error)  # torch has no class for this
        if isinstance(error, RuntimeError) and not is_about_weights:
            raise
        fault = str(error) if is_about_weights else f"It lacks {error}."
        raise RunError(
            f"The checkpoint in {run_dir} does not fit the run: the file has been edited, or the "
            f"code of its policy or model has changed. {fault}"
        ) from error


class Saver:
    """Writes `last.pt` and `step_N.pt`. Every rank must make the same calls."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._config = parts.launch.config.checkpoint
        self._saved_steps = parts.progress.env_steps
        self._saved_at = time.monotonic()
        self._kept_steps = parts.progress.env_steps  # when `keep_if_due` last looked

    def save(self, with_envs: bool = True) -> None:
        parts = self._parts
        with status("saving"):
            state = training_state(parts, with_envs)
            if parts.recorder is not None:
                parts.recorder.save_last(self._agent(), state)
        self._saved_steps = parts.progress.env_steps
        self._saved_at = time.monotonic()

    def save_if_due(self) -> None:
        is_due = self._has_passed(self._config.every_env_steps, since=self._saved_steps)
        if self._is_late() or is_due:
            self.save()

    def keep_if_due(self) -> None:
        """Write the agent alone, to a file that no later checkpoint replaces."""
        every = self._config.keep_every_env_steps
        recorder = self._parts.recorder
        if every and recorder and self._has_passed(every, since=self._kept_steps):
            recorder.keep(self._agent())
        self._kept_steps = self._parts.progress.env_steps

    def say_how_to_resume(self, changes: Mapping[str, float] = {}) -> None:
        if self._parts.recorder is not None:
            self._parts.recorder.say_how_to_resume(self._saved_steps, changes)

    @contextlib.contextmanager
    def rescuing(self) -> Iterator[None]:
        """If the block fails, save what is still sound, and say how to go on."""
        try:
            yield
        except (EnvError, ChildDiedError):  # the learner is between updates, but episodes are lost
            is_alone = self._parts.group.size == 1  # other ranks would not join in
            if is_alone and self._parts.progress.env_steps > self._saved_steps:
                self.save(with_envs=False)
            if self._saved_steps:
                self.say_how_to_resume()
            raise
        except DivergedError:
            lower = self._parts.launch.config.learner.learning_rate / 10
            self.say_how_to_resume({"learner.learning_rate": float(f"{lower:.2g}")})
            raise
        except StorageError:
            self.say_how_to_resume()
            raise

    def _agent(self) -> dict[str, Any]:
        """What every checkpoint holds: the weights, and whether the run scores them by sampling."""
        parts = self._parts
        sampled = parts.launch.config.evaluator.agent == "sampled"
        if parts.evaluation is not None and parts.evaluation.latest_was_sampled:
            sampled = True
        return {
            "env_step": parts.progress.env_steps,
            "model": parts.model.state_dict(),
            "sampled": sampled,
        }

    def _has_passed(self, every: int, since: int) -> bool:
        """Whether the run has passed a multiple of `every` steps since the step `since`."""
        return self._parts.progress.env_steps // every > since // every

    def _is_late(self) -> bool:
        every = self._config.every_seconds
        if every is None or self._parts.progress.env_steps == self._saved_steps:
            return False
        is_late = time.monotonic() - self._saved_at >= every
        return self._parts.group.broadcast(is_late)  # each rank has a clock of its own
