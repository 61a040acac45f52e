"""The HTML page. It has no script, and all text from runs passes through `escape`."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template

from pipeline.commands.compare import tables
from pipeline.commands.compare.charts import Chart, draw
from pipeline.commands.compare.groups import Group
from pipeline.commands.compare.runs import Run

_RETURNS = (
    Chart("Evaluation return against steps", "eval_return"),
    Chart("Evaluation return against wall time", "eval_return", "wall seconds"),
)
_DIAGNOSTICS = (
    Chart("Return of training episodes", "train_return"),
    Chart("KL divergence in an update", "approx_kl"),
    Chart("Clip fraction", "clip_fraction"),
    Chart("Entropy", "entropy"),
    Chart("Explained variance", "explained_variance"),
)


def render_page(runs: Sequence[Run], groups_by_env: Mapping[str, Sequence[Group]]) -> str:
    template = (Path(__file__).parent / "assets/page.html").read_text(encoding="utf-8")
    statuses = [run.status for run in runs]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    return Template(template).substitute(
        counts=counts,
        sections="\n".join(_section(*item) for item in groups_by_env.items()),
        runs=_table(tables.run_table(runs, groups_by_env), classes=statuses),
    )


def _section(env_id: str, groups: Sequence[Group]) -> str:
    swatches = [f'<span class="swatch" style="background:{g.colour}"></span>' for g in groups]
    parts = [f"<h2>{escape(env_id)}</h2>", _table(tables.group_table(groups), swatches)]
    parts += [f'<p class="note">{escape(line)}</p>' for line in tables.remarks(groups)]
    parts.append(f'<div class="wide">{_figures(_RETURNS, groups, (6, 3.6))}</div>')
    parts.append(f'<div class="narrow">{_figures(_DIAGNOSTICS, groups, (4, 2.7))}</div>')
    if len(groups) > 1:
        parts += ["<h3>Settings that differ</h3>", _table(tables.settings_table(groups), swatches)]
    return "\n".join(parts)


def _figures(charts: Iterable[Chart], groups: Sequence[Group], inches: tuple[float, float]) -> str:
    return "".join(
        f"<figure><figcaption>{chart.title}</figcaption>"
        f'<img alt="{chart.title}" src="data:image/svg+xml;base64,'
        f'{base64.b64encode(svg).decode()}"></figure>'
        for chart in charts
        if (svg := draw(chart, groups, inches)) is not None
    )


def _table(table: tables.Table, marks: Sequence[str] = (), classes: Sequence[str] = ()) -> str:
    """`marks` are our own markup to begin each row with, and `classes` style the rows."""
    header = "".join(f"<th>{escape(cell)}</th>" for cell in table[0])
    rows = []
    for index, row in enumerate(table[1:]):
        cells = [escape(cell) for cell in row]
        cells[0] = (marks[index] if marks else "") + cells[0]
        opening = f'<tr class="{classes[index]}">' if classes else "<tr>"
        rows.append(opening + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>\n")
    return f'<div class="table"><table>\n<tr>{header}</tr>\n{"".join(rows)}</table></div>'
