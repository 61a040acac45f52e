"""SAC beside Stable-Baselines3 and SBX, at equal settings. Needs a quiet machine."""

import argparse
import functools
import sys

from benchmarks.contest import (
    SB3,
    add_common_options,
    as_at_full_length,
    best_of,
    ours,
    report,
    report_compiling,
)
from benchmarks.peers.environments import peer_python

ROLLOUT = 64
ROLLOUTS = 100
WARM_UP = 6 * ROLLOUT
OURS = [
    *("env=halfcheetah", "policy=sac", "~tuned", "evaluator.max_episode_steps=1"),
    # The peers normalise nothing, and learn in every timed step.
    *("model.critic_layer_norm=false", "env.norm_obs=false", "learner.random_collect_size=0"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    options = parser.parse_args()
    steps = ROLLOUT * max(4, round(ROLLOUTS * options.scale))
    trial = None if options.quick else 15 * ROLLOUT
    script = ["-m", "benchmarks.peers.sac"]

    sb3 = [sys.executable, *script, "stable_baselines3"]
    entries = best_of(SB3, sb3, steps // 4, ["in-process"], trial)
    sbx = [peer_python("sbx", options.peers), *script, "sbx"]
    entries |= best_of("SBX", sbx, steps, ["in-process"], trial)
    overrides = [*as_at_full_length(*OURS), f"max_env_step={WARM_UP + steps}"]
    entries["Paceline"] = functools.partial(ours, *overrides, warm_up=WARM_UP)
    # SBX computes in float32, and so do we on a CPU without bfloat16.
    entries["Paceline `learner.bfloat16=false`"] = functools.partial(
        ours, *overrides, "learner.bfloat16=false", warm_up=WARM_UP
    )
    report("HalfCheetah-v5", entries, 1 if options.quick else options.repeats, [SB3, "SBX"])
    report_compiling("`policy=sac`", [*OURS, f"max_env_step={WARM_UP + steps // 2}"], WARM_UP)


if __name__ == "__main__":
    main()
