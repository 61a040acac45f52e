"""The keys of DI-engine's MAPPO: `ppo` with `multi_agent=True`, on its `petting_zoo` env."""

import re

from pipeline.commands.import_ding.ledger import Ledger

ENV_TYPE = "petting_zoo"
_PREFIX = "policy.model."


def require_both_or_neither(ledger: Ledger, policy: str, env_type: str | None) -> None:
    key = "policy.multi_agent"
    if not ledger.get(key, False):
        if env_type == ENV_TYPE:
            ledger.refuse(key, f"it must be True for the env type {ENV_TYPE}")
    elif env_type != ENV_TYPE or policy != "ppo":
        ledger.refuse(key, f"it is imported only with ppo and the env type {ENV_TYPE}")
    else:
        ledger.note(key, "env=pettingzoo")


def translate_game(ledger: Ledger) -> None:
    """DI-engine's class makes simple_spread, whatever its keys say."""
    name = str(ledger.get("env.env_id"))
    if not re.fullmatch(r"simple_spread_v[23]", name):
        ledger.refuse("env.env_id", f"it is {name!r}; train that with env=pettingzoo env.id=MODULE")
    ledger.put("env.env_id", "env.id", "mpe2.simple_spread_v3")
    ledger.put("env.n_agent", "env.kwargs.N", ledger.count("env.n_agent"))
    ledger.put("env.max_cycles", "env.kwargs.max_cycles", ledger.count("env.max_cycles", 25))
    ledger.copy("env.continuous_actions", "env.kwargs.continuous_actions", False)
    ledger.only("env.agent_obs_only", False, "MAPPO needs the global state")
    ledger.ignore("env.n_landmark", "there are as many landmarks as agents")
    ledger.ignore("env.env_family", "env.env_id names the env")
    ledger.ignore("create_config.env.type", "env.env_id names the env")
    ledger.ignore("env.agent_specific_global_state", "a critic always reads its agent's part too")
    ledger.ignore("env.stop_value", "returns are on another scale, so set env.stop_value yourself")
    ledger.differences += [
        "The env is mpe2's simple_spread_v3, with its own rewards. Each agent learns from its own "
        "reward, and a return is the mean over agents, where DI-engine sums them.",
        "The actor also reads the agent's id, and the critic every agent's observation.",
    ]


def translate_game_model(ledger: Ledger) -> None:
    """Each network of DI-engine's MAVAC is one layer, and then a head of the same width."""
    ledger.values["model.share_encoder"] = False
    ledger.copy(_PREFIX + "sigma_type", "model.sigma_type", "independent")
    for head, encoder, width, layers in (("actor", "", 256, 2), ("critic", "critic_", 512, 1)):
        key = f"{_PREFIX}{head}_head_hidden_size"
        size = ledger.count(key, width)
        ledger.put(key, f"model.{encoder}encoder_hidden_size_list", [size])
        ledger.put(key, f"model.{head}_head_hidden_size", size)
        ledger.copy(f"{_PREFIX}{head}_head_layer_num", f"model.{head}_head_layer_num", layers)
    for name in ("agent_num", "agent_obs_shape", "global_obs_shape"):
        ledger.ignore(f"{_PREFIX}{name}*", "the spaces are read from the env")


def count_batches_in_transitions(ledger: Ledger) -> None:
    """A row of DI-engine's minibatch has all agents, and a row of ours has one."""
    key = "policy.learn.batch_size"
    ledger.mapped.pop(key, None)
    ledger.defaulted.pop(key, None)
    rows = ledger.values["learner.batch_size"] * ledger.values["env.kwargs.N"]
    ledger.put(key, "learner.batch_size", rows)
    for name in ("collect", "eval"):
        ledger.ignore(f"policy.{name}.env_num", "the env section has the number of envs")
