"""`curve.png`: return against env steps."""

import io
from pathlib import Path

from pipeline.runs.files import write_atomically
from pipeline.runs.metrics import read_metrics

_STYLES = {
    "train_return": {"label": "training episodes", "color": "#9db7d5", "linewidth": 1},
    "eval_return": {"label": "evaluation", "color": "#c2410c", "marker": "o", "markersize": 4},
}


def draw_curve(run_dir: Path, title: str) -> None:
    # Slow to import, and a bare Figure leaves a notebook's own pyplot state alone.
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    points: dict[str, list[tuple[int, float]]] = {key: [] for key in _STYLES}
    for row in read_metrics(run_dir):
        for key in points.keys() & row.keys():
            points[key].append((row["env_step"], row[key]))
    figure = Figure(figsize=(7, 4), dpi=110)
    figure.subplots_adjust(left=0.12, right=0.97, top=0.92, bottom=0.12)
    axes = figure.add_subplot(xlabel="env steps", ylabel="return")
    for key, style in _STYLES.items():
        if points[key]:
            axes.plot(*zip(*points[key], strict=True), **style)  # type: ignore[arg-type]
    if any(points.values()):
        axes.legend(frameon=False, loc="lower right")
    axes.set_title(title, parse_math=False)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(run_dir / "curve.png", image.getvalue())
