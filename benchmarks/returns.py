"""Returns and wall time over seeds, scored in plain Gymnasium.

    python -m benchmarks.returns --envs hopper walker2d --seeds 0 1 2 [--set KEY=VALUE ...]

Finished runs in the output folder are scored again, not trained again.
"""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml

import pipeline
from benchmarks.measure import print_table, train

STEPS = {
    **dict.fromkeys(["ant", "halfcheetah", "hopper", "walker2d", "humanoid"], 3_000_000),
    "pendulum": 100_000,
    "lunarlander": 500_000,
    "lunarlander_continuous": 300_000,
    "bipedalwalker": 800_000,
}
EPISODES = 20
FIRST_SEED = 2**31  # above every seed that training and its evaluator use


def score(
    env: gym.Env, policy: Callable[[Any, dict, bool], Any], episodes: int = EPISODES
) -> float:
    """The mean return of `policy(observation, info, is_first_step)`."""
    total = 0.0
    for episode in range(episodes):
        (obs, info), first, ends = env.reset(seed=FIRST_SEED + episode), True, [False]
        while not any(ends):
            obs, reward, *ends, info = env.step(policy(obs, info, first))
            total, first = total + float(reward), False
    return total / episodes


def score_run(run_dir: Path, episodes: int = EPISODES) -> float:
    """The last weights, not the best: picking a checkpoint would flatter the result."""
    agent = pipeline.load_agent(run_dir, "last")
    config = yaml.safe_load((run_dir / "config.yaml").read_text())["env"]
    env = gym.make(config["id"].rpartition(":")[2], **config["kwargs"])
    masks = getattr(env.unwrapped, "action_masks", lambda: None)

    def policy(obs: Any, _: dict, first: bool) -> Any:
        if first:
            agent.reset()
        return agent.act(obs, masks())

    return score(env, policy, episodes)


def rows(options: argparse.Namespace) -> Iterator[list[object]]:
    for env in options.envs:
        scores = []
        for seed in options.seeds:
            run_dir, memory = options.out / f"{env}_{seed}", ""
            if not (run_dir / "summary.json").exists():
                fixed = f"env={env}", f"seed={seed}", f"max_env_step={STEPS[env]}"
                start = (
                    [f"resume='{run_dir}'"] if run_dir.exists() else [*fixed, "env.stop_value=null"]
                )
                memory = f"{train(run_dir, *start, *options.overrides)[1].peak_megabytes:.0f}"
            summary = json.loads((run_dir / "summary.json").read_text())
            scores.append(score_run(run_dir))
            minutes = f"{summary['wall_seconds'] / 60:.1f}"
            yield [env, seed, f"{summary['env_steps']:,}", f"{scores[-1]:.0f}", minutes, memory]
        if len(scores) > 1:
            yield [env, "median", "", f"{statistics.median(scores):.0f}", "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/returns"))
    parser.add_argument("--set", nargs="+", default=[], dest="overrides", metavar="KEY=VALUE")
    header = ["Env", "Seed", "Steps", "Return", "Minutes", "Peak MB"]
    print_table(header, rows(parser.parse_args()))


if __name__ == "__main__":
    main()
