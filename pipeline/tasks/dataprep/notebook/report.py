"""What the user is told: in the new Markdown cell, and at the end of the command."""

import re
from typing import Any

from pipeline.tasks.dataprep.notebook.fits import Fit
from pipeline.tasks.dataprep.notebook.improving import Gain

_FOLDS = {
    "random": "The folds are random.",
    "time": "Each fold is fitted on earlier rows only, as the notebook splits in order.",
    "group": "The folds keep the notebook's groups together.",
}


def explanation(fit: Fit, steps: list[str], metric: str, gain: Gain, function: str) -> str:
    """In Markdown. A step that quotes a column's name is a code span, so it stays text."""
    lines = [f"{number}. {_quoted(step)}" for number, step in enumerate(steps, start=1)]
    return "\n".join(
        [
            f"### Preparing the features for `{fit.name}`",
            "",
            f"In cross-validation on its {fit.rows:,} training rows, these steps took `{metric}` "
            f"from {gain.before:.4g} to {gain.after:.4g} (standard error {gain.error:.2g}):",
            "",
            *lines,
            "",
            f"`{function}` makes them part of the model. So they are fitted on its training rows "
            "alone, and apply whenever it predicts. Columns count from 0, or back from -1.",
        ]
    )


def _quoted(step: str) -> str:
    def span(names: re.Match[str]) -> str:
        fence = "`" * (1 + max(map(len, re.findall("`+", names[0])), default=0))
        return f"{fence}{names[0]}{fence}"

    return re.sub(r"""(?<= )['"].*['"]""", span, step)


def own_scores(before: Fit, after: Fit | None) -> list[dict[str, Any]]:
    later = {score[:3]: score.value for score in after.scores} if after else {}
    return [
        {
            "cell": score.cell,
            "metric": score.metric,
            "on_training_rows": score.on_training_rows,
            "before": score.value,
            "after": later.get(score[:3]),
        }
        for score in before.scores
    ]


def summary(report: dict[str, Any], diff: str) -> str:
    lines = ["Models, and their cross-validated scores as they are:"]
    for model in report["models"]:
        mark = "*" if model["number"] == report["model"] else " "
        score = model["skipped"] or f"{model['score']:.4f}"
        lines.append(f" {mark}{model['number']:>3}  {model['cell']}: {model['estimator']}: {score}")
    lines += ["model=NUMBER picks another."] * (len(report["models"]) > 1)
    lines += [_FOLDS[report["split"]], "", report["verdict"]]
    if report["improved"]:
        lines += [f"  {number}. {step}" for number, step in enumerate(report["steps"], start=1)]
    if report["steps"]:
        before, after = report["baseline_validation_score"], report["validation_score"]
        lines.append(
            f"Cross-validated {report['metric']}: {before:.4f} as it is, {after:.4f} with the best "
            f"steps found. The gain is {after - before:+.4f} ± {report['standard_error']:.4f}."
        )
    lines += ["", "The notebook's own scores, which chose nothing:"] * bool(report["own_scores"])
    for score in report["own_scores"]:
        rows = " on the training rows" * score["on_training_rows"]
        later = "" if score["after"] is None else f" before, {score['after']:.4f} after"
        lines.append(f"  {score['cell']}, {score['metric']}{rows}: {score['before']:.4f}{later}")
    lines += ["", "Possible leaks:"] * bool(report["leaks"]) + [f"  {x}" for x in report["leaks"]]
    return "\n".join([*lines, "", diff])
