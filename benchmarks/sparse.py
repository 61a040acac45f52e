"""Rare rewards: each of curiosity, hindsight and demonstrations beside a run without it.

    python -m benchmarks.sparse [corridor car reach hopper memory] [--seeds 0 1 2] [--arms rnd ...]

Each run gets one core, and is timed in CPU seconds, without imports. Results are kept in the output
folder, so that only missing runs are made.
"""

import argparse
import functools
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import torch

import pipeline
from benchmarks import reach
from benchmarks.measure import measure, print_table
from pipeline.learners.bonus import Bonus
from pipeline.rl.data import Rollout
from pipeline.spaces.layout import Layout

Result = dict[str, Any]
Arm = Callable[[Path, int], Result]  # from a free folder and a seed

CORRIDOR = [
    "env.id=minigrid:MiniGrid-KeyCorridorS3R2-v0",
    "model.image_channel_list=null",
    "max_env_step=140_000",
]
CAR = ["env.id=MountainCarContinuous-v0", "max_env_step=80_000"]
REACH_STEPS = 20_000
REACH_EVERY = 2000
REACH_EPISODES = 20
PEER_SECONDS = 25  # over twice what we take; it still plays out its round
REACH = [
    f"env.id=benchmarks.reach:{reach.ENV_ID}",
    "policy=sac",
    "env_manager=base",
    "policy.discount_factor=0.95",
    "policy.nstep=1",
    "model.encoder_hidden_size_list=[64,64]",
    "learner.random_collect_size=1000",
    f"max_env_step={REACH_STEPS}",
    f"evaluator.every_env_steps={REACH_EVERY}",
    f"evaluator.n_episode={REACH_EPISODES}",
    "evaluator.n_episode_confirm=0",
    "evaluator.agent=greedy",
]
TEACHER = [
    "env=hopper",
    "max_env_step=700_000",
    "policy.discount_factor=0.995",
    "policy.discount_ramp_env_steps=null",
    "evaluator.every_env_steps=100_000",
    "evaluator.n_episode=5",
]
FINE_TUNING = ["max_env_step=400_000", "evaluator.every_env_steps=40_000", "evaluator.n_episode=5"]


class Clock(pipeline.Callback):
    """Counts CPU seconds from the first step, and notes them at each evaluation."""

    def on_start(self, run) -> None:
        self.started = time.process_time()
        self.evaluations: list[dict[str, float]] = []

    def on_evaluation(self, run, row) -> None:
        self.evaluations.append(row | {"seconds": time.process_time() - self.started})

    def on_end(self, run, summary) -> None:
        self.seconds = time.process_time() - self.started


def train(folder: Path, seed: int, *overrides: str) -> Clock:
    clock = Clock()
    lines = [*overrides, f"seed={seed}", "loggers=[]", f"hydra.run.dir='{folder}'"]
    pipeline.train(lines, callbacks=[clock])
    return clock


def explore(folder: Path, seed: int, overrides: list[str], agent: str) -> Result:
    """The bonus is timed within the run, as whole runs differ by more than it costs."""
    add_bonus = Bonus.__call__
    spans = []

    def timed(bonus: Bonus, rollout: Rollout) -> Rollout:
        started = time.process_time()
        rollout = add_bonus(bonus, rollout)
        spans.append(time.process_time() - started)
        return rollout

    with mock.patch.object(Bonus, "__call__", timed):
        clock = train(folder, seed, *overrides, "env_manager=base", "evaluator=none")
    score = pipeline.evaluate(folder, agent=agent, n_episode=10)
    return {
        "return": score["mean_return"],
        "seconds": clock.seconds,
        "share in the bonus": sum(spans) / clock.seconds,
    }


def our_reach(folder: Path, seed: int, her: bool) -> Result:
    clock = train(folder, seed, *REACH, f"learner.her={her}")
    keys = "env_step", "eval_info/is_success", "seconds"
    return _reached([[row[key] for key in keys] for row in clock.evaluations])


def sb3_reach(folder: Path, seed: int) -> Result:
    """RL Baselines3 Zoo's settings for FetchReach. It stops at 9 of 10, or out of time."""
    from stable_baselines3 import SAC, HerReplayBuffer
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = VecNormalize(make_vec_env(lambda: gym.make(reach.ENV_ID), seed=seed))
    model = SAC(
        "MultiInputPolicy",
        envs,
        replay_buffer_class=HerReplayBuffer,
        learning_starts=1000,
        learning_rate=1e-3,
        gamma=0.95,
        policy_kwargs={"net_arch": [64, 64]},
        seed=seed,
        device="cpu",
    )
    env = gym.make(reach.ENV_ID)

    def succeeds(episode: int) -> bool:
        obs, info = env.reset(seed=episode)
        for _ in range(env.spec.max_episode_steps):
            action, _ = model.predict(envs.normalize_obs(obs), deterministic=True)
            obs, _, _, _, info = env.step(action)
        return info["is_success"]

    started = time.process_time()
    curve: list[list[float]] = []
    while time.process_time() - started < PEER_SECONDS:
        model.learn(REACH_EVERY, reset_num_timesteps=False)
        success = np.mean([succeeds(episode) for episode in range(REACH_EPISODES)])
        curve.append([model.num_timesteps, float(success), time.process_time() - started])
        if success >= 0.9:
            break
    return _reached(curve)


def _reached(curve: list[list[float]]) -> Result:
    """`curve` has the steps, the success rate and the seconds of each evaluation."""
    steps, _, seconds = next((row for row in curve if row[1] >= 0.9), [None] * 3)
    return {
        "steps": curve[-1][0],
        "seconds": curve[-1][2],
        "final success": curve[-1][1],
        "best success": max(row[1] for row in curve),
        "steps to 0.9": steps,
        "seconds to 0.9": seconds,
    }


def clone(folder: Path, seed: int) -> Result:
    """All seeds clone the same 20 episodes of one teacher."""
    teacher = folder.parent / "teacher"
    if not (teacher / "summary.json").exists():
        train(teacher, 0, *TEACHER)
    store = folder.parent / "store"
    os.environ["MINARI_DATASETS_PATH"] = str(store)
    if not (store / "hopper-v0").exists():
        pipeline.evaluate(teacher, n_episode=20, seed=100, dataset="hopper-v0")
    started = time.process_time()
    overrides = ["env=hopper", f"seed={seed}", "evaluator.n_episode=10"]
    summary = pipeline.imitate(overrides, data="hopper-v0", out=folder / "clone")
    seconds = time.process_time() - started
    clock = train(folder / "tuned", seed, f"init_from='{folder / 'clone'}'", *FINE_TUNING)
    returns = [row["eval_return"] for row in clock.evaluations]
    return {
        "teacher": summary["dataset_return"],
        "clone": summary["best_return"],
        "seconds to clone": seconds,
        "lowest in fine-tuning": min(returns),
        "after fine-tuning": returns[-1],
    }


def memory(folder: Path, seed: int, episodes: int) -> Result:
    """Clone made-up episodes of 1,000 steps of Ant, in a process of its own."""
    from minari.data_collector import EpisodeBuffer

    from pipeline.imitation.store import new_dataset

    os.environ["MINARI_DATASETS_PATH"] = str(folder / "store")
    env = gym.make("Ant-v5")
    rng = np.random.default_rng(seed)
    with new_dataset("ant-v0", Layout(env.observation_space, env.action_space), "") as storage:
        for _ in range(episodes):
            episode = EpisodeBuffer(
                observations=rng.random((1001, *env.observation_space.shape)),
                actions=rng.random((1000, *env.action_space.shape)),
                rewards=np.zeros(1000),
                terminations=np.zeros(1000, bool),
                truncations=np.arange(1000) == 999,
            )
            storage.update_episodes([episode])
    options = ["data=ant-v0", f"out={folder / 'clone'}", "env=ant", "max_epoch=1", "evaluator=none"]
    measured = measure([sys.executable, "-m", "entry.imitate", *options])
    shutil.rmtree(folder / "store")
    return {"peak megabytes": measured.peak_megabytes}


def with_and_without_rnd(overrides: list[str], agent: str) -> dict[str, Arm]:
    return {
        name: functools.partial(
            explore, overrides=[*overrides, f"reward_model={name}"], agent=agent
        )
        for name in ("none", "rnd")
    }


TASKS: dict[str, dict[str, Arm]] = {
    "corridor": with_and_without_rnd(CORRIDOR, "sampled"),
    "car": with_and_without_rnd(CAR, "greedy"),
    "reach": {
        "plain": functools.partial(our_reach, her=False),
        "her": functools.partial(our_reach, her=True),
        "sb3": sb3_reach,
    },
    "hopper": {"clone": clone},
    "memory": {str(count): functools.partial(memory, episodes=count) for count in (50, 500)},
}


def result(folder: Path, arm: Arm, seed: int) -> Result:
    path = folder.with_suffix(".json")
    if not path.exists():
        shutil.rmtree(folder, ignore_errors=True)  # of a run that was cut short
        folder.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(arm(folder, seed)))
    return json.loads(path.read_text())


def rows(options: argparse.Namespace) -> Iterator[list[str]]:
    for task in options.tasks:
        for name, arm in TASKS[task].items():
            if options.arms and name not in options.arms:
                continue
            folder = options.out / task
            results = [result(folder / f"{name}_{seed}", arm, seed) for seed in options.seeds]
            for key in results[0]:
                values = ["never" if item[key] is None else f"{item[key]:.5g}" for item in results]
                yield [task, name, key, ", ".join(values)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--arms", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/sparse"))
    options = parser.parse_args()
    os.environ["PACELINE_CORES"] = "1"
    torch.set_num_threads(1)
    print_table(["Task", "Arm", "Measure", "Seeds"], rows(options))


if __name__ == "__main__":
    main()
