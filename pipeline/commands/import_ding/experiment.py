"""A whole DI-engine config as the text of an experiment file, with a report of every key."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.commands.import_ding import agents
from pipeline.commands.import_ding.envs import env_type, translate_env
from pipeline.commands.import_ding.ledger import Ledger
from pipeline.commands.import_ding.models import translate_model
from pipeline.commands.import_ding.policies import Pace, policy_type, translate_policy
from pipeline.commands.import_ding.reward_models import reward_model_type, translate_rnd
from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.yaml_files import dump_yaml
from pipeline.errors import ConfigError
from pipeline.system.validation import to_plain

_TIME_LIMITS = "Time limits are bootstrapped and terminations never are, whatever ignore_done says."
_ALWAYS_DIFFERENT = (
    "Every collected step is trained on, in minibatches of even size.",
    "Weights start orthogonal, and only the actor's output layer starts small.",
    "Continuous actions are scaled and clipped to the env's bounds.",
    "There is no evaluation before the first update, and there is one after the last.",
)


class Experiment(NamedTuple):
    text: str
    launch: Launch  # what the text composes to
    report: str


def translate(
    main_config: Mapping[str, Any], create_config: Mapping[str, Any], call: Mapping[str, Any]
) -> Experiment:
    """`call` holds the other arguments of `serial_pipeline_onpolicy`."""
    ledger = Ledger({**main_config, **call}, create_config)
    kind, env_kind = policy_type(ledger), env_type(ledger)
    reward_model = reward_model_type(ledger)
    _refuse_other_algorithms(ledger)
    agents.require_both_or_neither(ledger, kind, env_kind)
    if ledger.refused:  # the keys of another algorithm would only bury the reason
        raise ledger.refusal()
    is_game = env_kind == agents.ENV_TYPE
    choices = translate_env(ledger, env_kind)
    translate_model(ledger, kind, choices["model"] == "cnn", is_game)
    policy_choices, pace = translate_policy(ledger, kind)
    if reward_model == "rnd":
        translate_rnd(ledger)
        choices["reward_model"] = reward_model
    if is_game:
        agents.count_batches_in_transitions(ledger)
    _translate_run(ledger, pace)
    ledger.refuse_the_rest()
    if ledger.refused:
        raise ledger.refusal()
    choices |= policy_choices | {"runner": "serial"}
    text = _as_yaml(choices, ledger.values)
    launch = _compose(text, ledger)
    if "max_env_step" not in ledger.values:
        ledger.differences.append(
            f"The run ends after {launch.config.max_env_step:,} steps at most (max_env_step), "
            "where DI-engine would go on until the stop value."
        )
    if kind != "pg":  # it has no critic to bootstrap from
        ledger.differences.append(_TIME_LIMITS)
    ledger.differences += _ALWAYS_DIFFERENT
    return Experiment(text, launch, _report(ledger))


def _refuse_other_algorithms(ledger: Ledger) -> None:
    if ledger.has("world_model") or ledger.has("create_config.world_model"):
        ledger.refuse("world_model", "Paceline has no learnt world models")


def _translate_run(ledger: Ledger, pace: Pace) -> None:
    if ledger.has("seed"):
        ledger.copy("seed", "seed")
    budgets = {}
    for key, in_steps in (("max_env_step", int), ("max_train_iter", pace.env_steps)):
        if ledger.get(key, None) is not None:
            budgets[key] = in_steps(ledger.count(key))
    if budgets:
        key = min(budgets, key=budgets.__getitem__)
        ledger.put(key, "max_env_step", budgets[key])
    for key in ("max_env_step", "max_train_iter"):
        ledger.ignore(key, "the run ends at another limit")
    for key, ours in (("model", "model.encoder"), ("env_setting", "env=gym env.id=module:Id-v0")):
        if ledger.has(key):
            ledger.refuse(key, f"Paceline cannot use DI-engine's classes; see {ours}")
    # The name becomes part of a path, in which Hydra would expand ${...}.
    if name := re.sub(r"[^\w-]+", "_", str(ledger.get("exp_name", None) or "")).strip("_")[:100]:
        ledger.put("exp_name", "hydra.run.dir", f"runs/{name}_${{launch_id:}}")
    ledger.ignore("exp_name", "the run folder gets its default name")


def _as_yaml(choices: Mapping[str, str], values: Mapping[str, Any]) -> str:
    order = ("env", "policy", "env_manager", "collector", "model", "reward_model", "runner")
    chosen = [group for group in order if group in choices]
    defaults: list[Any] = [{f"override /{group}": choices[group]} for group in chosen]
    tree: dict[str, Any] = {"defaults": [*defaults, {"override /tuned": None}, "_self_"]}
    for key in sorted(values, key=lambda key: "." in key):
        *sections, name = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = values[key]
    return "# @package _global_\n# Imported from a DI-engine config.\n" + dump_yaml(tree)


def _compose(text: str, ledger: Ledger) -> Launch:
    """As training will, so that a bad value is refused now, and under DI-engine's name for it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "experiment/imported.yaml")
        path.parent.mkdir()
        path.write_text(text, encoding="utf-8")
        try:
            launch = compose(["experiment=imported"], folder)
            return replace(launch, values=to_plain(launch.config))
        except ConfigError as error:
            ours = re.split(r"[ \[]", str(error))[0]
            ledger.refuse(ledger.sources.get(ours, ours), str(error).rstrip("."))
            raise ledger.refusal() from None


def _report(ledger: Ledger) -> str:
    lines = []
    for title, entries, joint in (
        ("Mapped", ledger.mapped, " -> "),
        ("Not in the config, so DI-engine's default applies", ledger.defaulted, " -> "),
        ("No effect", ledger.without_effect, ": "),
    ):
        if entries:
            lines += [f"{title}:", *(f"  {key}{joint}{entries[key]}" for key in sorted(entries))]
    lines += ["Differences from DI-engine:", *(f"  {line}" for line in ledger.differences)]
    return "\n".join(lines)
