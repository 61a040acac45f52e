"""DI-engine's policy, learner, collector and evaluator keys."""

import math
from typing import Any, NamedTuple

from pipeline.commands.import_ding.ledger import Ledger

# DI-engine's key under `policy.`, our key, and its default in each policy that reads it.
_KEYS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    (
        "learn.learning_rate",
        "learner.learning_rate",
        {"ppo": 3e-4, "ppo_pg": 3e-4, "a2c": 1e-3, "pg": 1e-3},
    ),
    ("learn.grad_clip_type", "learner.grad_clip_type", {"ppo": "clip_norm", "ppo_pg": "clip_norm"}),
    ("learn.grad_clip_value", "learner.grad_clip_value", {"ppo": 0.5, "ppo_pg": 0.5}),
    ("learn.grad_norm", "learner.grad_clip_value", {"a2c": 0.5, "pg": 5.0}),
    (
        "learn.entropy_weight",
        "policy.entropy_weight",
        {"ppo": 0.0, "ppo_pg": 0.0, "a2c": 0.01, "pg": 0.01},
    ),
    ("learn.value_weight", "policy.value_weight", {"ppo": 0.5, "a2c": 0.5}),
    ("learn.clip_ratio", "policy.clip_ratio", {"ppo": 0.2, "ppo_pg": 0.2}),
    ("learn.adv_norm", "policy.adv_norm", {"ppo": True, "a2c": False}),
    ("learn.value_norm", "policy.value_norm", {"ppo": True}),
    ("recompute_adv", "policy.recompute_adv", {"ppo": True}),
    ("collect.gae_lambda", "policy.gae_lambda", {"ppo": 0.95, "a2c": 0.95}),
    (
        "collect.discount_factor",
        "policy.discount_factor",
        {"ppo": 0.99, "ppo_pg": 0.99, "a2c": 0.9, "pg": 0.99},
    ),
)
_POLICIES = {"a2c": "a2c", "pg": "pg", "ppo": "ppo", "ppo_pg": "ppo"}
_UNREAD = (  # by some of the four policies, or by all
    *(key for key, _, _ in _KEYS),
    *("learn.epoch_per_collect", "learn.update_per_collect", "learn.discount_factor"),
    *("learn.lr_scheduler*", "learn.ppo_param_init", "learn.betas", "learn.eps", "load_path"),
    *("collect.collector_env_num", "collect.n_sample", "collect.n_episode", "other.*"),
)
_WITHOUT_EFFECT = {
    "action_space": "the spaces are read from the env",
    "learn.ignore_done": "the env says whether an episode ended or ran out of time",
    "multi_agent": "DI-engine's default, which is how Paceline works too",
    "learn.multi_gpu": "for several learners, use runner=distributed under torchrun",
    "multi_gpu": "for several learners, use runner=distributed under torchrun",
    "bp_update_sync": "learners always step together",
    "deterministic_eval": "evaluation is greedy; paceline evaluate agent=sampled samples",
    "eval.evaluator.render.*": "record with paceline evaluate video=FILE",
    "eval.evaluator.stop_value": "DI-engine replaces it with env.stop_value",
    "eval.evaluator.n_episode": "DI-engine replaces it with env.n_evaluator_episode",
    **dict.fromkeys(
        (
            *("on_policy", "transition_with_policy_data", "traj_len_inf", "type"),
            *("collect.collector.collect_print_freq", "collect.collector.deepcopy_obs"),
            *("collect.collector.get_train_sample", "collect.collector.transform_obs"),
            *("learn.learner.dataloader.*", "learn.learner.log_policy"),
            *("learn.learner.train_iterations", "learn.learner.hook.log_show_after_iter"),
            *("learn.learner.hook.save_ckpt_after_run", "eval.evaluator.figure_path"),
        ),
        "it concerns only DI-engine's own workings",
    ),
}
_LACKING = (
    ("priority", False, "Paceline has no prioritised sampling"),
    ("priority_IS_weight", False, "Paceline has no prioritised sampling"),
    ("nstep_return", False, "Paceline uses GAE"),
    ("collect.unroll_len", 1, "for sequences you need model=recurrent"),
    ("learn.resume_training", False, "Paceline resumes only its own runs, with resume=DIR"),
    ("learn.learner.hook.load_ckpt_before_run", "", "Paceline cannot read DI-engine's checkpoints"),
)


class Pace(NamedTuple):
    """How DI-engine's `train_iter` relates to env steps."""

    steps: int
    iterations: int  # that it counts for that many steps

    def env_steps(self, iterations: int) -> int:
        return math.ceil(iterations / self.iterations) * self.steps


def policy_type(ledger: Ledger) -> str:
    kind = str(ledger.get("create_config.policy.type"))
    if kind not in _POLICIES:
        ledger.refuse("create_config.policy.type", f"{kind!r} is not one of {', '.join(_POLICIES)}")
    return kind


def translate_policy(ledger: Ledger, kind: str) -> tuple[dict[str, str], Pace]:
    """Returns the choices of the `policy` and `collector` groups, and the pace."""
    ledger.note("create_config.policy.type", f"policy={_POLICIES[kind]}")
    ledger.put("policy.cuda", "device", "auto" if ledger.get("policy.cuda", False) else "cpu")
    for key, ours, defaults in _KEYS:
        if kind in defaults:
            ledger.copy(f"policy.{key}", ours, defaults[kind])
    collector, pace = _batches(ledger, kind)
    _intervals(ledger, pace)
    if kind == "ppo":
        _schedule(ledger)
    if kind == "a2c":
        for name, fixed in (("betas", [0.9, 0.999]), ("eps", 1e-8)):
            if (given := ledger.get(f"policy.learn.{name}", fixed)) != fixed:
                ledger.differences.append(f"Adam runs with {name}={fixed}, and not {given}.")
            ledger.ignore(f"policy.learn.{name}", f"Paceline's Adam always has {fixed}")
    if kind == "ppo_pg":
        ledger.values |= {
            "policy.gae_lambda": 1.0,
            "policy.adv_norm": False,
            "policy.recompute_adv": False,
            "model.share_encoder": False,
        }
        ledger.differences.append(
            "ppo_pg becomes PPO on whole episodes at gae_lambda=1: a separate critic's value is "
            "taken off the returns, where DI-engine has no baseline."
        )
    for key, default, reason in _LACKING:
        ledger.only(f"policy.{key}", default, reason)
    for key, reason in _WITHOUT_EFFECT.items():
        ledger.ignore(f"policy.{key}", reason)
    for key in (*(f"policy.{key}" for key in _UNREAD), "create_config.replay_buffer.*"):
        ledger.ignore(key, f"DI-engine does not use it either when it trains {kind}")
    ledger.ignore("create_config.policy.import_names", "Paceline has its own policies")
    return {"policy": _POLICIES[kind], "collector": collector}, pace


def _batches(ledger: Ledger, kind: str) -> tuple[str, Pace]:
    def counted(key: str, ours: str, *default: int) -> int:
        number = ledger.count(f"policy.{key}", *default)
        ledger.put(f"policy.{key}", ours, number)
        return number

    batch_size, epochs = counted("learn.batch_size", "learner.batch_size", 64), 1
    if kind.startswith("ppo"):
        epochs = counted("learn.epoch_per_collect", "learner.epoch_per_collect", 10)
    collector, key = "episode" if kind.endswith("pg") else "sample", "create_config.collector.type"
    if ledger.get(key, collector) != collector:
        ledger.refuse(key, f"{kind} is imported only with the {collector} collector")
    ledger.note(key, f"collector={collector}")
    if collector == "episode":
        counted("collect.n_episode", "collector.n_episode")
        return collector, Pace(batch_size, epochs)
    n_sample = counted("collect.n_sample", "collector.n_sample")
    # A2C counts a whole update as one iteration, and the others count each minibatch.
    iterations = 1 if kind == "a2c" else epochs * math.ceil(n_sample / batch_size)
    return collector, Pace(n_sample, iterations)


def _intervals(ledger: Ledger, pace: Pace) -> None:
    key = "policy.eval.evaluator.eval_freq"
    ledger.put(key, "evaluator.every_env_steps", pace.env_steps(ledger.count(key, 1000)))
    if ledger.has(key := "policy.learn.learner.hook.save_ckpt_after_iter"):
        ledger.put(key, "checkpoint.every_env_steps", pace.env_steps(ledger.count(key)))


def _schedule(ledger: Ledger) -> None:
    key = "policy.learn.lr_scheduler"
    if ledger.get(key, None) is None and not ledger.has(f"{key}.epoch_num"):
        if ledger.has(f"{key}.min_lr_lambda"):
            ledger.get(f"{key}.epoch_num")
        return
    updates = ledger.count(f"{key}.epoch_num")
    steps = updates * ledger.values["collector.n_sample"]
    ledger.put(f"{key}.epoch_num", "learner.lr_schedule", "linear")
    ledger.put(f"{key}.epoch_num", "learner.lr_decay_env_steps", steps)
    ledger.copy(f"{key}.min_lr_lambda", "learner.min_lr_lambda")
