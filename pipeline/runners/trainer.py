"""The training loop of every runner and algorithm."""

from typing import Any

from pipeline.rl.data import GameRollout, Rollout
from pipeline.runners.parts import Parts
from pipeline.runners.reward_watch import RewardWatch
from pipeline.runners.rollout_metrics import rollout_metrics
from pipeline.runners.saving import Saver
from pipeline.runners.stopping import Ending


class Trainer:
    """Under `runner=distributed` every rank has one, and all take the same decisions."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._progress = parts.progress
        self._saver = Saver(parts)

    def run(self) -> dict[str, Any]:
        """Train until the run ends. Rank 0 returns the summary, and the others an empty one."""
        parts = self._parts
        with parts.stopping.listening(), self._saver.rescuing():
            parts.callbacks.start()
            while (ending := self._agree_on_ending()) is None:
                self._saver.save_if_due()
                with self._progress.timing("collect"):
                    rollout: Any = parts.collector.collect()  # of the kind that the learner takes
                with self._progress.timing("learn"):
                    stats = parts.learner.train(rollout, self._progress.env_steps)
                self._record_update(rollout, stats)
                with self._progress.timing("evaluate"):
                    self._evaluate_if_due()
                self._watch_rewards(rollout)
            if ending is Ending.FINISHED:
                return self._finish()
            return self._interrupt()

    def _agree_on_ending(self) -> Ending | None:
        """Decide with the other ranks whether the run ends here, and how."""
        # Callbacks run on rank 0. The other ranks carry out their `call_envs` here.
        self._parts.env_calls.serve()
        return self._parts.stopping.agree(self._stop_reason())

    def _stop_reason(self) -> str | None:
        evaluation = self._parts.evaluation
        solved = evaluation is not None and evaluation.solved
        return self._parts.stopping.reason(self._progress, solved)

    def _record_update(self, rollout: Rollout | GameRollout, stats: dict[str, float]) -> None:
        """Count the update, and hand its row of metrics to all who follow the run."""
        parts = self._parts
        env_steps, episode_metrics = rollout_metrics(
            rollout, parts.launch.config, parts.env_facts, parts.group
        )
        self._progress.add_update(env_steps)
        row = self._progress.row(episode_metrics | stats)
        if parts.recorder is not None:
            parts.recorder.log(row)
        if parts.evaluation is not None:
            parts.evaluation.observe(row)  # to compare the greedy agent with the training one
        self._saver.keep_if_due()  # step_N.pt, under `checkpoint.keep_every_env_steps`
        parts.callbacks.notify("on_update", row)

    def _watch_rewards(self, rollout: Any) -> None:
        """Warn if no reward ever comes. With several agents, stop if teammates are opposed."""
        self._parts.env_calls.serve()  # before the ranks exchange anything else
        watch = self._parts.reward_watch
        if isinstance(watch, RewardWatch):
            watch.observe(rollout, self._progress)
        elif objection := watch.objection_to(rollout):
            self._saver.save()
            self._saver.say_how_to_resume()
            raise objection

    def _evaluate_if_due(self) -> None:
        evaluation = self._parts.evaluation
        if evaluation is None:
            return
        progress = self._progress
        self._record_scores(progress.updates)  # of earlier snapshots, from the background
        if self._stop_reason():  # `_finish` evaluates the last weights, in full
            return
        if evaluation.is_due(progress.env_steps, progress.wall_seconds):
            evaluation.submit(progress.env_steps, progress.updates, progress.wall_seconds)
            self._record_scores(progress.updates)  # of this one, unless it is in the background

    def _record_scores(self, update: int | None) -> None:
        """Log the scores that count by this update. With None, wait for them all."""
        parts = self._parts
        assert parts.evaluation is not None and parts.recorder is not None
        for row in parts.evaluation.results(update):
            parts.recorder.log(row)
            if "eval_failed" not in row:
                parts.callbacks.notify("on_evaluation", row)

    def _finish(self) -> dict[str, Any]:
        """Evaluate the last weights, save, and sum up."""
        parts = self._parts
        progress = self._progress
        if parts.evaluation is not None:
            with progress.timing("evaluate"):
                now = progress.wall_seconds
                parts.evaluation.submit(progress.env_steps, progress.updates, now, final=True)
                self._record_scores(update=None)
        if self._agree_on_ending() is Ending.INTERRUPTED:  # a callback failed on those scores
            return self._interrupt()
        self._saver.save()
        summary = self._write_summary()
        parts.callbacks.notify("on_end", summary)
        parts.env_calls.serve()  # `on_end` may have called the envs
        parts.stopping.raise_error()  # if `on_end` or a logger has failed
        return summary

    def _write_summary(self) -> dict[str, Any]:
        parts = self._parts
        if parts.recorder is None:
            return {}
        scores: dict[str, Any] = {"final_return": None, "best_return": None}
        if parts.evaluation is not None:
            scores = parts.evaluation.summary()
        details = {"stop_reason": self._stop_reason(), "compiled": parts.learner.is_compiled}
        return parts.recorder.summarise(self._progress.summary() | details | scores)

    def _interrupt(self) -> dict[str, Any]:
        """Save, and then raise the error or the signal that stopped the run."""
        self._saver.save()
        self._saver.say_how_to_resume()
        self._parts.stopping.raise_error()
        self._parts.stopping.raise_signal()
        # Only ranks above 0 get here, when a callback or a logger has failed on rank 0. They end
        # quietly, or torchrun would kill rank 0 before it has reported the error.
        return {}
