"""The general recipe beside Stable-Baselines3's default PPO, on envs that have no tuned file.

    pip install --no-deps gymnasium-robotics pettingzoo flappy-bird-gymnasium
    python -m benchmarks.untuned [--envs Swimmer-v5 ...] [--set KEY=VALUE ...]

Each run gets one core and the same steps. Its last weights play greedily in plain Gymnasium.
Results are kept in the output folder, so that only missing runs are made.
"""

import argparse
import functools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import torch
from stable_baselines3 import PPO

import pipeline
from benchmarks.measure import print_table
from benchmarks.returns import score

STEPS = 40_960


class Task(NamedTuple):
    id: str
    episodes: int  # to score
    kwargs: dict[str, Any] = {}  # noqa: RUF012 - never changed


_TASKS = [
    Task("Swimmer-v5", 5),
    Task("Reacher-v5", 50),
    Task("Acrobot-v1", 20),
    Task("MountainCarContinuous-v0", 10),
    Task("FrozenLake-v1", 200),
    Task("gymnasium_robotics:PointMaze_UMazeDense-v3", 30),
    Task("InvertedDoublePendulum-v5", 20),
    Task("Pusher-v5", 30),
    Task("MountainCar-v0", 20),
    Task("BipedalWalkerHardcore-v3", 5),
    Task("Taxi-v4", 50),
    Task("flappy_bird_gymnasium:FlappyBird-v0", 20, {"use_lidar": False, "score_limit": 30}),
]
TASKS = {task.id.rpartition(":")[2]: task for task in _TASKS}
Act = Callable[[Any, dict, bool], Any]  # as `score` takes it


def ours(task: Task, seed: int, overrides: list[str]) -> Act:
    kwargs = [f"+env.kwargs.{name}={value}" for name, value in task.kwargs.items()]
    command = ["env=gym", f"env.id={task.id}", *kwargs, f"seed={seed}", f"max_env_step={STEPS}"]
    # Stable-Baselines3 does not evaluate as it trains, so we do so only at the end.
    command += ["evaluator.every_env_steps=null", "evaluator.n_episode=1", "loggers=[]"]
    with tempfile.TemporaryDirectory() as folder:
        pipeline.train([*command, *overrides, f"hydra.run.dir='{folder}'"])
        agent = pipeline.load_agent(folder, "last")
    return lambda obs, info, _: agent.act(obs, info.get("action_mask"))


def theirs(task: Task, seed: int) -> Act:
    env = gym.make(task.id, **task.kwargs)
    kind = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
    model = PPO(kind, env, seed=seed, device="cpu").learn(STEPS)
    return lambda obs, *_: model.predict(obs, deterministic=True)[0][()]


def result(path: Path, task: Task, train: Callable[[], Act]) -> dict[str, float]:
    if not path.exists():
        started = time.monotonic()
        act = train()
        seconds = time.monotonic() - started
        value = score(gym.make(task.id, **task.kwargs), act, task.episodes)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"return": value, "seconds": seconds}))
    return json.loads(path.read_text())


def rows(options: argparse.Namespace) -> Iterator[list[str]]:
    libraries = {"paceline": functools.partial(ours, overrides=options.overrides), "sb3": theirs}
    for name in options.envs:
        task, row = TASKS[name], [name]
        for library in options.libraries:
            results = [
                result(
                    options.out / library / f"{name}_{seed}.json",
                    task,
                    functools.partial(libraries[library], task, seed),
                )
                for seed in options.seeds
            ]
            row.append(", ".join(f"{item['return']:.4g}" for item in results))
            row.append(f"{statistics.median(item['seconds'] for item in results):.0f}")
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--libraries", nargs="+", default=["paceline", "sb3"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("runs/untuned"))
    parser.add_argument("--set", nargs="+", default=[], dest="overrides", metavar="KEY=VALUE")
    options = parser.parse_args()
    os.environ["PACELINE_CORES"] = "1"
    torch.set_num_threads(1)
    header = [cell for library in options.libraries for cell in (library, "Seconds")]
    print_table(["Env", *header], rows(options))


if __name__ == "__main__":
    main()
