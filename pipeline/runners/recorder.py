"""Rank 0's side of a run: everything that is written or shown."""

from typing import Any

import numpy as np
from torch import Tensor

from pipeline.artifacts.checkpoints import save_checkpoint
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.curve import draw_curve
from pipeline.artifacts.writers.jsonl import MetricsLog
from pipeline.artifacts.writers.progress import Progress
from pipeline.config.convert import to_plain
from pipeline.config.schema import Config
from pipeline.evaluators.evaluation import Scoreboard
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger


class Recorder:
    def __init__(
        self,
        config: Config,
        layout: Layout,
        folder: RunFolder,
        scoreboard: Scoreboard,
        checkpoint: dict[str, Any] | None,
    ) -> None:
        """Winds the folder back to `checkpoint`, or to the start if there is none."""
        self._config, self.folder, self.scoreboard = config, folder, scoreboard
        self._header = {"config": to_plain(config) | {"resume": None}, "spaces": layout.to_plain()}
        self._warned_of_cut = False
        state: Any = checkpoint["training"] if checkpoint else {"metrics_rows": 0}
        if checkpoint:
            scoreboard.load_state_dict(state["scoreboard"])
        if folder.resuming:
            folder.reopen()
            self._save_best()
        self._metrics = MetricsLog(folder.path, state["metrics_rows"])
        self._progress = Progress(checkpoint["env_step"] if checkpoint else 0, config.budget)

    def log_update(self, row: dict[str, Any]) -> None:
        self._metrics.write(row)
        if "train_return" in row:
            self._progress.note("return", row["train_return"])
        self._progress.show(row["env_step"])

    def log_scores(self, update: int | None) -> None:
        """File each score that is due under its snapshot's own step and time."""
        for snapshot, episodes in self.scoreboard.settle(update):
            row = {
                "env_step": snapshot.env_step,
                "wall_seconds": snapshot.wall_seconds,
                "eval_return": episodes.mean_return,
                "eval_return_std": float(np.std(episodes.returns)),
                "eval_length": float(np.mean(episodes.lengths)),
                "eval_episodes": len(episodes.returns),
            }
            self._metrics.write(row)
            self._progress.note("eval", episodes.mean_return)
            if snapshot is self.scoreboard.best:
                self._save_best()
            if episodes.cut and not self._warned_of_cut:
                self._warned_of_cut = True
                limit = self._config.evaluator.max_episode_steps
                logger.warning(
                    f"Evaluation episodes were cut at evaluator.max_episode_steps ({limit:,})."
                )

    def save_last(self, env_step: int, weights: dict[str, Tensor], state: dict[str, Any]) -> None:
        self._metrics.sync()
        own = {"scoreboard": self.scoreboard.state_dict(), "metrics_rows": self._metrics.rows}
        contents = {"env_step": env_step, "model": weights, "training": state | own}
        save_checkpoint(self.folder.path, "last", self._header | contents)

    def draw_curve(self) -> None:
        config = self._config
        draw_curve(self.folder.path, f"{config.env.id}, {config.policy.type}, seed {config.seed}")

    def sign_off(self, env_step: int) -> None:
        """The run is saved but unfinished."""
        self._progress.close()
        self.draw_curve()
        logger.info(f"Saved at step {env_step:,}. Continue with resume={self.folder.path}")

    def close(self) -> None:
        self._progress.close()
        self._metrics.close()

    def _save_best(self) -> None:
        best, score = self.scoreboard.best, self.scoreboard.best_return
        if best is not None:
            contents = {"env_step": best.env_step, "model": best.weights, "eval_return": score}
            save_checkpoint(self.folder.path, "best", self._header | contents)
