"""DQN on Pong beside Stable-Baselines3, at equal settings. Needs a quiet machine."""

import argparse
import functools
import json
import sys

from benchmarks.contest import best_of, ours, report
from benchmarks.measure import measure, print_table
from benchmarks.peers.sb3_dqn import ENVS, REPLAY_SIZE, WARM_UP
from pipeline.config.compose import compose
from pipeline.envs.factory import env_factories
from pipeline.learners.replay_buffer import ReplayBuffer

STEPS = 1280
SB3 = [sys.executable, "-m", "benchmarks.peers.sb3_dqn"]
OURS = [
    "env=pong",
    "policy=dqn",
    "~tuned",
    f"collector.env_num={ENVS}",
    "collector.n_sample=128",
    f"learner.replay_buffer_size={REPLAY_SIZE}",
    f"learner.random_collect_size={WARM_UP}",
    "evaluator.max_episode_steps=1",
]


def frame_bytes() -> list[list[str]]:
    """For each step of capacity, from the arrays that each library really makes."""
    line = next(
        line
        for line in measure([*SB3, ENVS, "in-process", 1]).output.splitlines()
        if line[:1] == "{"
    )
    layout = env_factories(compose(OURS).core)[0].layout
    replay = ReplayBuffer(layout, ENVS, size=1600, nstep=1, stacked=True)
    sizes = {
        "Stable-Baselines3": json.loads(line)["frame_bytes"],
        "Paceline": replay.files.columns["obs/observation"].nbytes / 1600,
    }
    return [[name, f"{size / 1000:.1f}"] for name, size in sizes.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    entries = best_of("Stable-Baselines3", SB3, STEPS, ["in-process", "subprocess"], trial=320)
    for runner in ("runner=serial", "runner=parallel"):
        entries[f"Paceline `{runner}`"] = functools.partial(
            ours, *OURS, runner, f"max_env_step={STEPS}"
        )
    report("ALE/Pong-v5", entries, repeats)
    print_table(["Replay", "GB of frames for a million steps"], frame_bytes())


if __name__ == "__main__":
    main()
