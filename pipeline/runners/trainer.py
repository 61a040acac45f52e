"""The training loop of every runner and algorithm, and the parts that it is given."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from pipeline.artifacts.checkpoints import read_best
from pipeline.artifacts.init_from import load_start, read_start
from pipeline.artifacts.recorder import NoRecorder, Recorder
from pipeline.artifacts.resume import checkpoint_to_resume
from pipeline.config.launch import Launch
from pipeline.errors import DivergedError, EnvError, StorageError
from pipeline.evaluators.best import BestFile
from pipeline.evaluators.evaluation import Evaluation, NoEvaluation
from pipeline.learners.build import build_learner
from pipeline.learners.learner import Learner
from pipeline.migrations.resuming import finish_upgrade
from pipeline.models.build import build_model
from pipeline.models.compute import torch_for_training
from pipeline.rl.data import Rollout
from pipeline.runners.callbacks import Callbacks, Run
from pipeline.runners.clock import Clock
from pipeline.runners.env_calls import EnvCalls
from pipeline.runners.introduction import introduction
from pipeline.runners.preflight import Setup
from pipeline.runners.rollout_metrics import rollout_metrics
from pipeline.runners.stopping import Ending, Stopping
from pipeline.system.messages import logger
from pipeline.system.processes import ChildDiedError


class Trainer:
    """Under `runner=distributed` every rank has one, and all take the same decisions."""

    def __init__(self, setup: Setup) -> None:
        launch, runner, folder, envs = setup.launch, setup.runner, setup.folder, setup.train_envs
        self._config = config = launch.config
        self.env_steps = self._updates = self._saved_steps = 0
        self._run_dir = launch.run_dir
        self._clock = Clock(setup.started)
        self._saved_at = time.monotonic()
        with contextlib.ExitStack() as parts:

            def owned(part: Any) -> Any:
                return parts.enter_context(contextlib.closing(part))

            parts.enter_context(torch_for_training())
            self._group = group = owned(runner.join_group())
            saved = group.broadcast(checkpoint_to_resume(launch, folder, envs.layout, group.size))
            self._stopping = stopping = Stopping(config, group)
            self._model = model = build_model(config, envs.layout, config.device)
            if saved is None:
                config.policy_class.check_env(envs.layout)
                model.check_env(config, envs.layout)
            self._learner = self._build_learner(launch, resuming=saved is not None)
            indices = group.share(config.collector.env_num)
            self._collector = owned(runner.start_collector(config, envs, indices, model))
            self._env_calls = EnvCalls(self._collector, group)
            self._callbacks = Callbacks(setup.callbacks, Run(self, launch.run_dir), stopping.fail)
            self._recorder, self._evaluation = NoRecorder(), NoEvaluation()
            if folder is not None:
                recorder = Recorder(launch, envs.layout, folder, setup.writers, stopping.fail)
                self._recorder = owned(recorder)
                if config.evaluator.enabled:
                    best = BestFile(
                        recorder.save_best, config.env.stop_value, read_best(folder.path)
                    )
                    self._evaluation = owned(Evaluation(config, setup.eval_envs, model, best))
            self._collector.wait_until_ready()
            if folder is not None:
                for line in introduction(launch, envs, model, saved["env_step"] if saved else 0):
                    logger.info(line)
            if saved:
                self._restore(saved, chose_callbacks="callbacks" in launch.given_keys)
            self._recorder.start(saved)
            self._parts = parts.pop_all()

    def run(self) -> dict[str, Any]:
        """Train until the run ends. Rank 0 returns the summary."""
        with self._stopping.listening(), self._saving_on_failure():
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

    def _build_learner(self, launch: Launch, resuming: bool) -> Learner:
        config, group = self._config, self._group
        if config.init_from is None or resuming:
            return build_learner(config, self._model, group)
        start = group.broadcast(read_start(config.init_from) if group.rank == 0 else None)
        load_start(start, self._model, launch)  # before the policy copies it to a target network
        learner = build_learner(config, self._model, group)
        learner.start_from(start["learner"])
        return learner

    def _stop_reason(self) -> str | None:
        return self._stopping.reason(
            self.env_steps, self._clock.wall_seconds, self._evaluation.solved
        )

    def _agree_on_ending(self) -> Ending | None:
        self._env_calls.serve()
        return self._stopping.agree(self._stop_reason())

    def _record_update(self, rollout: Rollout, stats: dict[str, float]) -> None:
        names = self._config.env_with_metric.info_names
        metric_key = self._config.evaluator.info_key
        steps, episodes = rollout_metrics(rollout, names, self._group, metric_key)
        before, self.env_steps = self.env_steps, self.env_steps + steps
        self._updates += 1
        row = self.log(episodes | stats)
        self._evaluation.observe(row)
        every = self._config.checkpoint.keep_every_env_steps
        if every is not None and self.env_steps // every > before // every:
            self._recorder.keep(self.env_steps, self._model.state_dict())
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
            if "eval_return" in row:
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
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (EnvError, ChildDiedError):  # the learner is between updates, but episodes are lost
            if self._group.size == 1 and self.env_steps > self._saved_steps:
                self._save(with_envs=False)
            if self._saved_steps:
                self._recorder.say_how_to_resume(self._saved_steps)
            raise
        except DivergedError:
            lower = float(f"{self._config.learner.learning_rate / 10:.2g}")
            self._recorder.say_how_to_resume(self._saved_steps, {"learner.learning_rate": lower})
            raise
        except StorageError:
            self._recorder.say_how_to_resume(self._saved_steps)
            raise

    def _checkpoint_if_due(self) -> None:
        options = self._config.checkpoint
        every = options.every_env_steps
        is_due = self.env_steps // every > self._saved_steps // every
        if options.every_seconds is not None and self.env_steps > self._saved_steps:
            is_late = time.monotonic() - self._saved_at >= options.every_seconds
            is_due |= self._group.broadcast(is_late)  # each rank has a clock of its own
        if is_due:
            self._save()

    def _save(self, with_envs: bool = True) -> None:
        state = {
            "collectors": self._group.gather(self._collector.state_dict()) if with_envs else None,
            "updates": self._updates,
            "clock": self._clock.state_dict(),
            "learner": self._learner.state_dict(self._run_dir),
            "scoreboard": self._evaluation.state_dict(),
            "callbacks": self._callbacks.state_dict(),
            "env_calls": self._env_calls.state_dict(),
            "ranks": self._group.size,
        }
        self._recorder.save_last(self.env_steps, self._model.state_dict(), state)
        self._saved_steps = self.env_steps
        self._saved_at = time.monotonic()

    def _restore(self, checkpoint: dict[str, Any], chose_callbacks: bool) -> None:
        finish_upgrade(checkpoint, self._learner.policy, self._run_dir)
        state = {"callbacks": {}, "env_calls": {"made": []}} | checkpoint["training"]
        self.env_steps = self._saved_steps = checkpoint["env_step"]
        self._updates, collectors = state["updates"], state["collectors"]
        self._clock.load_state_dict(state["clock"])
        self._learner.load_state_dict(state["learner"], self._run_dir)
        self._collector.load_state_dict(collectors and collectors[self._group.rank], self.env_steps)
        self._env_calls.load_state_dict(state["env_calls"], repeat=collectors is None)
        if self._group.rank == 0:
            self._callbacks.load_state_dict(state["callbacks"], chose_callbacks)
        self._evaluation.load_state_dict(state["scoreboard"])
