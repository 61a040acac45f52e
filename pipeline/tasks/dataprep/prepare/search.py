"""Trying steps in the order that an agent proposes them, and keeping those that help."""

import time
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from pipeline.tasks.dataprep.operators import OPERATORS, STOP
from pipeline.tasks.dataprep.scoring import FitError
from pipeline.tasks.dataprep.workbench import Workbench

Propose = Callable[[dict[str, Any]], dict[str, Any]]  # from an observation to a valid action

# A share of the distance to a perfect score. Smaller gains are mostly noise.
_MIN_GAIN = 0.005


def search(
    bench: Workbench, propose: Propose, fits: int, seconds: float | None, perfect: float
) -> tuple[list[dict[str, Any]], str]:
    """The trials and the stop reason. Leaves the best plan in `bench`. The agent may not stop."""
    trials, started = list[dict[str, Any]](), time.monotonic()
    with tqdm(total=fits, desc="Searching", unit="fit", leave=False, disable=None) as bar:
        while len(trials) < fits:
            observation = bench.observe()
            masks = observation["action_mask"]
            masks["operator"][OPERATORS.index(STOP)] = 0
            if not masks["operator"].any():
                return trials, "no_steps_left"
            if seconds is not None and time.monotonic() - started > seconds:
                return trials, "max_seconds"
            trials.append(_try(bench, propose(observation), perfect))
            bar.set_postfix(steps=len(bench.plan.steps), refresh=False)
            bar.update()
    return trials, "fits"


def _try(bench: Workbench, action: dict[str, Any], perfect: float) -> dict[str, Any]:
    plan = bench.extended(int(action["operator"]), int(action["column"]))
    trial: dict[str, Any] = plan.steps[-1].to_plain(bench.case.problem) | {"kept": False}
    try:
        trial["score"] = score = bench.case.scorer.score(plan)
        if score - bench.score > _MIN_GAIN * abs(perfect - bench.score):
            bench.adopt(plan, score)
            trial["kept"] = True
    except FitError as error:
        trial["error"] = str(error)
    return trial
