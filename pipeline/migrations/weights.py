"""The keys of a format 1 state dict, as today's modules name them.

A policy's state may hold several models, such as a user's deep copy, and modules of the user's own
that share a name with ours. So a model is recognised by its two unit buffers, and only the keys
directly under one are renamed. Target networks have moved too, which `resuming.py` sees to.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from pipeline.migrations.configs import is_dqn, is_sac

Weights = dict[str, Tensor]

_IN_EVERY_MODEL = {  # the first match counts
    "value_unit": "units.value",
    "reward_unit": "units.reward",
    "normaliser": "actor.normaliser",
    "tower.memory": "actor.backbone.rnn",
    "tower": "actor.backbone",
    "actor": "actor.mlp",
    "head": "actor.head",
}


def upgrade_weights(weights: Weights, policy_config: Mapping[str, Any]) -> Weights:
    """Return a model's or a policy's state under today's keys, and in its stored order."""
    models = [key.removesuffix("value_unit") for key in weights if _is_unit_of_model(key, weights)]
    upgraded = {}
    for key, tensor in weights.items():
        new_key = _renamed(key, models, policy_config)
        if new_key is None:
            continue
        upgraded[new_key] = tensor
        # Standardisers have gained an origin, which is subtracted before the mean.
        if new_key.endswith(".scale") and key.removesuffix("scale") + "moments.size" in weights:
            upgraded[new_key.removesuffix("scale") + "origin"] = torch.zeros_like(tensor)
    return upgraded


def has_critic_rnn(weights: Weights) -> bool:
    return any(key.startswith("critic_tower.memory.") for key in weights)


def _is_unit_of_model(key: str, weights: Weights) -> bool:
    is_unit = key.rpartition(".")[2] == "value_unit"
    return is_unit and key.removesuffix("value_unit") + "reward_unit" in weights


def _renamed(key: str, models: list[str], policy_config: Mapping[str, Any]) -> str | None:
    """`models` has the prefix of each model's keys. None drops the key."""
    prefixes = [prefix for prefix in models if key.startswith(prefix)]
    if not prefixes:
        return key
    prefix = max(prefixes, key=len)
    inner = key.removeprefix(prefix)
    if is_sac(policy_config) and inner == "head.log_sigma":  # it was empty
        return None
    return prefix + _replaced(inner, _names_in_model(policy_config))


def _names_in_model(policy_config: Mapping[str, Any]) -> dict[str, str]:
    critic = "state_value" if is_dqn(policy_config) else "critic"
    names = _IN_EVERY_MODEL | {
        "critic_tower.memory": f"{critic}.backbone.rnn",
        "critic_tower": f"{critic}.backbone",
        "critic": f"{critic}.layers",
    }
    if is_sac(policy_config):
        names["critics"] = "critic"
    return names


def _replaced(key: str, names: Mapping[str, str]) -> str:
    for old, new in names.items():
        if key == old or key.startswith(f"{old}."):
            return new + key.removeprefix(old)
    return key
