"""A user's policy inherits its parent's recipe."""

from pathlib import Path

import pytest

from pipeline.config.compose import compose
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from pipeline.system.validation import dotted, to_plain
from tests.support.commands import call

OWN = "tests.support.own_parts"


def write(name, text):
    path = Path("mine", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def launch(class_name, *overrides, keys=""):
    write("policy/own", f"type: {OWN}.{class_name}\n{keys}")
    return compose(["env=cartpole", "policy=own", *overrides], "mine")


def settings(launch):
    return dotted(to_plain(launch.config))


def differences(launch, *built_in):
    ours = settings(compose(["env=cartpole", *built_in]))
    return {key: value for key, value in settings(launch).items() if ours.get(key) != value}


@pytest.mark.parametrize("options", [(), ("~tuned",), ("env=pong",), ("model=recurrent",)])
def test_a_file_with_only_its_own_keys_gives_the_parents_config(options):
    own = launch("Grandchild", *options, keys="bonus: 2")
    assert differences(own, *options) == {"policy.type": f"{OWN}.Grandchild", "policy.bonus": 2}
    assert "policy/ppo.yaml" in own.notes[0]
    assert ("tuned/ppo/" in own.notes[0]) == ("~tuned" not in options)


def test_the_parents_choice_of_learner_and_its_other_sections_come_too():
    assert differences(launch("MyDQN"), "policy=dqn") == {"policy.type": f"{OWN}.MyDQN"}


@pytest.mark.parametrize("choice", [[], ["policy=dqn"]])
def test_a_class_named_on_the_command_line_gets_its_parents_files(choice):
    own = compose(["env=cartpole", *choice, f"policy.type={OWN}.MyDQN"])
    assert differences(own, "policy=dqn") == {"policy.type": f"{OWN}.MyDQN"}


def test_each_level_beats_the_one_below():
    keys = ["gae_lambda", "entropy_weight", "value_weight", "bonus"]
    write("tuned/own/cartpole", "policy: {entropy_weight: 0.2, value_weight: 0.2, bonus: 0.2}")
    write("experiment/last", "policy: {value_weight: 0.3, bonus: 0.3}")
    own_file = "".join(f"{key}: 0.1\n" for key in keys)
    own = launch("Bonus", "experiment=last", "policy.bonus=0.4", keys=own_file)
    policy = own.config.policy
    assert [getattr(policy, key) for key in keys] == [0.1, 0.2, 0.3, 0.4]
    assert policy.discount_factor == 0.98  # tuned/ppo/cartpole.yaml, over the 0.99 of ppo.yaml
    assert "tuned/own/cartpole.yaml" in own.notes[1]


def test_only_keys_that_the_config_class_has_are_inherited():
    assert to_plain(launch("FewKeys").config.policy).keys() == {"type", "discount_factor"}
    with pytest.raises(ConfigError, match=r"Unknown key 'policy\.gae_lambda'"):
        settings(launch("FewKeys", keys="gae_lambda: 0.5"))


def test_a_default_in_the_users_class_beats_the_recipe():
    assert launch("Narrow").config.policy.clip_ratio == 0.05


@pytest.mark.parametrize("sign", ["", "+"])
def test_an_inherited_key_can_be_set_or_added(sign):
    assert launch("Narrow", f"{sign}policy.gae_lambda=0.5").config.policy.gae_lambda == 0.5


def test_a_direct_subclass_of_policy_inherits_nothing():
    own = launch("Orphan", keys="discount_factor: 0.5")
    assert own.config.collector.n_sample == 3200
    assert own.notes == ("No tuned file applies: the groups' defaults stand.",)


def test_a_file_that_picks_another_collector_keeps_the_rest_of_the_recipe():
    header = "# @package _global_\ndefaults:\n  - override /collector: episode\n"
    write("policy/own", f"{header}policy: {{type: {OWN}.Bonus, bonus: 1}}")
    config = compose(["env=cartpole", "policy=own"], "mine").config
    assert to_plain(config.collector) == {"type": "episode", "env_num": 10, "n_episode": 10}
    assert config.learner.batch_size == 128


def test_a_recipe_that_conflicts_with_the_users_settings_gives_way():
    picky = launch("Picky")
    assert picky.config.learner.batch_size == 320
    assert "Picky needs a shared encoder" in picky.notes[-1]

    # The tuned file has 16 envs, dqn.yaml 32, and the collector's own file 10.
    small = launch("MyDQN", "learner=replay", "collector.n_sample=12")
    assert small.config.collector.env_num == 10
    assert "only the policy and model keys" in small.notes[0]


@pytest.mark.slow
def test_a_sweep_can_vary_an_inherited_key():
    launch("Narrow")
    words = ["env=cartpole", "policy=own", "policy.gae_lambda=0.5,0.6", "policy.value_weight=0.1"]
    quick = ["max_env_step=1", "evaluator=none", "loggers=[]", "hydra.sweep.dir=jobs"]
    call("onpolicy", "-m", "--config-dir", "mine", *words, *quick)
    policies = [read_yaml(Path("jobs", job, "config.yaml"))["policy"] for job in "01"]
    assert [policy["gae_lambda"] for policy in policies] == [0.5, 0.6]
    assert policies[0]["value_weight"] == 0.1
