"""The lines with which a run begins."""

import textwrap
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.config.launch import Launch
from pipeline.envs.factory import EnvFactory
from pipeline.models.encoders import Prefix
from pipeline.models.model import Model
from pipeline.spaces.tree import children
from pipeline.system.messages import logger


def introduction(launch: Launch, envs: EnvFactory, model: Model, env_step: int) -> list[str]:
    config, layout = launch.config, envs.layout
    step = f", from step {env_step:,}" if env_step else ""
    step = step or (f", from the weights in {config.init_from}" if config.init_from else "")
    masks = ", with a mask" + " from info" * layout.masks_in_info if layout.masks else ""
    layers = "-".join(map(str, config.model.encoder_hidden_size_list))
    if prefix := next((stage for stage in model.modules() if isinstance(stage, Prefix)), None):
        layers += f", on the first {prefix.length} values"
    elif unused := config.model.input_prefix:
        logger.warning(
            "model.input_prefix hides nothing: it needs the built-in encoder, and an observation "
            f"that is a vector of {unused.of} values."
        )
    weights = sum(parameter.numel() for parameter in model.parameters())
    slower = envs.why_not_faster
    if not slower and envs.config.type in ("base", "subprocess"):
        slower = "As the config asks; env_manager=auto takes a faster one where there is one."
    lines = [
        f"Training {config.policy.type} on {config.env.id}{step}, in {launch.run_dir}",
        f"  Observations: {_shortened(layout.observation_space)}",
        f"  Actions: {_shortened(layout.codec.space)}{masks}",
        f"  Network: {config.model.type} {layers}, {weights:,} parameters, device {model.device}",
        f"  Runner: {config.runner.type}",
        f"  Env manager: {envs.config.type}, {config.collector.env_num} envs. {slower}".rstrip(),
    ]
    if not config.evaluator.enabled and config.env.stop_value is not None:
        lines.append("With evaluator=none, env.stop_value has no effect.")
    return [*lines, *launch.notes]


def _shortened(space: spaces.Space) -> str:
    return textwrap.shorten(_describe(space), 300, placeholder=" ...")


def _describe(space: Any) -> str:
    """Gymnasium prints every bound of a Box."""
    if (parts := children(space)) is not None:
        return "{" + ", ".join(f"{key}: {_describe(part)}" for key, part in parts.items()) + "}"
    if isinstance(space, spaces.Box):
        low, high = (
            space.low.astype(float).min(initial=np.inf),
            space.high.astype(float).max(initial=-np.inf),
        )
        return f"Box({low:.3g}, {high:.3g}, {space.shape}, {space.dtype})"
    return str(space)
