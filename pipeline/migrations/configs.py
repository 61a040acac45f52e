"""A stored config of format 1 as one of format 2, under which the run behaves as it did."""

from collections.abc import Mapping
from typing import Any

from pipeline.system.validation import to_plain

Values = dict[str, Any]

# Keys that not every config of format 1 has, with the values that describe a run without them.
_TOP_LEVEL_KEYS: Values = {
    "callbacks": [],
    "loggers": ["tensorboard", "progress", "curve"],
    "init_from": None,
    "max_wall_seconds": None,
    "reward_model": {"type": "none"},
}
_SECTION_KEYS: dict[tuple[str, str | None], Values] = {  # by the section's name and type
    ("checkpoint", None): {"keep_every_env_steps": None, "every_seconds": 300.0},
    ("collector", "sample"): {"stagger_episodes": False},
    ("learner", None): {"compile": "auto"},
    ("learner", "replay"): {"bfloat16": False, "her": False},
    ("env", None): {
        "train_wrappers": [],
        "info_keys": [],
        "info_sum_keys": [],
        "use_info_mask": False,
        "seed_every_reset": True,
    },
    ("env_manager", "auto"): {"retry_window_seconds": 3600, "threads": None},
    ("env_manager", "subprocess"): {"retry_window_seconds": 3600},
    ("model", None): {
        "input_prefix": None,
        "norm_images": False,
        "actor_keys": None,
        "critic_keys": None,
        "critic_encoder_hidden_size_list": None,
    },
    ("evaluator", None): {
        "enabled": True,
        "metric": "return",
        "agent": "greedy",
        "n_episode_confirm": 0,
    },
}


def upgrade_config(stored: Mapping[str, Any]) -> Values:
    """Return a copy in today's format. Validation reports whatever is damaged."""
    values = to_plain(stored)
    if is_current(values):
        return values
    _add_missing_keys(values)
    _describe_algorithm(_section(values, "policy"), _section(values, "model"))
    env = _section(values, "env")
    if env.get("reward_scale") == 1:  # which let a replay choose its own scale
        env["reward_scale"] = None
    if str(env.get("id")).startswith("pipeline.tasks.trading:"):
        _section(env, "kwargs").setdefault("jumps", "unchecked")
    return values


def is_current(values: Mapping[str, Any]) -> bool:
    """Whether a config is in today's format. Its `model` section is enough to tell."""
    return "actor_keys" in _section(values, "model")


def with_checked_prices(env: Mapping[str, Any]) -> Values:
    """A stored `env` section for a new run or a backtest, which checks prices as we do today."""
    values = to_plain(env)
    keywords = _section(values, "kwargs")
    if keywords.get("jumps") == "unchecked":
        keywords["jumps"] = None
    return values


def is_dqn(policy: Mapping[str, Any]) -> bool:
    """A user's subclass is known by its parent's keys, as its code may not be trusted yet."""
    return {"dueling", "explore_share_end", "target_update_freq"} <= policy.keys()


def is_sac(policy: Mapping[str, Any]) -> bool:
    return {"target_theta", "target_entropy_per_action"} <= policy.keys()


def _add_missing_keys(values: Values) -> None:
    _set_defaults(values, _TOP_LEVEL_KEYS)
    learner = _section(values, "learner")
    learner.setdefault("type", "replay" if "replay_buffer_size" in learner else "epochs")
    for (name, kind), keys in _SECTION_KEYS.items():
        section = _section(values, name)
        if kind in (None, section.get("type")):
            _set_defaults(section, keys)


def _describe_algorithm(policy: Values, model: Values) -> None:
    if {"decoupled_clip", "dual_clip"} <= policy.keys():  # PPO
        _set_defaults(policy, {"discount_ramp_start": 0.98, "discount_ramp_env_steps": None})
    if is_dqn(policy):
        policy.setdefault("huber_delta", 1.0)
        model.update(sigma_type=None, log_sigma_init=None)
    if is_sac(policy):  # it ignored these
        model.update(share_encoder=False, critic_head_layer_num=0)


def _set_defaults(values: Values, defaults: Values) -> None:
    for key, value in to_plain(defaults).items():
        values.setdefault(key, value)


def _section(values: Mapping[str, Any], name: str) -> Values:
    section = values.get(name)
    return section if isinstance(section, dict) else {}
