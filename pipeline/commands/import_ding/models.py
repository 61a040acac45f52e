"""DI-engine's model keys."""

from pipeline.commands.import_ding.agents import translate_game_model
from pipeline.commands.import_ding.ledger import Ledger
from pipeline.commands.import_ding.values import Layer

_ACTIVATIONS = ("ELU", "ReLU", "SiLU", "Tanh")
_PREFIX = "policy.model."


def translate_model(ledger: Ledger, kind: str, images: bool, is_game: bool) -> None:
    if is_game:
        translate_game_model(ledger)
    else:
        _layers(ledger, kind)
    if images:
        _convolutions(ledger)
    _activation(ledger)
    key = "policy.learn.ppo_param_init"
    shrunk = kind.startswith("ppo") and ledger.get(key, True)
    independent = ledger.values.get("model.sigma_type", "independent") == "independent"
    ledger.values["model.log_sigma_init"] = -0.5 if shrunk and independent else 0.0
    if kind.startswith("ppo"):
        ledger.put(key, "model.log_sigma_init", ledger.values["model.log_sigma_init"])
    if ledger.get(_PREFIX + "bound_type", None):
        ledger.differences.append(
            "bound_type: the mean action is clipped, and not squashed by tanh."
        )
    ledger.ignore(_PREFIX + "bound_type", "actions are clipped to the env's bounds")
    ledger.ignore(_PREFIX + "fixed_sigma_value", "it is only for sigma_type='fixed'")
    for name in ("obs_shape", "action_shape", "action_space"):
        ledger.ignore(f"{_PREFIX}{name}*", "the spaces are read from the env")
    ledger.only(_PREFIX + "norm_type", None, "Paceline's encoder has no normalising layers")
    ledger.only(_PREFIX + "encoder", None, "your own encoder goes under model.encoder")
    ledger.only(_PREFIX + "impala_cnn_encoder", False, "Paceline has no IMPALA encoder")


def _layers(ledger: Ledger, kind: str) -> None:
    def copy(name: str, default: object, ours: str | None = None) -> None:
        ledger.copy(_PREFIX + name, f"model.{ours or name}", default)

    copy("encoder_hidden_size_list", [128, 128, 64])
    if kind.endswith("pg"):  # its model has one head, as wide as the encoder's last layer
        sizes, key = ledger.values["model.encoder_hidden_size_list"], _PREFIX + "head_hidden_size"
        width = ledger.get(key, None) or (sizes[-1] if isinstance(sizes, list) and sizes else 64)
        ledger.put(key, "model.actor_head_hidden_size", width)
        copy("head_layer_num", 1, "actor_head_layer_num")
    else:
        copy("share_encoder", True)
        copy("sigma_type", "independent")
        for head in ("actor", "critic"):
            copy(f"{head}_head_hidden_size", 64)
            copy(f"{head}_head_layer_num", 1)


def _convolutions(ledger: Ledger) -> None:
    """For images, three sizes are the channels of convolutions, and the last is also a width."""
    key = _PREFIX + "encoder_hidden_size_list"
    sizes = ledger.values["model.encoder_hidden_size_list"]
    if not isinstance(sizes, list) or len(sizes) not in (3, 4):
        ledger.refuse(key, "for images it must have 3 or 4 sizes: Paceline has no residual blocks")
        return
    ledger.mapped.pop(key, None)
    ledger.defaulted.pop(key, None)
    ledger.put(key, "model.image_channel_list", sizes[:3])
    ledger.put(key, "model.encoder_hidden_size_list", sizes[-1:])
    ledger.differences.append("The image encoder's last layer has an activation too.")


def _activation(ledger: Ledger) -> None:
    key = _PREFIX + "activation"
    layer = ledger.get(key, Layer("ReLU"))
    if isinstance(layer, Layer) and layer.name in _ACTIVATIONS:
        ledger.put(key, "model.activation", layer.name.lower())
    else:
        ledger.refuse(key, f"{layer!r} is not one of nn.{', nn.'.join(_ACTIVATIONS)}")
