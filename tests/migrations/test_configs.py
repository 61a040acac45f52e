"""A stored config of format 1 describes the same run in today's format."""

import copy
import shutil
from pathlib import Path

import pytest

from pipeline.config.compose import compose
from pipeline.config.parts import CONF_DIR
from pipeline.config.validate import validate
from pipeline.config.yaml_files import dump_yaml, read_yaml
from pipeline.migrations.configs import upgrade_config, with_checked_prices

FIXTURES = Path(__file__).parents[1] / "released" / "fixtures"
NEW_MODEL_KEYS = ("actor_keys", "critic_keys", "critic_encoder_hidden_size_list")


def format_1(policy):
    values = compose(["env=pendulum", f"policy={policy}", "~tuned"]).stored
    for key in NEW_MODEL_KEYS:
        del values["model"][key]
    values["env"]["reward_scale"] = 1.0
    values["model"].update(sigma_type="conditioned", log_sigma_init=-0.5)
    values["model"].update(share_encoder=True, critic_head_layer_num=1)
    return values


def test_every_stored_config_upgrades_once_and_is_left_untouched():
    paths = list(FIXTURES.rglob("config.yaml"))
    assert paths
    for path in paths:
        stored = read_yaml(path)
        before = copy.deepcopy(stored)
        upgraded = upgrade_config(stored)
        assert upgraded["model"]["actor_keys"] is None
        assert upgrade_config(upgraded) == upgraded
        assert stored == before


def test_a_missing_key_gets_the_behaviour_from_before_it_existed():
    values = format_1("ppo")
    del values["env"]["use_info_mask"]
    del values["collector"]["stagger_episodes"]
    del values["policy"]["discount_ramp_env_steps"]
    del values["learner"]["type"]
    config = validate(upgrade_config(values))
    assert config.env.use_info_mask is False
    assert config.collector.stagger_episodes is False
    assert config.policy.discount_ramp_env_steps is None
    assert config.learner.type == "epochs"


def test_a_subclass_of_dqn_is_known_by_its_keys():
    values = format_1("dqn")
    values["policy"]["type"] = "never.Imported"
    del values["policy"]["huber_delta"]
    upgraded = upgrade_config(values)
    assert upgraded["policy"]["huber_delta"] == 1.0
    assert upgraded["model"]["sigma_type"] is None


def test_the_keys_that_sac_ignored_now_describe_its_networks():
    model = validate(upgrade_config(format_1("sac"))).model
    assert model.share_encoder is False
    assert model.critic_head_layer_num == 0


@pytest.mark.parametrize(("stored", "upgraded"), [(1.0, None), (0.1, 0.1)])
def test_a_reward_scale_of_one_used_to_let_the_replay_choose(stored, upgraded):
    values = format_1("dqn")
    values["env"]["reward_scale"] = stored
    assert upgrade_config(values)["env"]["reward_scale"] == upgraded


def test_todays_config_is_not_changed():
    values = compose(["env=pendulum", "policy=sac", "env.reward_scale=1"]).stored
    assert upgrade_config(values) == values


def test_old_prices_resume_unchecked_and_are_checked_for_a_new_run():
    env = upgrade_config({"env": {"id": "pipeline.tasks.trading:Stocks-v0", "kwargs": {}}})["env"]
    assert env["kwargs"] == {"jumps": "unchecked"}
    assert with_checked_prices(env)["kwargs"] == {"jumps": None}


def test_a_sweeps_old_copy_of_conf_gives_jobs_the_old_behaviour():
    conf = Path(shutil.copytree(CONF_DIR, "conf")).absolute()
    model = read_yaml(conf / "model/mlp.yaml")
    old_model = {key: value for key, value in model.items() if key not in NEW_MODEL_KEYS}
    (conf / "model/mlp.yaml").write_text(dump_yaml(old_model))
    common = conf / "env/shared/common.yaml"
    common.write_text(common.read_text().replace("reward_scale: null", "reward_scale: 1.0"))
    config = compose(["env=cartpole", "policy=dqn"], conf_dir=conf).config
    assert config.env.reward_scale is None
    assert config.model.actor_keys is None
