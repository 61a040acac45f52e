"""`loggers=[curve]`: `curve.png`, of return against env steps."""

import io
from pathlib import Path

import numpy as np

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.files import write_atomically

_TRAINING_POINTS = 100


class CurveWriter:
    """Draws at the end, from `metrics.jsonl`, which also has the rows from before a resume."""

    def start(self, run: RunInfo) -> None:
        self._run = run

    def write(self, row: dict[str, float]) -> None:
        pass

    def close(self) -> None:
        config = self._run.config
        title = f"{config['env']['id']}, {config['policy']['type']}, seed {config['seed']}"
        draw_curve(self._run.dir, title)


def draw_curve(run_dir: Path, title: str) -> None:
    # Slow to import, and a bare Figure leaves a notebook's own pyplot state alone.
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    training, scores = [], []
    for row in read_metrics(run_dir):
        if "train_return" in row and row.get("train_episodes"):
            training.append((row["env_step"], row["train_return"], row["train_episodes"]))
        if "eval_return" in row:
            scores.append((row["env_step"], row["eval_return"]))
    figure = Figure(figsize=(7, 4), dpi=110)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.92, bottom=0.12)
    axes = figure.add_subplot(xlabel="env steps", ylabel="return")
    if training:
        axes.plot(*_pooled(np.array(training)), color="#7c9cc4", label="training episodes")
    if scores:
        axes.plot(*np.array(scores).T, "o-", color="#c2410c", markersize=4, label="evaluation")
    if training or scores:
        axes.legend(frameon=False, loc="best")
    axes.set_title(title, parse_math=False)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(run_dir / "curve.png", image.getvalue())


def _pooled(rows: np.ndarray) -> np.ndarray:
    """Means over the episodes of neighbouring updates. One update alone is mostly noise."""
    groups = np.array_split(rows, min(len(rows), _TRAINING_POINTS))
    return np.array([np.average(group[:, :2], axis=0, weights=group[:, 2]) for group in groups]).T
