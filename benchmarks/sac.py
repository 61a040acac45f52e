"""SAC beside Stable-Baselines3 and SBX, at equal settings. Needs a quiet machine."""

import argparse
import functools
import sys
from pathlib import Path

from benchmarks.peers.environments import peer_python
from benchmarks.speed import best_of, ours, report

STEPS = 6400
OURS = [
    *("env=halfcheetah", "policy=sac", "~tuned", f"max_env_step={STEPS}"),
    # The peers normalise nothing. Their timed steps all come after the warm-up.
    *("model.critic_layer_norm=false", "env.norm_obs=false", "learner.random_collect_size=0"),
    "evaluator.max_episode_steps=1",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path("benchmarks/.peers"))
    options, script = parser.parse_args(), ["-m", "benchmarks.peers.sac"]
    sb3 = [sys.executable, *script, "stable_baselines3"]
    entries = best_of("Stable-Baselines3", sb3, STEPS // 2, ["in-process"], trial=960)
    sbx = [peer_python("sbx", options.peers), *script, "sbx"]
    entries |= best_of("SBX", sbx, STEPS, ["in-process"], trial=960)
    entries["Paceline"] = functools.partial(ours, *OURS)
    report("HalfCheetah-v5", entries, options.repeats)


if __name__ == "__main__":
    main()
