"""Steps a second beside other libraries, an earlier release and physics alone.

It needs a quiet machine. Contestants take turns, and each figure is a median. Start-up, compiling
and evaluation are left out for all, and the task `compiling` reports what compiling costs.
A peer is first tried briefly in each of its env and thread settings, and then runs in its best.
"""

import argparse
import functools
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import robot
from benchmarks.contest import (
    SB3,
    Contestant,
    Result,
    add_common_options,
    as_at_full_length,
    best_of,
    ours,
    program,
    report,
    report_compiling,
)
from benchmarks.peers.environments import peer_python
from pipeline.system.machine import available_cores

ROLLOUT = 3200
WARM_UP = 2 * ROLLOUT
PEER_TASKS = {  # Gymnasium's id, and the rollouts that we time
    "ant": ("Ant-v5", 12),
    "halfcheetah": ("HalfCheetah-v5", 24),
    "bipedalwalker": ("BipedalWalker-v3", 9),
    "robot": (robot.ENV_ID, 18),
}
TASKS = [*PEER_TASKS, "gym", "compiling"]
GYM_ENVS = "CartPole-v1", "InvertedPendulum-v5", "HalfCheetah-v5"
GYM_ROLLOUTS = 20
ENVPOOL_PEERS = {"rl_games": "rl_games", "sample_factory": "Sample Factory"}
PEER_SECONDS = 15
PHYSICS = "Physics alone"
RELEASE = "Earlier release"


def timed_steps(rollouts: int, options: argparse.Namespace) -> int:
    return ROLLOUT * max(2, round(rollouts * options.scale))


def paceline(overrides: list[str], steps: int, release: Path | None = None) -> Contestant:
    if release is None:
        overrides = as_at_full_length(*overrides)
    length = f"max_env_step={WARM_UP + steps}"
    return functools.partial(ours, *overrides, length, warm_up=WARM_UP, release=release)


def own_recipe(peer: str, peers: Path) -> dict[str, Contestant]:
    def run(threads: int) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            script = "-m", "benchmarks.peers.ant", peer, PEER_SECONDS, threads, "--folder", folder
            return program(peer_python(peer, peers), *script)

    best = max({1, available_cores()}, key=lambda threads: run(threads).steps_per_second)
    return {f"{ENVPOOL_PEERS[peer]} and EnvPool, own recipe (threads: {best})": lambda: run(best)}


def other_ant_peers(options: argparse.Namespace) -> dict[str, Contestant]:
    entries = {}
    if "ding" not in options.skip:
        ding = [peer_python("ding", options.peers), Path(__file__).parent / "peers" / "ding_ant.py"]
        entries |= best_of("DI-engine", ding, 3 * ROLLOUT, ["base", "subprocess"], ROLLOUT)
    for peer in ENVPOOL_PEERS:
        if peer not in options.skip:
            entries |= own_recipe(peer, options.peers)
    return entries


def compare_with_peers(task: str, options: argparse.Namespace) -> None:
    env_id, rollouts = PEER_TASKS[task]
    steps = timed_steps(rollouts, options)
    sb3 = [sys.executable, "-m", "benchmarks.peers.sb3", env_id]
    kinds = ["in-process", "subprocess"]
    if options.quick:
        entries = best_of(SB3, sb3, timed_steps(2, options), kinds, trial=None)
    else:
        entries = best_of(SB3, sb3, steps // 3, kinds, trial=ROLLOUT)
    if task == "ant" and not options.quick:
        entries |= other_ant_peers(options)

    env = ["env=gym", f"env.id={env_id}", "model=mlp"] if task == "robot" else [f"env={task}"]
    for runner in ("runner=serial", "runner=parallel"):
        entries[f"Paceline `~tuned {runner}`"] = paceline([*env, "~tuned", runner], steps)
    if task == "ant":
        entries["Paceline, default command"] = paceline(env, 2 * steps)

    baselines = [SB3]
    if task in ("ant", "halfcheetah"):
        physics = sys.executable, "-m", "benchmarks.physics", env_id
        entries[PHYSICS] = functools.partial(program, *physics)
        baselines.append(PHYSICS)
    report(env_id, entries, options.repeats, baselines)


def compare_with_release(options: argparse.Namespace) -> None:
    steps = timed_steps(GYM_ROLLOUTS, options)
    for env_id in GYM_ENVS:
        overrides = ["env=gym", f"env.id={env_id}"]
        entries = {}
        if options.release:
            entries[RELEASE] = paceline(overrides, steps, options.release.absolute())
        baselines = list(entries)
        entries["Paceline"] = paceline(overrides, steps)
        report(f"`{' '.join(overrides)}`", entries, options.repeats, baselines)


def compare_with_eager(options: argparse.Namespace) -> None:
    length = f"max_env_step={WARM_UP + timed_steps(6, options)}"
    for overrides in (["env=gym", "env.id=HalfCheetah-v5"], ["env=ant"]):
        report_compiling(f"`{' '.join(overrides)}`", [*overrides, length], WARM_UP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--skip", nargs="+", choices=["ding", *ENVPOOL_PEERS], default=[])
    parser.add_argument("--release", type=Path, help="a folder with its code, for the task gym")
    add_common_options(parser)
    options = parser.parse_args()
    if options.release and not (options.release / "entry" / "onpolicy.py").exists():
        parser.error(f"--release: {options.release} does not hold Paceline's code.")
    if options.quick:
        options.repeats = 1
    with tempfile.TemporaryDirectory() as folder:
        robot.write_robot(Path(folder))
        sys.path.append(folder)
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, str(Path.cwd())])
        for task in options.tasks:
            if task == "gym":
                compare_with_release(options)
            elif task == "compiling":
                compare_with_eager(options)
            else:
                compare_with_peers(task, options)


if __name__ == "__main__":
    main()
