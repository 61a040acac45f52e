"""`loggers=[curve]`: `curve.png`, of the return and any `info` values against env steps."""

import io
import math
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRAINING_POINTS = 100
_ROWS_IN_ONE_COLUMN = 6
_LARGEST_SIDE_PIXELS = 8000
_DPI = 110
_LABEL_WIDTH = 24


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
    names = ["return", *(f"info/{key}" for key in keys)]
    columns = math.ceil(math.sqrt(len(names) / _ROWS_IN_ONE_COLUMN))
    depth = math.ceil(len(names) / columns)
    size = (2 + 5 * columns, 2 + 2 * depth)
    dpi = min(_DPI, _LARGEST_SIDE_PIXELS / max(size))
    figure = Figure(figsize=size, dpi=dpi, layout="constrained")
    grid = figure.add_gridspec(depth, columns, height_ratios=[1.6] + [1] * (depth - 1))
    last_step = max((row["env_step"] for row in rows), default=0)
    for index, name in enumerate(names):
        axes = figure.add_subplot(grid[index])
        _draw_panel(axes, rows, name)
        axes.set_xlim(0, 1.03 * max(1, last_step))
        if index + columns >= len(names):  # the lowest of its column
            axes.set_xlabel("env steps")
        else:
            axes.tick_params(labelbottom=False)
    if figure.axes[0].lines:
        figure.axes[0].legend(frameon=False, loc="best")
    figure.suptitle(title, parse_math=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(run_dir / "curve.png", image.getvalue())


def _draw_panel(axes: "Axes", rows: list[dict[str, float]], name: str) -> None:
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
    axes.set_ylabel(textwrap.fill(name.removeprefix("info/"), _LABEL_WIDTH), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)


def _pooled(rows: np.ndarray) -> np.ndarray:
    """Means over the episodes of neighbouring updates. One update alone is mostly noise."""
    groups = np.array_split(rows, min(len(rows), _TRAINING_POINTS))
    return np.array([np.average(group[:, :2], axis=0, weights=group[:, 2]) for group in groups]).T
