"""DI-engine's env and env manager keys."""

import re

from pipeline.commands.import_ding import agents
from pipeline.commands.import_ding.ledger import REQUIRED, Ledger

_FIXED_IDS = {  # these env types make one env, whatever `env_id` says
    "acrobot": "Acrobot-v1",
    "bipedalwalker": "BipedalWalker-v3",
    "cartpole": "CartPole-v0",
    "mountain_car": "MountainCar-v0",
    "pendulum": "Pendulum-v1",
}
_TYPES = sorted([*_FIXED_IDS, "atari", "lunarlander", "minigrid", "mujoco", agents.ENV_TYPE])
_MUJOCO_TASKS = (
    "Ant|HalfCheetah|Hopper|Humanoid|HumanoidStandup|InvertedDoublePendulum|InvertedPendulum"
    "|Pusher|Reacher|Swimmer|Walker2d"
)
_SUCCESSORS = {
    rf"({_MUJOCO_TASKS})-v[23]": r"\1-v5",
    r"(LunarLander|LunarLanderContinuous)-v2": r"\1-v3",
    r"(\w+)NoFrameskip-v4": r"ALE/\1-v5",
    r"(CartPole|Pendulum)-v0": r"\1-v1",
}
_GROUPS = {
    "BipedalWalker-v3": "bipedalwalker",
    "CartPole-v1": "cartpole",
    "LunarLander-v3": "lunarlander",
    "LunarLanderContinuous-v3": "lunarlander_continuous",
    "Pendulum-v1": "pendulum",
    **{
        f"{name}-v5": name.lower()
        for name in ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Walker2d")
    },
}
_MANAGERS = {
    "async_subprocess": "subprocess",
    "base": "base",
    "base_v2": "base",
    "subprocess": "subprocess",
    "subprocess_v2": "subprocess",
}
_MANAGER_DETAILS = (
    "connect_timeout",
    "context",
    "copy_on_get",
    "reset_inplace",
    "reset_timeout",
    "retry_type",
    "retry_waiting_time",
    "step_wait_timeout",
    "wait_num",
)


def env_type(ledger: Ledger) -> str | None:
    """None is DI-engine's wrapper around any Gym id."""
    kind = ledger.get("create_config.env.type", None)
    if kind is not None and kind not in _TYPES:
        ledger.refuse(
            "create_config.env.type",
            f"{kind!r} is an env class of DI-engine's that Paceline lacks (it has "
            f"{', '.join(_TYPES)}). Train a Gymnasium version with env=gym env.id=ID",
        )
    return kind


def translate_env(ledger: Ledger, kind: str | None) -> dict[str, str]:
    """Returns the choices of the `env`, `env_manager` and `model` groups."""
    if kind == agents.ENV_TYPE:
        agents.translate_game(ledger)
        group = "pettingzoo"
    else:
        group = _env_id(ledger, kind)
        ledger.copy("env.stop_value", "env.stop_value", None)
    for key, ours in (("collector_env_num", "collector"), ("evaluator_env_num", "evaluator")):
        number = ledger.count(f"env.{key}", 1 if kind == "mujoco" else REQUIRED)
        ledger.put(f"env.{key}", f"{ours}.env_num", number)
    ledger.copy("env.n_evaluator_episode", "evaluator.n_episode", 4)
    ledger.values["evaluator.n_episode_confirm"] = 0  # DI-engine stops on one evaluation
    ledger.values["evaluator.agent"] = "greedy"
    if kind == "mujoco":
        ledger.copy("env.norm_obs.use_norm", "env.norm_obs", False)
        ledger.copy("env.norm_reward.use_norm", "env.norm_reward", False)
        ledger.ignore("env.norm_reward.reward_discount", "policy.discount_factor is used")
        if ledger.values["env.norm_obs"] or ledger.values["env.norm_reward"]:
            ledger.differences.append(
                "Normalisers keep their statistics over the whole run, and for each feature, and "
                "clip observations at ±10 where DI-engine clips at ±3."
            )
    ledger.ignore("env.norm_*", "DI-engine reads it only for MuJoCo")
    if kind == "bipedalwalker" and ledger.get("env.rew_clip", False):
        ledger.values["env.wrappers"] = [
            {"_target_": "gymnasium.wrappers.ClipReward", "min_reward": -10}
        ]
        ledger.note("env.rew_clip", "env.wrappers=[ClipReward at -10]")
        ledger.differences.append(
            "rew_clip also applies to reported returns: a fall costs 10 there, not 100."
        )
    ledger.ignore("env.rew_clip", "rewards are not clipped")
    ledger.ignore("env.act_scale", "actions are always scaled to the env's bounds")
    ledger.ignore("env.action_clip", "actions are always clipped to the env's bounds")
    ledger.ignore("env.*replay*", "record with paceline evaluate video=FILE")
    ledger.ignore("create_config.env.import_names", "the env comes from Gymnasium")
    ledger.only("env.continuous", True, "Paceline does not discretise actions")
    ledger.only("env.action_bins_per_branch", None, "Paceline does not discretise actions")
    ledger.only("env.delay_reward_step", 0, "Paceline does not delay rewards")
    ledger.only("env.obs_plus_prev_action_reward", False, "Paceline has no such wrapper")
    if kind == "minigrid":
        _minigrid(ledger)
    if kind == "atari":
        return _atari(ledger)
    return {"env": group, "env_manager": _manager(ledger), "model": "mlp"}


def _minigrid(ledger: Ledger) -> None:
    ledger.values["env.id"] = f"minigrid:{ledger.values['env.id']}"
    ledger.put("env.max_step", "env.kwargs.max_steps", ledger.count("env.max_step", 300))
    if ledger.get("env.flat_obs", True):
        ledger.values["env.wrappers"] = [{"_target_": "minigrid.wrappers.FlatObsWrapper"}]
        ledger.note("env.flat_obs", "env.wrappers=[FlatObsWrapper]")
    ledger.ignore("env.flat_obs", "the network reads the Dict observation")
    ledger.differences.append("The env comes from the minigrid package: pip install minigrid.")


def _atari(ledger: Ledger) -> dict[str, str]:
    if not ledger.values["env.id"].startswith("ALE/"):
        ledger.refuse("env.env_id", "it must be a game's id such as 'PongNoFrameskip-v4'")
    ledger.put("env.frame_stack", "env.kwargs.stack_num", ledger.count("env.frame_stack"))
    for pattern in ("create_config.env_manager.type", "env.manager.*"):
        ledger.ignore(pattern, "ale-py steps the games on its own threads")
    return {"env": "atari", "env_manager": "vector", "model": "cnn"}


def _env_id(ledger: Ledger, kind: str | None) -> str:
    key = "create_config.env.type" if kind in _FIXED_IDS else "env.env_id"
    old = new = _FIXED_IDS.get(kind or "") or str(ledger.get(key))
    if not re.fullmatch(r"[\w./:-]{1,200}", old):
        ledger.refuse(key, f"{old!r} is not an env id")
    if kind == "mujoco" and not re.fullmatch(rf"({_MUJOCO_TASKS})-v[2-5]", old):
        ledger.refuse(key, f"{old!r} is not one of Gymnasium's MuJoCo tasks")
    for pattern, successor in _SUCCESSORS.items():
        if match := re.fullmatch(pattern, old):
            new = match.expand(successor)
    ledger.put(key, "env.id", new)
    if old == "CartPole-v0":
        ledger.put(key, "env.max_episode_steps", 200)  # all that sets the two versions apart
    elif new.startswith("ALE/"):
        ledger.differences.append(
            f"{new} runs without sticky actions, as {old} did, but ale-py prepares the frames."
        )
    elif old != new:
        ledger.differences.append(
            f"{old} is retired, and {new} stands in. Its observations and returns can differ."
        )
    ledger.ignore("env.env_id", "this env type does not read it")
    ledger.ignore("create_config.env.type", "env.env_id names the env")
    return _GROUPS.get(new, "gym")


def _manager(ledger: Ledger) -> str:
    key = "create_config.env_manager.type"
    kind = str(ledger.get(key))
    if kind not in _MANAGERS:
        ledger.refuse(key, f"{kind!r} is not one of {', '.join(_MANAGERS)}")
    manager = _MANAGERS.get(kind, "base")
    ledger.note(key, f"env_manager={manager}")
    if manager == "subprocess":
        ledger.copy("env.manager.shared_memory", "env_manager.shared_memory", True)
        for theirs, ours in (("max_retry", "max_retry"), ("step_timeout", "timeout_seconds")):
            if ledger.get(f"env.manager.{theirs}", None) is not None:
                ledger.copy(f"env.manager.{theirs}", f"env_manager.{ours}")
        if ledger.get("env.manager.step_timeout", None) is None:
            ledger.differences.append(
                "DI-engine waits for a step without limit. Here a worker is restarted after 60 s "
                "(env_manager.timeout_seconds)."
            )
        ledger.differences.append(
            "max_retry counts worker restarts within an hour, and not the attempts of one call."
        )
    for name in (*_MANAGER_DETAILS, "shared_memory", "max_retry", "step_timeout"):
        ledger.ignore(f"env.manager.{name}", f"env_manager={manager} has no such setting")
    ledger.only("env.manager.auto_reset", True, "Paceline always resets an env that has ended")
    ledger.only("env.manager.episode_num", float("inf"), "Paceline's envs never run out")
    return manager
