import json
from pathlib import Path

import hydra
import pytest

from pipeline.commands.export.options import ExportOptions
from pipeline.commands.options import command_options
from pipeline.config.compose import compose
from pipeline.config.parts import CONF_DIR, policy_names
from pipeline.errors import ConfigError
from pipeline.system.validation import dotted, to_plain


def is_tuned(env, policy):
    return (CONF_DIR / "tuned" / policy / f"{env}.yaml").exists()


ENVS = sorted(path.stem for path in (CONF_DIR / "env").glob("*.yaml"))
TUNED = [(env, policy) for env in ENVS for policy in policy_names() if is_tuned(env, policy)]
RECIPES = sorted(
    {*TUNED, *((env, "ppo") for env in ENVS), *(("stocks", policy) for policy in policy_names())}
)
REFERENCE = {
    "collector.env_num": 10,
    "collector.n_sample": 3200,
    "evaluator.env_num": 10,
    "evaluator.n_episode": 10,
    "evaluator.every_env_steps": 160_000,
    "env.norm_obs": False,
    "env.norm_reward": False,
    "learner.epoch_per_collect": 10,
    "learner.batch_size": 320,
    "learner.learning_rate": 3e-4,
    "learner.lr_schedule": "constant",
    "learner.grad_clip_type": "clip_norm",
    "learner.grad_clip_value": 0.5,
    "policy.value_weight": 0.5,
    "policy.entropy_weight": 0.001,
    "policy.clip_ratio": 0.2,
    "policy.discount_factor": 0.99,
    "policy.gae_lambda": 0.95,
    "policy.adv_norm": True,
    "policy.value_norm": True,
    "policy.value_clip": True,
    "policy.recompute_adv": True,
    "model.encoder_hidden_size_list": [128, 128, 64],
    "model.share_encoder": True,
    "model.activation": "relu",
    "model.actor_head_hidden_size": 64,
    "model.actor_head_layer_num": 1,
    "model.critic_head_hidden_size": 64,
    "model.critic_head_layer_num": 1,
    "model.critic_layer_norm": False,
    "model.sigma_type": "independent",
    "model.log_sigma_init": -0.5,
}


def values(*overrides, config_dir=None):
    return dotted(to_plain(compose(overrides, config_dir).config))


def write(path, text, encoding="utf-8"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode(encoding))


@pytest.mark.slow
@pytest.mark.parametrize(("env", "policy"), RECIPES)
def test_every_env_and_every_recipe_composes(env, policy):
    launch = compose(
        [
            f"env={env}",
            f"policy={policy}",
            *["env.id=Any-v0"] * (env in ("gym", "atari", "pettingzoo", "board_game")),
        ]
    )
    assert launch.config.policy.type == policy
    tuned = is_tuned(env, policy)
    assert tuned or policy != "ppo"
    assert (f"tuned/{policy}/{env}.yaml" in launch.notes[0]) == tuned


def test_ding_ant_is_the_reference():
    own = {"env.id": "Ant-v5", "env.stop_value": 6000, "runner.type": "serial"}
    own |= {"env_manager.type": "subprocess", "env_manager.shared_memory": False}
    assert (REFERENCE | own).items() <= values("experiment=ding_ant").items()


def test_without_the_tuned_file_any_env_gets_the_reference_values():
    assert REFERENCE.items() <= values("env=hopper", "~tuned").items()


def test_ant_defaults_to_the_batched_path_and_its_recipe():
    ant = values("env=ant")
    assert (ant["env_manager.type"], ant["max_env_step"]) == ("auto", 10_000_000)
    assert ant["env.norm_obs"]


def test_the_command_line_beats_an_experiment_which_beats_the_tuned_file():
    text = "# @package _global_\nlearner:\n  batch_size: 7\n  epoch_per_collect: 2\n"
    write("mine/experiment/quick.yaml", text)
    got = values("env=ant", "experiment=quick", "learner.epoch_per_collect=3", config_dir="mine")
    assert (got["learner.batch_size"], got["learner.epoch_per_collect"]) == (7, 3)
    assert got["collector.env_num"] == 64


def test_a_named_group_is_neither_undone_nor_given_stale_keys():
    write("mine/learner/slow.yaml", "defaults: [default, _self_]\nlearning_rate: 1e-6\n")
    overrides = ["env=ant", "collector=episode", "learner=slow", "collector.n_episode=12"]
    launch = compose(overrides, "mine")
    assert to_plain(launch.config.collector) == {"type": "episode", "env_num": 10, "n_episode": 12}
    assert launch.config.learner.learning_rate == 1e-6
    assert any("learner=slow" in note for note in launch.notes)
    assert values("experiment=ding_ant", "env_manager=batched")["env_manager.type"] == "batched"


def test_an_experiment_can_swap_a_group_too():
    text = "defaults:\n  - override /collector: episode\ncollector:\n  n_episode: 12\n"
    write("mine/experiment/whole.yaml", text)
    collector = compose(["env=cartpole", "experiment=whole"], "mine").config.collector
    assert to_plain(collector) == {"type": "episode", "env_num": 10, "n_episode": 12}


def test_an_id_alone_means_env_gym():
    assert compose(["env.id=Acrobot-v1"]).choices["env"] == "gym"


def test_naming_the_usual_group_keeps_its_tuned_values():
    assert values("env=ant", "model=mlp", "collector=sample") == values("env=ant")


def test_whole_numbers_may_be_written_as_floats():
    steps = compose(["max_env_step=1e6"]).config.max_env_step
    assert (steps, type(steps)) == (1_000_000, int)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.clip_ration=0.1", "'policy.clip_ration'. Did you mean 'policy.clip_ratio'?"),
        ("+policy.clip_ration=0.1", "'policy.clip_ration'. Did you mean 'clip_ratio'?"),
        ("policy.learning_rate=1", "Did you mean 'learner.learning_rate'?"),
        ("max_env_step.train=5", "max_env_step is set to the single value"),
        ("learner.type=" + "e" * 2000, f"Unknown learner.type '{'e' * 80}'."),
        (f"+policy.{'e' * 200}=1", f"Unknown key 'policy.{'e' * 80}'."),
        ("polcy=ppo", "Did you mean 'policy'?"),
        ("env=antt", "Unknown env 'antt'. Did you mean 'ant'?"),
        ("env=gym", "env.id has no value"),
        ("env.kwargs.speed=1", "write +env.kwargs.speed="),
        ("max_env_step=1.5", "max_env_step must be a whole number, not 1.5"),
        ("seed=true", "seed must be a whole number"),
        ("policy.discount_factor=1.1", "policy.discount_factor must be between 0 and 1"),
        ("learner.learning_rate=nan", "learner.learning_rate must be a number"),
        ("learner.grad_clip_type=clip_nrom", "Did you mean 'clip_norm'?"),
        ("model.encoder_hidden_size_list=[8,0]", "encoder_hidden_size_list[1] must be at least 1"),
        ("collector.n_sample=3", "at least collector.env_num"),
        ("device=gpu", "device must be auto, cpu"),
        ("+experiment=ding_ant", "without a '+'"),
        ("seed=0,1", "Add -m"),
        ("seed", "Cannot read 'seed'"),
        ("seed=${nothing}", "nothing"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(ConfigError) as caught:
        values(override)
    assert message in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 3


def test_pg_refuses_partial_episodes():
    with pytest.raises(ConfigError, match="collector=episode"):
        values("policy=pg", "collector=sample")


def test_a_misspelt_key_in_a_file_is_not_silently_added():
    write("mine/experiment/typo.yaml", "# @package _global_\npolicy:\n  gae_lamda: 0.5\n")
    with pytest.raises(ConfigError, match=r"policy\.gae_lamda.*gae_lambda"):
        values("experiment=typo", config_dir="mine")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_from_windows_reads_the_same(encoding):
    text = "# @package _global_\r\n# café\r\ndefaults: [ant, _self_]\r\nseed: 5\r\n"
    write("my folder, é/env/saved.yaml", f"{text}learner:\r\n  batch_size: 7\r\n", encoding)
    got = values("env=saved", config_dir="my folder, é")
    assert (got["seed"], got["learner.batch_size"]) == (5, 7)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_yaml_in_another_encoding_is_refused_by_its_cause(encoding):
    write("mine/experiment/saved.yaml", "# café\r\nseed: 5\r\n", encoding)
    with pytest.raises(ConfigError, match=r"saved\.yaml is not UTF-8.*Save it as UTF-8"):
        compose(["experiment=saved"], "mine")


@pytest.mark.parametrize("first_lines", ["---\n# @package _global_\n", ""])
def test_an_experiment_is_global_with_or_without_its_header(first_lines):
    write("mine/experiment/bare.yaml", f"{first_lines}seed: 5\n")
    assert values("experiment=bare", config_dir="mine")["seed"] == 5


def test_broken_yaml_is_named_by_file_and_line():
    write("mine/experiment/tabs.yaml", "# @package _global_\nlearner:\n\tbatch_size: 7\n")
    with pytest.raises(ConfigError, match=r"tabs\.yaml, line 3"):
        compose(["experiment=tabs"], "mine")


def test_launches_in_the_same_second_get_separate_folders():
    assert len({compose([]).run_dir for _ in range(3)}) == 3


def test_the_callers_own_hydra_is_left_as_it_was(tmp_path):
    write("theirs/app.yaml", "answer: 42\n")
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), version_base="1.3"):
        compose(["env=cartpole"])
        assert hydra.compose("app").answer == 42


def test_a_folder_named_by_a_number_stays_text():
    assert command_options("export", ExportOptions, ["run=007", "out=a.onnx"]).run == "007"


@pytest.mark.parametrize("env", [[], ["env=hopper"]])
@pytest.mark.parametrize(("budget", "ramp"), [(2_000_000, None), (1000, 1_500_000)])
def test_init_from_drops_a_discount_ramp_that_its_source_had_the_steps_for(env, budget, ramp):
    source = compose(["env=hopper", f"max_env_step={budget}"])
    write("source/config.yaml", json.dumps(source.stored))
    assert compose([*env, "init_from=source"]).config.policy.discount_ramp_env_steps == ramp
    asked = compose([*env, "init_from=source", "policy.discount_ramp_env_steps=5"])
    assert asked.config.policy.discount_ramp_env_steps == 5
