"""What a checkpoint of format 1 holds of scores, and of the callbacks that react to them."""

import math
from typing import Any

Values = dict[str, Any]

_NO_EVIDENCE = {"train_return": None, "train_metric": None, "is_in_doubt": False}


def upgrade_evaluation(contents: Values) -> None:
    """Bring these parts of a checkpoint to format 2, in place."""
    contents["sampled"] = False  # format 1 scored only the greedy agent
    if "eval_return" in contents:  # best.pt
        contents["result"] = _result(contents, "eval", contents.pop("confirmed", False))
        del contents["eval_return"]
        contents.pop("eval_metric", None)
    if "training" in contents:
        training = contents["training"]
        scoreboard = training.pop("scoreboard")
        training["evaluation"] = _evaluation(scoreboard) if scoreboard else None
        training["callbacks"] = {"states": training.get("callbacks", {}), "steering": []}


def _evaluation(scoreboard: Values) -> Values:
    best = None
    if scoreboard["best"] is not None:
        best = {
            "env_step": scoreboard["best"]["env_step"],
            "weights": scoreboard["best"]["weights"],
            "result": _result(scoreboard, "best", scoreboard.get("confirmed", False)),
        }
    return {
        "best": best,
        "latest": _result(scoreboard, "latest", confirmed=False),
        "last_step": scoreboard["last_step"],
        "last_seconds": scoreboard["last_seconds"],
        "pending": [snapshot | {"evidence": _NO_EVIDENCE} for snapshot in scoreboard["pending"]],
        "recent_training": [],
        "reported_keys": [],
    }


def _result(saved: Values, prefix: str, confirmed: bool) -> Values | None:
    mean_return = saved[f"{prefix}_return"]
    if mean_return is None:
        return None
    metric = saved.get(f"{prefix}_metric", mean_return)
    if metric is not None and not math.isfinite(metric):  # no episode gave it
        metric = None
    return {
        "metric": metric,
        "mean_return": mean_return,
        "confirmed": confirmed,
        "share": 1.0,
        "sampled": False,
    }
