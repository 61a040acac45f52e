"""A checkpoint of format 1 as one of format 2, as far as plain data allows."""

from typing import Any

from pipeline.migrations.configs import upgrade_config
from pipeline.migrations.envs import upgrade_envs
from pipeline.migrations.evaluation import upgrade_evaluation
from pipeline.migrations.training import upgrade_training
from pipeline.migrations.weights import has_critic_rnn, upgrade_weights


def upgrade_checkpoint(contents: dict[str, Any]) -> None:
    """Upgrade it in place. Its `format_version` stays, so that a resume knows to finish the job."""
    contents["config"] = upgrade_config(contents["config"])
    policy_config = contents["config"]["policy"]
    if "training" in contents:
        training = contents["training"]
        upgrade_training(training, contents["config"], has_critic_rnn(contents["model"]))
        scoreboard = training["scoreboard"]
        for snapshot in filter(None, [scoreboard.get("best"), *scoreboard.get("pending", ())]):
            snapshot["weights"] = upgrade_weights(snapshot["weights"], policy_config)
    contents["model"] = upgrade_weights(contents["model"], policy_config)
    upgrade_envs(contents)
    upgrade_evaluation(contents)
