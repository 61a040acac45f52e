"""What happens between updates: counting, evaluating, saving and deciding to stop."""

import signal
from typing import Any

import torch

from pipeline.artifacts.writers.jsonl import COUNTER_PREFIX, counter_totals
from pipeline.collectors.collector import RolloutSource
from pipeline.config.schema import Config
from pipeline.errors import Interrupted
from pipeline.learners.learner import Learner
from pipeline.rl.data import Rollout
from pipeline.runners.clock import Clock
from pipeline.runners.recorder import Recorder
from pipeline.runners.stopping import StopRequest


class Session:
    """Every rank has one and takes the same decisions. Only rank 0's has a recorder."""

    def __init__(
        self,
        config: Config,
        collector: RolloutSource,
        learner: Learner,
        clock: Clock,
    ) -> None:
        self._config, self._collector, self._learner = config, collector, learner
        self._team, self.clock = learner.team, clock
        self._recorder: Recorder | None = None
        self.stop_request = StopRequest()
        self.env_steps = self._updates = self._saved_steps = 0
        self._solved = False
        self._signal = 0  # as the whole team has agreed on it

    @property
    def finished(self) -> bool:
        return self._solved or self.env_steps >= self._config.max_env_step

    def restore(self, checkpoint: dict[str, Any]) -> None:
        state = checkpoint["training"]
        self.env_steps = self._saved_steps = checkpoint["env_step"]
        self._updates = state["updates"]
        self.clock.load_state_dict(state["clock"])
        self._learner.load_state_dict(state["learner"])
        collectors = state["collectors"]
        own = None if collectors is None else collectors[self._team.rank]
        self._collector.load_state_dict(own, self.env_steps)

    def begin(self, recorder: Recorder | None) -> None:
        self._recorder = recorder
        self._agree()  # a resumed run may have nothing left to do

    def record(self, rollout: Rollout, stats: dict[str, float]) -> None:
        """Count one update, with every rank's steps and the episodes that ended in them."""
        returns, lengths = rollout.episode_returns, rollout.episode_lengths
        own = [int(rollout.valid.sum()), len(returns), sum(returns), sum(lengths)]
        sums = self._team.sum(torch.tensor([*own, *rollout.counters.values()], dtype=torch.float64))
        steps, episodes, total_return, total_length, *counts = sums.tolist()
        self.env_steps += int(steps)
        self._updates += 1
        row: dict[str, Any] = {"env_step": self.env_steps, "wall_seconds": self.clock.wall_seconds}
        if episodes:
            row |= {
                "train_return": total_return / episodes,
                "train_length": total_length / episodes,
            }
        counted = zip(rollout.counters, counts, strict=True)
        row |= {COUNTER_PREFIX + name: count for name, count in counted if count}
        if self._recorder:
            self._recorder.log_update(row | {"train_episodes": int(episodes)} | stats)

    def evaluate_if_due(self) -> None:
        if recorder := self._recorder:
            with self.clock.timing("evaluate"):
                recorder.log_scores(self._updates)
                last_update = self._reached_stop_value() or self.finished  # `finish` evaluates it
                now = self.clock.wall_seconds
                if not last_update and recorder.scoreboard.is_due(self.env_steps, now):
                    recorder.scoreboard.submit(self.env_steps, self._updates, now)
                    recorder.log_scores(self._updates)
        self._agree()

    def checkpoint_if_due(self) -> None:
        """Also stops the run, once it is saved, if a signal has asked for that."""
        if self.finished:
            return
        every = self._config.checkpoint.every_env_steps
        if self._signal or self.env_steps // every > self._saved_steps // every:
            self._save(self._team.gather(self._collector.state_dict()))
        if self._signal:
            if self._recorder:
                self._recorder.sign_off(self.env_steps)
            raise Interrupted(self._signal)

    def save_after_env_failure(self) -> None:
        """The learner is between updates, but the envs' episodes are lost."""
        if self._recorder and self._team.size == 1 and self.env_steps > self._saved_steps:
            self._save(None)
            self._recorder.sign_off(self.env_steps)

    def finish(self) -> dict[str, Any] | None:
        """Evaluate the last weights, wait for every score and save. Rank 0 gets the summary."""
        collectors = self._team.gather(self._collector.state_dict())
        if not (recorder := self._recorder):
            return None
        scoreboard, phases = recorder.scoreboard, self.clock.phases
        with self.clock.timing("evaluate"):
            scoreboard.submit(self.env_steps, self._updates, self.clock.wall_seconds, final=True)
            recorder.log_scores(None)
        self._save(collectors)
        recorder.draw_curve()
        summary: dict[str, Any] = {
            "env_steps": self.env_steps,
            "wall_seconds": self.clock.wall_seconds,
            "train_seconds": round(phases["collect"] + phases["learn"], 3),
            **{f"{phase}_seconds": round(seconds, 3) for phase, seconds in phases.items()},
            "stop_reason": "stop_value" if self._reached_stop_value() else "max_env_step",
            "final_return": scoreboard.latest_return,
            "best_return": scoreboard.best_return,
        }
        if counters := counter_totals(recorder.folder.path):
            summary["counters"] = counters
        recorder.folder.write_summary(summary)
        return summary

    def _reached_stop_value(self) -> bool:
        goal = self._config.env.stop_value
        best = self._recorder.scoreboard.best_return if self._recorder else None
        return goal is not None and best is not None and best >= goal

    def _agree(self) -> None:
        own = self.stop_request.signal_number
        votes = self._team.sum(torch.tensor([self._reached_stop_value(), own]))
        solved, signalled = votes.tolist()
        self._solved = bool(solved)
        self._signal = (own or signal.SIGTERM) if signalled else 0

    def _save(self, collectors: list[dict[str, Any]] | None) -> None:
        self._saved_steps = self.env_steps
        if self._recorder:
            state = {
                "updates": self._updates,
                "clock": self.clock.state_dict(),
                "learner": self._learner.state_dict(),
                "collectors": collectors,
                "ranks": self._team.size,
            }
            self._recorder.save_last(self.env_steps, self._learner.model.state_dict(), state)
