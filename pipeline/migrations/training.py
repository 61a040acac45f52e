"""The collectors' and the learner's state in a checkpoint of format 1, as that of format 2.

Format 1's collectors tracked the discounted returns and a critic's hidden state. Both now belong
to the learner, which is one rollout behind a collector that works ahead.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.migrations.weights import upgrade_weights
from pipeline.rewards.limit import RewardLimit
from pipeline.rewards.sizes import RewardSizes
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.rl.returns import running_returns

State = dict[str, Any]

_NOTHING_COMPILED = {"setting": "auto", "enabled": []}
_FORGOTTEN = 1e-6  # a factor below which an earlier return has left no trace


def upgrade_training(training: State, config: State, critic_has_rnn: bool) -> None:
    learner = training["learner"]
    learner["policy"] = upgrade_weights(learner["policy"], config["policy"])
    learner["steps"] = learner["optimiser"]["steps"]
    learner["compiler"] = _NOTHING_COMPILED
    learner["clone_hold_steps"] = 0
    learner["inputs"] = {}  # they go on from the standardisers' moments
    training["reward_watch"] = {"is_watching": False, "only_reward": 0.0}
    collectors = training["collectors"] or []
    if "replay" in learner:
        _upgrade_replay_learner(learner)
    else:
        _upgrade_epoch_learner(learner, collectors, training["ranks"], config, critic_has_rnn)
    for collector in collectors:
        _upgrade_collector(collector, critic_has_rnn)


def _upgrade_replay_learner(learner: State) -> None:
    learner["stored_steps"] = learner.pop("stored")
    learner["due_samples"] = learner.pop("owed")
    learner["hindsight"] = None
    # A run that has learnt keeps the unit that it has.
    learner["rewards"] = {"sizes": RewardSizes().state_dict(), "chooses_unit": not learner["steps"]}


def _upgrade_epoch_learner(
    learner: State, collectors: list[State], ranks: int, config: State, critic_has_rnn: bool
) -> None:
    moments = learner.pop("discounted_returns", RunningMoments().state_dict())
    learner["ranks"] = []
    for rank in range(ranks):
        rewards = {
            "limit": RewardLimit().state_dict(),
            "running_returns": np.zeros(()),
            "return_moments": moments,
        }
        critic_hidden = None
        if collectors:
            collector = collectors[rank]
            ahead = collector.get("ahead")
            rewards["running_returns"] = np.array(collector["tally"][1].tolist())
            if ahead is not None and config["env"]["norm_reward"]:
                _wind_back(rewards, ahead, config["policy"]["discount_factor"])
            if critic_has_rnn:
                hidden = collector["memory"] if ahead is None else ahead["memory"][0]
                critic_hidden = hidden.chunk(2, dim=-1)[1]
        learner["ranks"].append({"rewards": rewards, "bonus": None, "critic_hidden": critic_hidden})


def _wind_back(rewards: State, ahead: State, discount: float) -> None:
    """Give the chain a state from which the `ahead` rollout leads to where format 1 would be."""
    reward = ahead["reward"].double().numpy()
    first = ahead["first"].numpy()
    from_zero = running_returns(reward, first, discount, np.zeros(()))
    trace = np.where(first.any(axis=0), 0.0, discount ** len(reward))
    earlier_part = rewards["running_returns"] - from_zero[-1]
    before = np.where(trace > _FORGOTTEN, earlier_part / np.maximum(trace, _FORGOTTEN), 0.0)
    rewards["running_returns"] = before

    # Where an episode ended, its earlier return is lost. The stored moments make up for that.
    returns = running_returns(reward, first, discount, before)
    recomputed = Moments.of(torch.tensor(returns[ahead["valid"].numpy()]))
    wanted = Moments(**rewards["return_moments"]).merged(Moments(*ahead["return_moments"]))
    rewards["return_moments"] = wanted.merged(recomputed._replace(size=-recomputed.size))._asdict()


def _upgrade_collector(collector: State, critic_has_rnn: bool) -> None:
    tally = collector.pop("tally")
    collector["returns"] = tally[0]
    collector["lengths"] = tally[2]
    collector["hidden"] = _actor_part(collector.pop("memory"), critic_has_rnn)
    collector["compiler"] = _NOTHING_COMPILED
    collector.setdefault("stagger", None)
    if collector.get("ahead") is not None:
        collector["ahead"] = _upgraded_rollout(collector["ahead"], critic_has_rnn)


def _upgraded_rollout(old: State, critic_has_rnn: bool) -> State:
    kept = ("obs", "first", "action", "log_prob", "terminated", "truncated", "valid")
    return {key: old[key] for key in kept} | {
        "reward": old["reward"].double(),
        "hidden": _actor_part(old["memory"], critic_has_rnn),
        "cut": torch.zeros_like(old["valid"]),
        "final": old["cut"],
        "final_obs": old["cut_obs"],
        "final_hidden": _actor_part(old["cut_memory"], critic_has_rnn),
        "obs_samples": {key: _samples_with(*item) for key, item in old["obs_moments"].items()},
        "episode_returns": old["episode_returns"],
        "episode_lengths": old["episode_lengths"],
        "counters": old.get("counters", {}),
        "info_totals": old.get("info_totals"),
    }


def _actor_part(hidden: Tensor, critic_has_rnn: bool) -> Tensor:
    return hidden.chunk(2, dim=-1)[0].clone() if critic_has_rnn else hidden


def _samples_with(size: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """Return observations that have these moments, which are all that format 1 kept."""
    signs = torch.where(torch.arange(int(size)) % 2 == 0, 1, -1)
    return mean.flatten() + signs[:, None] * variance.flatten().sqrt()
