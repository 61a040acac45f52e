"""The HTML page. It has no script, and Jinja escapes all text from runs."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence

import jinja2

from pipeline.commands.compare import tables
from pipeline.commands.compare.charts import Chart, draw
from pipeline.commands.compare.groups import Group, info_keys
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


def _info_charts(groups: Sequence[Group]) -> list[Chart]:
    return [
        Chart(f"{key} in {episodes} episodes", f"{prefix}_info/{key}")
        for key in info_keys(groups)
        for prefix, episodes in (("eval", "evaluation"), ("train", "training"))
    ]


def render_page(runs: Sequence[Run], groups_by_env: Mapping[str, Sequence[Group]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.globals.update(tables=tables, draw=draw, returns=_RETURNS, diagnostics=_DIAGNOSTICS)
    environment.globals["info_charts"] = _info_charts
    counts = Counter(run.status for run in runs)
    page = environment.get_template("page.html")
    return page.render(runs=runs, groups_by_env=groups_by_env, counts=counts)
