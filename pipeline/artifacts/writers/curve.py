"""`loggers=[curve]`: `curve.png`, of the return and any `info` values against env steps."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.files import write_atomically

_TRAINING_POINTS = 100
_MOST_PANELS = 6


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

    rows = list(read_metrics(run_dir))
    prefixes = "train_info/", "eval_info/"
    keys = {key.partition("/")[2]: None for row in rows for key in row if key.startswith(prefixes)}
    names = ["return", *(f"info/{key}" for key in keys)][:_MOST_PANELS]
    figure = Figure(figsize=(7, 2 + 2 * len(names)), dpi=110, layout="constrained")
    heights = [1.6] + [1] * (len(names) - 1)
    panels = figure.subplots(len(names), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, name in zip(panels, names, strict=True):
        _draw_panel(axes, rows, name)
    if panels[0].lines:
        panels[0].legend(frameon=False, loc="best")
    panels[0].set_title(title, parse_math=False)
    panels[-1].set(xlabel="env steps", xlim=(0, None))
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(run_dir / "curve.png", image.getvalue())


def _draw_panel(axes: Any, rows: list[dict[str, float]], name: str) -> None:
    from matplotlib.ticker import EngFormatter

    training = [
        (row["env_step"], row[f"train_{name}"], row["train_episodes"])
        for row in rows
        if f"train_{name}" in row and row.get("train_episodes")
    ]
    scores = [(row["env_step"], row[f"eval_{name}"]) for row in rows if f"eval_{name}" in row]
    if training:
        axes.plot(*_pooled(np.array(training)), color="#7c9cc4", label="training episodes")
    if scores:
        axes.plot(*np.array(scores).T, "o-", color="#c2410c", markersize=4, label="evaluation")
    axes.set_ylabel(name.removeprefix("info/"), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _pooled(rows: np.ndarray) -> np.ndarray:
    """Means over the episodes of neighbouring updates. One update alone is mostly noise."""
    groups = np.array_split(rows, min(len(rows), _TRAINING_POINTS))
    return np.array([np.average(group[:, :2], axis=0, weights=group[:, 2]) for group in groups]).T
