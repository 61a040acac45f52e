"""Trying steps in the order that an agent proposes them, and keeping those that help."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from pipeline.tasks.dataprep.operators import OPERATORS, STOP
from pipeline.tasks.dataprep.scoring import FitError
from pipeline.tasks.dataprep.workbench import Workbench

Propose = Callable[[dict[str, Any]], dict[str, Any]]  # from an observation to a valid action

# Of the distance to a perfect score. Smaller gains are mostly noise, and would clutter the steps.
_LEAST_GAIN = 0.005


@dataclass
class Search:
    trials: list[dict[str, Any]] = field(default_factory=list)
    stop_reason: str = "fits"


def search(
    bench: Workbench, propose: Propose, fits: int, seconds: float | None, perfect: float
) -> Search:
    """Leaves the best plan on the bench. A step can be taken back, so the agent never stops."""
    result, started = Search(), time.monotonic()
    with tqdm(total=fits, desc="Searching", unit="fit", leave=False, disable=None) as bar:
        while len(result.trials) < fits:
            observation = bench.observe()
            masks = observation["action_mask"]
            masks["operator"][OPERATORS.index(STOP)] = 0
            if not masks["operator"].any():
                return Search(result.trials, "no_steps_left")
            if seconds is not None and time.monotonic() - started > seconds:
                return Search(result.trials, "max_seconds")
            result.trials.append(_try(bench, propose(observation), perfect))
            bar.set_postfix(steps=len(bench.plan.steps), refresh=False)
            bar.update()
    return result


def _try(bench: Workbench, action: dict[str, Any], perfect: float) -> dict[str, Any]:
    plan = bench.extended(int(action["operator"]), int(action["column"]))
    trial: dict[str, Any] = plan.steps[-1].to_plain(bench.case.problem) | {"kept": False}
    try:
        trial["score"] = score = bench.case.scorer.score(plan)
        if score - bench.score > _LEAST_GAIN * abs(perfect - bench.score):
            bench.adopt(plan, score)
            trial["kept"] = True
    except FitError as error:
        trial["error"] = str(error)
    return trial
