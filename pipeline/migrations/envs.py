"""What a checkpoint of format 1 holds of the envs: their spaces, state, calls and data."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.envs.calls.log import Call, calls_to_array

Values = dict[str, Any]

_AUTO_CHOICES = {"batched": "batched", "vector": "vector", "plain": "subprocess"}  # by state's kind


def upgrade_envs(contents: Values) -> None:
    """Bring these parts of a checkpoint to format 2, in place."""
    spaces = contents["spaces"]
    spaces.setdefault("masks_in_info", False)
    spaces.setdefault("masks_may_lapse", False)
    contents["provenance"] = spaces.pop("provenance")
    contents.setdefault("data_checksum", None)
    if "training" in contents:
        _upgrade_training(contents["training"], contents["config"]["env_manager"]["type"])


def is_format_1_checksum(checksum: str, data: Path) -> bool:
    """Whether it is this folder's checksum as format 1 took it, of names and sizes alone."""
    if not data.is_dir():
        return False
    files = sorted(item for item in data.rglob("*") if item.is_file())
    listing = [(item.relative_to(data).as_posix(), item.stat().st_size) for item in files]
    return checksum == hashlib.sha256(ascii(listing).encode()).hexdigest()


def _upgrade_training(training: Values, manager_type: str) -> None:
    collectors = training["collectors"]
    made = training.get("env_calls", {"made": []})["made"]
    training["env_calls"] = None
    if collectors is None:
        training["env_calls"] = _call_log([(0, name, args) for name, args in made])
    for collector in collectors or ():
        collector["envs"] = _manager_state(collector)
        collector.pop("calls", None)
    if manager_type == "auto" and collectors:
        manager_type = _AUTO_CHOICES[collectors[0]["envs"]["kind"]]
    training["env_manager"] = manager_type


def _manager_state(collector: Values) -> Values:
    old = collector["envs"]
    # A run from before `env.info_keys` has only the column of `is_success`.
    no_info = {"values": np.full((len(old["steps"]), 1), np.nan), "seen": np.zeros(1, bool)}
    state = {
        "episodes": old["episodes"],
        "episode_steps": old["episode_steps"],
        "steps": old["steps"],
        "info": old.get("info", no_info),
        "failures": {"failures": 0, "endings": 0, "steps": 0},
        "calls": _call_log(collector.get("calls", [])),
    }
    if "physics" in old:
        return state | {"kind": "batched", "own": _batched_state(old, collector["obs"])}
    if "seed" in old:
        return state | {"kind": "vector", "own": _vector_state(old)}
    return state | {"kind": "plain", "own": {"actions": old["actions"]}}


def _batched_state(old: Values, obs: Values) -> Values:
    task = {  # `mujoco_tasks.py` completes it
        "physics": old["physics"],
        "varied": old.get("varied", {}),
        "derived": old.get("derived", {}),
        "numbers": old["task"] if "task" in old else {"x": old["x"]},
    }
    return {"task": task, "obs": obs, "obs_is_current": False}


def _vector_state(old: Values) -> Values:
    snapshot = None
    if "env" in old:
        snapshot = {"env": old["env"], "obs": old["obs"], "resetting": old["resetting"]}
    return {
        "seed": old["seed"],
        "actions": old.get("actions"),
        "cuts": old.get("cuts", []),
        "snapshot": snapshot,
    }


def _call_log(made: list[tuple[int, str, tuple]]) -> np.ndarray:
    """Format 1 kept each call's age, name and arguments, and not its changes."""
    calls = [Call.of(name, args, -age, seed=None, changes=None) for age, name, args in made]
    return calls_to_array(calls)
