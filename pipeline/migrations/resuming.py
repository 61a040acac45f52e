"""What is left of upgrading a checkpoint of format 1, once its run's policy has been built."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from pipeline.errors import RunError
from pipeline.learners.replay_files import REPLAY_FOLDER, ReplayFiles
from pipeline.policies.policy import Policy
from pipeline.rewards.sizes import RewardSizes
from pipeline.spaces.layout import Layout
from pipeline.system.tensors import map_leaves

State = dict[str, Any]

_TARGET_NETWORKS = {
    ".slow_model.": ".target.network.",
    ".target_model.": ".target.network.",
    ".target_critics.": ".target_critic.network.",
}


def finish_upgrade(checkpoint: State, policy: Policy, run_dir: Path) -> None:
    """Upgrade the learner's state in place. A stored replay becomes files in `run_dir`."""
    if checkpoint["format_version"] > 1:
        return
    learner = checkpoint["training"]["learner"]
    learner["policy"] = _with_moved_targets(learner["policy"], policy)
    learner["optimiser"] = _named_moments(learner["optimiser"], list(learner["policy"]), policy)
    if learner.get("replay") is not None:
        replay = map_leaves(learner["replay"], torch.Tensor, torch.Tensor.numpy)
        learner["replay"] = _replay_in_files(replay, policy.model.layout, run_dir)
        learner["rewards"]["sizes"] = _reward_sizes(replay).state_dict()


def _with_moved_targets(stored: State, policy: nn.Module) -> State:
    """Rename only the keys that the policy lacks: a user's own may still have an old name."""
    present = policy.state_dict().keys()
    moved = {}
    for key, value in stored.items():
        if key in present:
            moved[key] = value
        elif key != "_extra_state":  # DQN's count of steps, which is now the learner's
            moved[_new_place(key)] = value
    return moved


def _new_place(key: str) -> str:
    path = f".{key}"
    for old, new in _TARGET_NETWORKS.items():
        if old in path:
            return path.replace(old, new, 1).removeprefix(".")
    return key


def _named_moments(flat: State, stored_keys: list[str], policy: nn.Module) -> State:
    """Adam's moments were one vector, in the order in which the policy's state was stored."""
    by_key = dict(policy.named_parameters(remove_duplicate=False))
    names = {parameter: name for name, parameter in policy.named_parameters()}
    in_order = dict.fromkeys(by_key[key] for key in stored_keys if key in by_key)
    trained = [parameter for parameter in in_order if parameter.requires_grad]
    sizes = [parameter.numel() for parameter in trained]
    if sum(sizes) != len(flat["mean"]):
        raise RunError(
            f"The run trained {len(flat['mean']):,} weights, and its policy now has {sum(sizes):,}."
        )
    pieces = zip(trained, flat["mean"].split(sizes), flat["square"].split(sizes), strict=True)
    return {
        names[parameter]: {
            "mean": mean.view_as(parameter),
            "square": square.view_as(parameter),
            "steps": torch.tensor(flat["steps"]),
        }
        for parameter, mean, square in pieces
    }


def _replay_in_files(replay: State, layout: Layout, run_dir: Path) -> State:
    rows = len(replay["reward"])
    columns = {}
    for key in layout.keys:
        if key in replay["obs"]:
            columns[f"obs/{key}"] = replay["obs"][key]
        else:  # a mask that format 1 did not read
            columns[f"obs/{key}"] = np.ones((rows, *layout.dtype[key].shape), bool)
    columns["action"] = replay["action"]
    columns["reward"] = replay["reward"]
    columns["terminated"] = replay["terminated"]
    columns["ended"] = replay["terminated"]
    files = ReplayFiles(columns)
    files.changed[:] = True
    is_whole = replay["weights"] > 0
    return {
        "files": files.save(run_dir / REPLAY_FOLDER),
        "origins": {
            field.key: np.zeros((), np.float32)
            for field in layout.fields
            if field.dtype == np.float64
        },
        "is_whole": np.packbits(is_whole),
        "priorities": replay["weights"][is_whole],
        "highest": replay["highest"],
        "head": replay["head"],
        "waiting": replay["waiting"],
    }


def _reward_sizes(replay: State) -> RewardSizes:
    """Without these, the limit on glitches would know none of the replay's rewards."""
    whole = np.flatnonzero(replay["weights"])
    terminated = replay["terminated"][whole]
    sizes = RewardSizes()
    sizes.add(replay["reward"][whole], terminated, terminated)
    return sizes
