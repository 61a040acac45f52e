"""DI-engine's reward model keys."""

from pipeline.commands.import_ding.ledger import Ledger

_DEFAULTS = {
    "learning_rate": 1e-3,
    "batch_size": 64,
    "update_per_collect": 100,
    "hidden_size_list": [64, 64, 128],
}
_WITHOUT_EFFECT = {
    "intrinsic_reward_weight": "Paceline's weight is in other units, and its default applies",
    "intrinsic_reward_rescale": "the bonus follows the scale of the returns",
    "extrinsic_reward_norm*": "rewards are scaled by env.norm_reward",
    "obs_norm*": "observations are always standardised, and clipped at ±5",
    "obs_shape": "the spaces are read from the env",
    "clear_buffer_per_iters": "the predictor learns from the latest rollout only",
    "type": "create_config.reward_model.type names it",
}


def reward_model_type(ledger: Ledger) -> str:
    key = "create_config.reward_model.type"
    if not ledger.has("reward_model") and not ledger.has("create_config.reward_model"):
        return "none"
    kind = ledger.get(key, None) or ledger.get("reward_model.type", None)
    if kind != "rnd":
        ledger.refuse("reward_model", f"of DI-engine's, Paceline has 'rnd', and not {kind!r}")
    return str(kind)


def translate_rnd(ledger: Ledger) -> None:
    ledger.note("create_config.reward_model.type", "reward_model=rnd")
    for name, default in _DEFAULTS.items():
        ledger.copy(f"reward_model.{name}", f"reward_model.{name}", default)
    ledger.only("reward_model.intrinsic_reward_type", "add", "Paceline adds the bonus")
    weight = "reward_model.intrinsic_reward_weight"
    if ledger.has(weight) and ledger.get(weight) == 0:
        ledger.put(weight, weight, 0.0)
    for name, reason in _WITHOUT_EFFECT.items():
        ledger.ignore(f"reward_model.{name}", reason)
    ledger.values["env.norm_reward"] = True
    ledger.differences.append(
        "RND's bonus is centred, scaled by its deviation over the run, and added to normalised "
        "rewards. DI-engine scales it to 0..1 in each rollout."
    )
