"""A saved trading agent: its policy, and the rules that it trades by."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import load_env_creator

from pipeline.artifacts.saved_models import restore_model
from pipeline.commands.backtest.options import PriceOptions
from pipeline.envs.source import find_spec
from pipeline.errors import RunError
from pipeline.migrations.configs import with_checked_prices
from pipeline.models.actor import reset_hidden
from pipeline.tasks.trading.backtest.playing import TaskOptions

Checkpoint = dict[str, Any]


class GreedyPolicy:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._actor = restore_model(checkpoint).actor
        self._hidden = torch.empty(0)

    @property
    def recurrent(self) -> bool:
        return self._actor.hidden_size > 0

    @torch.no_grad()
    def __call__(self, obs: Any, starting: np.ndarray) -> Any:
        actor = self._actor
        layout = actor.layout
        if starting.all():
            self._hidden = actor.initial_hidden(len(starting))
        inputs = actor.inputs(layout.cast(layout.read(obs, batch=starting.shape)))
        distribution, self._hidden = actor.act(inputs, reset_hidden(self._hidden, starting))
        return layout.codec.for_batch(distribution.mode().numpy())


def options_class(env: dict[str, Any], subject: object) -> type[TaskOptions]:
    """Of the env in this config. `subject` is what an error speaks of."""
    creator = find_spec(env["id"]).entry_point
    env_class = load_env_creator(creator) if isinstance(creator, str) else creator
    if (task := getattr(env_class, "options_class", None)) is None:
        raise RunError(f"{subject} trains on {env['id']}, not on env=stocks or env=limit_orders.")
    if env["wrappers"]:
        raise RunError(f"{subject} trains with env.wrappers, which a backtest cannot apply.")
    return task


def rules_for_testing(
    run: Path, env: dict[str, Any], config: PriceOptions, **changes: object
) -> TaskOptions:
    """The run's options for evaluation, with the changes that are not None."""
    trained = {"data": env["data"]} | with_checked_prices(env)["kwargs"]
    task = options_class(env, run)
    if not config.data and trained["data"] and not Path(trained["data"]).expanduser().exists():
        raise RunError(f"{run} was trained on {trained['data']}, which is gone. Give data=FILE.")
    changes |= {field.name: getattr(config, field.name) for field in fields(PriceOptions)}
    given = {key: value for key, value in changes.items() if value is not None}
    test = {"data": trained["data"], "period": "test"}
    return task.from_keywords(trained | env["eval_kwargs"] | test | given)
