"""A user's group file takes our value for each key that it lacks."""

import shutil
from pathlib import Path

import pytest

from pipeline.config.compose import compose
from pipeline.config.parts import CONF_DIR
from pipeline.errors import ConfigError


def section(group, text, *overrides):
    path = Path("mine", group, "own.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return compose(["env=cartpole", "~tuned", f"{group}=own", *overrides], "mine").stored[group]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "text", "option"),
    [
        ("model", "type: auto", "auto"),
        ("model", "type: cnn", "cnn"),
        ("model", "type: recurrent", "recurrent"),
        ("model", "rnn_type: gru", "recurrent"),
        ("model", "activation: relu", "mlp"),
        ("env_manager", "type: auto", "auto"),
        ("collector", "n_episode: 10", "episode"),
        ("learner", "type: epochs", "default"),
        ("evaluator", "n_episode: 10", "default"),
        ("policy", "type: ppo", "ppo"),
    ],
)
def test_a_file_follows_ours_for_its_type(group, text, option):
    ours = compose(["env=cartpole", "~tuned", f"{group}={option}"]).stored[group]
    assert section(group, text) == ours


def test_the_files_own_values_stand_even_when_null():
    model = section("model", "type: auto\nimage_channel_list: null\nactivation: tanh")
    assert model["image_channel_list"] is None
    assert model["activation"] == "tanh"
    assert model["window_hidden_size"] == 64


def test_an_env_file_needs_only_an_id():
    env = section("env", "id: Acrobot-v1")
    assert env["id"] == "Acrobot-v1"
    assert env["use_info_mask"] is True
    assert env["reward_scale"] is None


@pytest.mark.parametrize("sign", ["", "+"])
def test_a_key_that_the_file_lacks_can_be_set_or_added(sign):
    assert section("learner", "type: epochs", f"{sign}learner.threads=3")["threads"] == 3


def test_a_misspelt_key_is_not_hidden_by_its_default():
    with pytest.raises(ConfigError, match=r"learner\.bach_size.*batch_size"):
        section("learner", "type: epochs\nbach_size: 3")


def test_an_edit_to_conf_takes_effect_in_the_same_process():
    conf = Path(shutil.copytree(CONF_DIR, "conf")).absolute()
    assert compose(["env=cartpole"], conf_dir=conf).core.seed == 0
    primary = conf / "config.yaml"
    primary.write_text(primary.read_text().replace("seed: 0", "seed: 12"))
    assert compose(["env=cartpole"], conf_dir=conf).core.seed == 12


@pytest.mark.parametrize("kind", ["sac", "dqn"])
def test_an_own_file_for_a_built_in_policy_gets_that_policys_model(kind, tmp_path):
    (tmp_path / "policy").mkdir()
    (tmp_path / "policy/mine.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /learner: replay}, _self_]\n"
        f"policy: {{type: {kind}}}\n"
        "env: {norm_reward: false}\n"
        "model: {actor_head_layer_num: 3}\n"
    )
    mine = compose(["env=gym", "env.id=Any-v0", "policy=mine"], tmp_path).config
    words = ["env=gym", "env.id=Any-v0", f"policy={kind}", "~tuned", "model.actor_head_layer_num=3"]
    assert mine.model == compose(words).config.model
