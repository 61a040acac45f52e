"""The training loop of every runner and algorithm, and the parts that it is given."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from pipeline.artifacts.recorder import NoRecorder, Recorder
from pipeline.artifacts.resume import checkpoint_to_resume
from pipeline.artifacts.writers.jsonl import COUNTER_PREFIX
from pipeline.errors import EnvError
from pipeline.evaluators.evaluation import Evaluation, NoEvaluation
from pipeline.learners.learner import build_learner
from pipeline.models.build import build_model
from pipeline.models.compute import torch_for_training
from pipeline.rl.data import Rollout
from pipeline.runners.callbacks import Callbacks, Run
from pipeline.runners.clock import Clock
from pipeline.runners.env_calls import EnvCalls
from pipeline.runners.preflight import Setup
from pipeline.runners.stopping import Ending, Stopping
from pipeline.system.messages import logger
from pipeline.system.processes import ChildDiedError


class Trainer:
    """Under `runner=distributed` every rank has one, and all take the same decisions."""

    def __init__(self, setup: Setup) -> None:
        launch, runner, folder, envs = setup.launch, setup.runner, setup.folder, setup.train_envs
        self._config = config = launch.config
        self.env_steps = self._updates = self._saved_steps = 0
        self._clock = Clock(setup.started)
        with contextlib.ExitStack() as parts:

            def owned(part: Any) -> Any:
                return parts.enter_context(contextlib.closing(part))

            parts.enter_context(torch_for_training())
            self._group = group = owned(runner.join_group())
            saved = group.broadcast(checkpoint_to_resume(launch, folder, envs.layout, group.size))
            self._stopping = stopping = Stopping(config, group)
            self._model = model = build_model(config, envs.layout, config.device)
            self._learner = build_learner(config, model, group)
            indices = group.share(config.collector.env_num)
            self._collector = owned(runner.start_collector(config, envs, indices, model))
            self._env_calls = EnvCalls(self._collector, group)
            self._callbacks = Callbacks(setup.callbacks, Run(self, launch.run_dir), stopping.fail)
            self._recorder, self._evaluation = NoRecorder(), NoEvaluation()
            if folder is not None:
                recorder = Recorder(config, envs.layout, folder, setup.writers, stopping.fail)
                evaluation = Evaluation(config, setup.eval_envs, model, recorder.save_best)
                self._recorder, self._evaluation = owned(recorder), owned(evaluation)
            self._collector.wait_until_ready()
            if folder is not None:
                step = f", from step {saved['env_step']:,}" if saved else ""
                title = f"Training {config.policy.type} on {config.env.id}{step}, in {folder.path}"
                for line in (title, *launch.notes):
                    logger.info(line)
            if saved:
                self._restore(saved)
            self._recorder.start(saved)
            self._parts = parts.pop_all()

    def run(self) -> dict[str, Any]:
        """Train until the run ends. Rank 0 returns the summary."""
        with self._stopping.listening(), self._saving_if_envs_fail():
            self._callbacks.notify("on_start")
            self._callbacks.state_dict()  # one that cannot be saved should fail now, not in an hour
            while (ending := self._agree_on_ending()) is None:
                self._checkpoint_if_due()
                with self._clock.timing("collect"):
                    rollout = self._collector.collect()
                with self._clock.timing("learn"):
                    stats = self._learner.train(rollout, self.env_steps)
                self._record_update(rollout, stats)
                self._evaluate_if_due()
            return self._finish() if ending is Ending.FINISHED else self._interrupt()

    def close(self) -> None:
        self._parts.close()

    def log(self, values: dict[str, Any]) -> dict[str, Any]:
        when = {"env_step": self.env_steps, "wall_seconds": self._clock.wall_seconds}
        self._recorder.log(row := when | values | when)
        return row

    def stop(self) -> None:
        self._stopping.request()

    def call_envs(self, name: str, args: tuple) -> list[Any]:
        return self._env_calls.call(name, args)

    def _stop_reason(self) -> str | None:
        return self._stopping.reason(self.env_steps, self._evaluation.solved)

    def _agree_on_ending(self) -> Ending | None:
        self._env_calls.serve()
        return self._stopping.agree(self._stop_reason())

    def _record_update(self, rollout: Rollout, stats: dict[str, float]) -> None:
        """With every rank's steps, and the episodes that ended in them."""
        returns, lengths = rollout.episode_returns, rollout.episode_lengths
        own = [int(rollout.valid.sum()), len(returns), sum(returns), sum(lengths)]
        sums = torch.tensor([*own, *rollout.counters.values()], dtype=torch.float64)
        steps, episodes, total_return, total_length, *counts = self._group.sum(sums).tolist()
        self.env_steps += int(steps)
        self._updates += 1
        row = {}
        if episodes:
            row = {"train_return": total_return / episodes, "train_length": total_length / episodes}
        counted = zip(rollout.counters, counts, strict=True)
        row |= {COUNTER_PREFIX + name: count for name, count in counted if count}
        row = self.log(row | {"train_episodes": int(episodes)} | stats)
        self._callbacks.notify("on_update", row)

    def _evaluate_if_due(self) -> None:
        with self._clock.timing("evaluate"):
            self._record_scores(self._updates)
            now = self._clock.wall_seconds
            # The last weights are left to `_finish`, which evaluates them in full.
            if not self._stop_reason() and self._evaluation.is_due(self.env_steps, now):
                self._evaluation.submit(self.env_steps, self._updates, now)
                self._record_scores(self._updates)

    def _record_scores(self, update: int | None) -> None:
        for row in self._evaluation.results(update):
            self._recorder.log(row)
            self._callbacks.notify("on_evaluation", row)

    def _finish(self) -> dict[str, Any]:
        """Evaluate the last weights, wait for every score, save and sum up."""
        clock, evaluation = self._clock, self._evaluation
        with clock.timing("evaluate"):
            evaluation.submit(self.env_steps, self._updates, clock.wall_seconds, final=True)
            self._record_scores(None)
        if self._agree_on_ending() is Ending.INTERRUPTED:  # a callback failed on those scores
            return self._interrupt()
        self._save()
        ending = {"stop_reason": self._stop_reason()} | evaluation.summary()
        summary = self._recorder.summarise({"env_steps": self.env_steps} | clock.summary() | ending)
        self._callbacks.notify("on_end", summary)
        self._env_calls.serve()
        self._stopping.raise_error()
        return summary

    def _interrupt(self) -> dict[str, Any]:
        self._save()
        self._recorder.say_how_to_resume(self.env_steps)
        self._stopping.raise_error()
        self._stopping.raise_signal()
        return {}  # rank 0 has the error. Were we to fail too, torchrun would cut its report short

    @contextlib.contextmanager
    def _saving_if_envs_fail(self) -> Iterator[None]:
        """The learner is between updates then, but the envs' episodes are lost."""
        try:
            yield
        except (EnvError, ChildDiedError):
            if self._group.size == 1 and self.env_steps > self._saved_steps:
                self._save(with_envs=False)
                self._recorder.say_how_to_resume(self.env_steps)
            raise

    def _checkpoint_if_due(self) -> None:
        every = self._config.checkpoint.every_env_steps
        if self.env_steps // every > self._saved_steps // every:
            self._save()

    def _save(self, with_envs: bool = True) -> None:
        state = {
            "collectors": self._group.gather(self._collector.state_dict()) if with_envs else None,
            "updates": self._updates,
            "clock": self._clock.state_dict(),
            "learner": self._learner.state_dict(),
            "scoreboard": self._evaluation.state_dict(),
            "callbacks": self._callbacks.state_dict(),
            "env_calls": self._env_calls.state_dict(),
            "ranks": self._group.size,
        }
        self._saved_steps = self.env_steps
        self._recorder.save_last(self.env_steps, self._model.state_dict(), state)

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        state = {"callbacks": {}, "env_calls": {"made": []}} | checkpoint["training"]
        self.env_steps = self._saved_steps = checkpoint["env_step"]
        self._updates, collectors = state["updates"], state["collectors"]
        self._clock.load_state_dict(state["clock"])
        self._learner.load_state_dict(state["learner"])
        self._collector.load_state_dict(collectors and collectors[self._group.rank], self.env_steps)
        self._env_calls.load_state_dict(state["env_calls"], repeat=collectors is None)
        self._callbacks.load_state_dict(state["callbacks"] if self._group.rank == 0 else {})
        self._evaluation.load_state_dict(state["scoreboard"])
