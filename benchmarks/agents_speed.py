"""simple_spread beside Stable-Baselines3 through SuperSuit. Needs a quiet machine.

pip install --no-deps supersuit tinyscaler
"""

import argparse
import functools
import sys

from benchmarks.agents import TASKS, env_seconds_a_step
from benchmarks.contest import SB3, best_of, ours, report
from pipeline.system.machine import available_cores

ROLLOUT = 2048
STEPS = 8 * ROLLOUT
WARM_UP = 2 * ROLLOUT
MODULE = TASKS["spread"][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    peer = [sys.executable, "-m", "benchmarks.peers.sb3_agents"]
    entries = best_of(SB3, peer, STEPS, ["in-process", "subprocess"], trial=ROLLOUT)
    overrides = ["env=pettingzoo", f"env.id={MODULE}", "learner.compile=true"]
    overrides.append(f"max_env_step={WARM_UP + STEPS}")
    for runner in ("runner=serial", "runner=parallel"):
        entries[f"Paceline `{runner}`"] = functools.partial(
            ours, *overrides, runner, warm_up=WARM_UP
        )
    report(MODULE, entries, repeats)
    bound = available_cores() / env_seconds_a_step(MODULE, STEPS // 2)
    print(f"\nThe env alone, on every core, would make {bound:,.0f} steps a second.")


if __name__ == "__main__":
    main()
