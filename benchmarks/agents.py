"""Several agents: scores, CPU time, and speed as a share of the env alone.

python -m benchmarks.agents spread tictactoe --seeds 0 1 2 --set max_env_step=300000
"""

import argparse
import importlib
import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pipeline

TASKS = {  # the module, and the steps
    "spread": ("mpe2.simple_spread_v3", 500_000),
    "tictactoe": ("pettingzoo.classic.tictactoe_v3", 300_000),
    "connect_four": ("pettingzoo.classic.connect_four_v3", 800_000),
    "speaker_listener": ("mpe2.simple_speaker_listener_v4", 60_000),
    "tag": ("mpe2.simple_tag_v3", 60_000),
    "zombies": ("pettingzoo.butterfly.knights_archers_zombies_v11", 60_000),
}
EPISODES = {"tag": 400, "zombies": 40}
GAMES_A_SIDE = 250
Opponent = Callable[[dict, np.random.Generator], int]


def random_move(observation: dict, rng: np.random.Generator) -> int:
    return int(rng.choice(np.flatnonzero(observation["action_mask"])))


def win_or_block(observation: dict, rng: np.random.Generator) -> int:
    """Play Connect Four: take a win, or else block a loss, or else move at random."""
    board = observation["observation"]
    for plane in (0, 1):  # the mover's own pieces, and then the other's
        for column in np.flatnonzero(observation["action_mask"]):
            row = np.flatnonzero(board[:, column].sum(axis=1) == 0)[-1]
            if completes_four(board[:, :, plane], row, column):
                return int(column)
    return random_move(observation, rng)


def completes_four(pieces: np.ndarray, row: int, column: int) -> bool:
    for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
        length = 1
        for sign in (1, -1):
            r = row + sign * down
            c = column + sign * right
            while 0 <= r < pieces.shape[0] and 0 <= c < pieces.shape[1] and pieces[r, c]:
                length += 1
                r += sign * down
                c += sign * right
        if length >= 4:
            return True
    return False


def board_results(module: str, run_dir: str, opponent: Opponent) -> dict[str, dict[str, float]]:
    """Play in PettingZoo's own loop, from each side."""
    agent = pipeline.load_agent(run_dir)
    env = importlib.import_module(module).env()
    rng = np.random.default_rng(0)
    shares = {}
    for side in env.possible_agents:
        results = Counter[float]()
        for _ in range(GAMES_A_SIDE):
            env.reset()
            agent.reset()
            for name in env.agent_iter():
                observation, reward, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    if name == side:
                        results[reward] += 1
                    env.step(None)
                elif name == side:
                    env.step(agent.act({name: observation})[name])
                else:
                    env.step(opponent(observation, rng))
        shares[side] = {"won": results[1] / GAMES_A_SIDE, "lost": results[-1] / GAMES_A_SIDE}
    return shares


def env_seconds_a_step(module: str, steps: int = 2000) -> float:
    """Time the env alone, with random actions whose drawing is not counted."""
    maker = importlib.import_module(module)
    is_parallel = hasattr(maker, "parallel_env")
    env = maker.parallel_env() if is_parallel else maker.env()
    rng = np.random.default_rng(0)
    env.reset(seed=0)
    drawing = 0.0
    started = time.process_time()
    for _ in range(steps):
        while not is_parallel and env.agents and env.terminations[env.agent_selection]:
            env.step(None)
        if not env.agents:
            env.reset()
        observation: Any = None if is_parallel else env.last()[0]
        before = time.process_time()
        if is_parallel:
            action: Any = {name: env.action_space(name).sample() for name in env.agents}
        else:
            action = random_move(observation, rng)
        drawing += time.process_time() - before
        env.step(action)
    return (time.process_time() - started - drawing) / steps


def measure(task: str, seed: int, run_dir: Path, overrides: list[str]) -> dict[str, Any]:
    module, steps = TASKS[task]
    group = "board_game" if task == "connect_four" else "pettingzoo"
    settings = [f"env={group}", f"env.id={module}", f"seed={seed}", f"max_env_step={steps}"]
    before = sum(os.times()[:4])  # workers count too, once they have ended
    summary = pipeline.train([*settings, f"hydra.run.dir={run_dir}", *overrides])
    cpu_seconds = sum(os.times()[:4]) - before
    row = {
        "task": task,
        "seed": seed,
        "steps": summary["env_steps"],
        "cpu_seconds": round(cpu_seconds),
        "wall_seconds": round(summary["wall_seconds"]),
        "env_share_of_cpu": round(
            summary["env_steps"] * env_seconds_a_step(module) / cpu_seconds, 2
        ),
    }
    if task in ("tictactoe", "connect_four"):
        opponent = random_move if task == "tictactoe" else win_or_block
        return row | board_results(module, summary["run_dir"], opponent)
    for agent in ("auto", "random"):
        score = pipeline.evaluate(run_dir, agent=agent, n_episode=EPISODES.get(task, 100))
        row[score["agent"]] = np.round(
            [score["mean_return"], *score["confidence_interval"]], 2
        ).tolist()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], help="overrides for every run")
    parser.add_argument("--out", help="keep the runs in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for task in options.tasks:
            for seed in options.seeds:
                run_dir = Path(options.out or temporary) / f"{task}_{seed}"
                print(json.dumps(measure(task, seed, run_dir, options.set)), flush=True)


if __name__ == "__main__":
    main()
