from pathlib import Path

from pipeline.config.added_keys import with_added_keys
from pipeline.config.compose import compose
from pipeline.config.parts import CONF_DIR
from pipeline.config.stored import without
from pipeline.config.yaml_files import dump_yaml, read_yaml


def test_a_key_that_is_left_out_is_safe_in_a_new_run_and_as_it_was_in_a_stored_one():
    evaluator = without(read_yaml(CONF_DIR / "evaluator/default.yaml"), ["agent"])
    Path("mine/evaluator").mkdir(parents=True)
    Path("mine/evaluator/old.yaml").write_text(dump_yaml(evaluator))
    assert compose(["evaluator=old"], "mine").core.evaluator.agent == "auto"
    assert with_added_keys({"evaluator": evaluator})["evaluator"]["agent"] == "greedy"


def test_weights_from_another_run_read_their_inputs_as_they_did_there():
    Path("old").mkdir()
    Path("old/config.yaml").write_text(
        "{env: {norm_obs_epsilon: 0.25}, model: {log_sigma_init: 1}}"
    )
    core = compose(["env=pendulum", "init_from=old", "model.log_sigma_init=-2"]).core
    assert core.env.norm_obs_epsilon == 0.25
    assert not core.model.norm_images
    assert core.model.log_sigma_init == -2
