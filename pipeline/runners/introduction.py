"""The lines with which a run begins."""

import textwrap

import numpy as np
from gymnasium import spaces

from pipeline.config.launch import Launch
from pipeline.config.schema import Config, ModelConfig
from pipeline.envs.factory import EnvFactory
from pipeline.models.build import Networks
from pipeline.models.encoders import Prefix
from pipeline.models.game import GameModel
from pipeline.models.model import Model
from pipeline.spaces.game import Members
from pipeline.spaces.layout import Layout
from pipeline.spaces.tree import children
from pipeline.system.messages import logger


def introduce(launch: Launch, envs: EnvFactory, model: Networks, env_step: int) -> None:
    config = launch.config
    lines = [
        f"Training {config.policy.type} on {config.env.id}{_origin(config, env_step)}, "
        f"in {launch.run_dir}",
        *(_agents(config, model) if isinstance(model, GameModel) else _agent(model, model.layout)),
        f"  Runner: {config.runner.type}",
        f"  Env manager: {_manager(config, envs)}",
    ]
    if not config.evaluator.enabled and config.env.stop_value is not None:
        lines.append("With evaluator=none, env.stop_value has no effect.")
    for line in [*lines, *launch.notes]:
        logger.info(line)


def _agent(model: Model, layout: Layout) -> list[str]:
    return [
        f"  Observations: {_shortened(layout.observation_space)}",
        f"  Actions: {_actions(layout)}",
        f"  Network: {_network(model.config.model, model)}",
    ]


def _agents(config: Config, model: GameModel) -> list[str]:
    layout = model.layout
    roster = layout.roster

    def listed(members: Members) -> str:
        return textwrap.shorten(
            ", ".join(layout.names[i] for i in members), 100, placeholder=" ..."
        )

    lines = [f"  Teams (env.agents.teams): {' against '.join(map(listed, layout.teams))}"]
    for group, own in zip(layout.groups, model.models, strict=True):
        lines.append(f"  Group {group.name} (env.agents.groups): {listed(group.members)}")
        lines += [f"  {line}" for line in _agent(own, group.own)]
    if roster.has_central_critic and config.policy.has_critic:
        state = "every agent's observation" if roster.state_space is None else "state()"
        lines.append(f"  Critics also read {state}.")
    step = "one agent's move" if roster.is_turn_based else "one action of every agent"
    lines.append(f"  A step is {step}, and a return is the mean over a team's agents.")
    if layout.is_competitive:
        lines.append("  Training is by self-play, and scores are against random play.")
    return lines


def _origin(config: Config, env_step: int) -> str:
    if env_step:
        return f", from step {env_step:,}"
    if config.init_from:
        return f", from the weights in {config.init_from}"
    return ""


def _actions(layout: Layout) -> str:
    space = _shortened(layout.codec.space)
    if layout.masks_in_info:
        return f"{space}, with a mask from info"
    if layout.masks:
        return f"{space}, with a mask"
    return space


def _network(config: ModelConfig, model: Model) -> str:
    layers = "-".join(map(str, config.encoder_hidden_size_list))
    prefixes = [module for module in model.modules() if isinstance(module, Prefix)]
    if prefixes:
        layers += f", on the first {prefixes[0].length} values"
    elif config.input_prefix is not None:
        logger.warning(
            "model.input_prefix hides nothing: it needs the built-in encoder, and an observation "
            f"that is a vector of {config.input_prefix.of} values."
        )
    size = sum(parameter.numel() for parameter in model.parameters())
    return f"{config.type} {layers}, {size:,} parameters, device {model.device}"


def _manager(config: Config, envs: EnvFactory) -> str:
    text = f"{envs.config.type}, {config.collector.env_num} envs."
    if envs.why_not_faster:
        return f"{text} {envs.why_not_faster}"
    return text


def _shortened(space: spaces.Space) -> str:
    return textwrap.shorten(_describe(space), 300, placeholder=" ...")


def _describe(space: spaces.Space) -> str:
    """Describe a space briefly. Gymnasium would print every bound of a Box."""
    if (parts := children(space)) is not None:
        return "{" + ", ".join(f"{key}: {_describe(part)}" for key, part in parts.items()) + "}"
    if isinstance(space, spaces.Box):
        low = space.low.astype(float).min(initial=np.inf)
        high = space.high.astype(float).max(initial=-np.inf)
        return f"Box({low:.3g}, {high:.3g}, {space.shape}, {space.dtype})"
    return str(space)
