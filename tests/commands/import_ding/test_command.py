import shlex
from pathlib import Path

import pytest
import torch
from easydict import EasyDict

import pipeline
from pipeline.commands.import_ding.experiment import translate
from pipeline.config.compose import compose
from pipeline.config.yaml_files import read_yaml
from pipeline.system.validation import dotted, to_plain
from tests.support.commands import call
from tests.support.rig import metrics

pytestmark = pytest.mark.slow

# The values of DI-engine's reference run on Ant.
ANT = """
from easydict import EasyDict

envs = 10
learn = dict(batch_size=32 * envs, entropy_weight=1e-3, ignore_done=False)
main_config = EasyDict(
    env=dict(env_id="Ant-v3", stop_value=6000, manager=dict(shared_memory=False)),
    policy=dict(cuda=True, learn=learn, collect=dict(n_sample=320 * envs)),
)
main_config.env.update(collector_env_num=envs, evaluator_env_num=envs, n_evaluator_episode=envs)
main_config.policy.eval = dict(evaluator=dict(eval_freq=5000))
create_config = dict(env={"type": "mujoco"}, env_manager={"type": "subprocess"})
create_config["policy"] = dict(type="ppo")
"""


def configs(kind="ppo", env_type="cartpole", **changes):
    """`changes` are under dotted keys, with two underscores for a dot."""
    size = {"n_episode": 2} if kind.endswith("pg") else {"n_sample": 100}
    main = EasyDict(env={"collector_env_num": 2, "evaluator_env_num": 2}, policy={"collect": size})
    for key, value in changes.items():
        *sections, name = key.split("__")
        node = main
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = value
    return main, EasyDict(
        env={"type": env_type}, env_manager={"type": "base"}, policy={"type": kind}
    )


@pytest.mark.parametrize("out", ["mine/experiment/ant.yaml", "ant.yaml"])
def test_the_reference_ant_imports_to_ding_ant_by_the_printed_command(out, capsys):
    Path("ant.py").write_text(ANT)
    call("import_ding", "file=ant.py", f"out={out}")
    printed = capsys.readouterr().out
    *_, folder, choice = shlex.split(printed.splitlines()[-1])
    assert compose([choice], folder).config == compose(["experiment=ding_ant"]).config
    assert "eval_freq -> evaluator.every_env_steps=160000" in printed
    assert "policy.learn.ignore_done: " in printed and "Ant-v3 is retired" in printed


def test_an_edited_file_is_not_replaced():
    Path("ant.py").write_text(ANT)
    Path("ant.yaml").write_text("edited")
    with pytest.raises(SystemExit, match="exists, with other contents"):
        call("import_ding", "file=ant.py", "out=ant.yaml")
    assert Path("ant.yaml").read_text() == "edited"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (  # 1000 minibatches, at 10 epochs of 2 an update, are 50 updates
            configs(policy__learn__lr_scheduler={"epoch_num": 7, "min_lr_lambda": 0.1}),
            "learner.batch_size=64 policy.entropy_weight=0.0 evaluator.every_env_steps=5000 "
            "learner.lr_decay_env_steps=700 learner.min_lr_lambda=0.1 evaluator.n_episode=4 "
            "env.id=CartPole-v1 env.max_episode_steps=200 env.stop_value=None device=cpu",
        ),
        (
            configs("a2c", "lunarlander", env__env_id="LunarLander-v2"),
            "policy.discount_factor=0.9 learner.epoch_per_collect=1 learner.learning_rate=0.001 "
            "evaluator.every_env_steps=100000 model.log_sigma_init=0.0 env.id=LunarLander-v3",
        ),
        (
            configs("pg", "pendulum", policy__model__encoder_hidden_size_list=(8, 16)),
            "collector.n_episode=2 learner.grad_clip_value=5.0 evaluator.every_env_steps=64000 "
            "model.actor_head_hidden_size=16 policy.baseline=False",
        ),
        (
            configs("ppo_pg", "mujoco", env__env_id="Swimmer-v3"),
            "policy.gae_lambda=1.0 collector.type=episode evaluator.every_env_steps=6400 "
            "env.id=Swimmer-v5 model.type=mlp env.norm_reward=False",
        ),
        (
            configs("ppo", None, env__env_id="Acrobot-v1"),
            "env.id=Acrobot-v1 model.type=mlp env_manager.type=base env.norm_obs=False",
        ),
        (
            configs("ppo", "atari", env__env_id="QbertNoFrameskip-v4", env__frame_stack=2),
            "env.id=ALE/Qbert-v5 env.kwargs.stack_num=2 env.kwargs.episodic_life=True "
            "model.image_channel_list=[128,128,64] model.encoder_hidden_size_list=[64]",
        ),
    ],
)
def test_missing_keys_take_the_defaults_of_di_engine(given, expected):
    values = dotted(to_plain(translate(*given, {}).launch.config))
    assert set(expected.split()) <= {f"{k}={v}".replace(" ", "") for k, v in values.items()}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (configs("dqn"), "policy.type: 'dqn' is not one of"),
        (configs(env_type="procgen"), "env.type: 'procgen'"),
        (configs(reward_model__type="trex"), "reward_model: "),
        (configs(policy__multi_agent=True), "multi_agent: "),
        (configs(policy__learn__clip_ration=0.1), r"clip_ration: .*\(policy.learn.clip_ratio\?\)"),
        (configs(policy__learn__clip_ratio=7), "policy.learn.clip_ratio: .* at most 1"),
        (configs(policy__learn__batch_size=0), "batch_size: it must be a whole number"),
        (configs(policy__model__norm_type="BN"), "norm_type: it is 'BN'"),
        (configs(policy__model__activation=torch.nn.GELU()), "activation: nn.GELU"),
        (configs(env__stop_value="${oc.env:HOME}"), "stop_value: "),
        (configs(policy__collect={}), "n_sample: it is missing"),
    ],
)
def test_what_we_cannot_do_is_refused_by_name(given, message):
    with pytest.raises(pipeline.PacelineError, match=message):
        translate(*given, {})


def test_a_config_that_holds_itself_is_refused():
    main, create = configs()
    main.policy.other = main
    with pytest.raises(pipeline.PacelineError, match="nested too deeply"):
        translate(main, create, {})


def test_a_script_moves_over_by_changing_one_import(tmp_path):
    from pipeline import serial_pipeline_onpolicy

    given = configs(exp_name="../${oc.env:HOME}", policy__model__activation=torch.nn.Tanh())
    summary = serial_pipeline_onpolicy(given, seed=3, max_env_step=1e6, max_train_iter=40)
    run_dir = Path(summary["run_dir"])
    saved = read_yaml(run_dir / "config.yaml")
    assert (summary["env_steps"], saved["seed"], saved["model"]["activation"]) == (200, 3, "tanh")
    assert run_dir.parent == tmp_path / "runs" and run_dir.name.startswith("oc_env_HOME_")
    with pytest.raises(pipeline.PacelineError, match="model: Paceline cannot use"):
        serial_pipeline_onpolicy(given, model=torch.nn.Linear(1, 1))


def test_an_rnd_config_on_minigrid_imports_and_trains():
    main, create = configs(
        env_type="minigrid",
        env__env_id="MiniGrid-Empty-5x5-v0",
        env__max_step=7,
        reward_model__intrinsic_reward_type="add",
        reward_model__intrinsic_reward_weight=0.003,
        reward_model__obs_shape=2835,
        reward_model__obs_norm_clamp_max=5,
        reward_model__update_per_collect=2,
        policy__learn__epoch_per_collect=1,
    )
    create.reward_model = {"type": "rnd"}
    config = translate(main, create, {}).launch.config
    assert (config.reward_model.update_per_collect, config.reward_model.batch_size) == (2, 64)
    assert config.env.norm_reward and config.env.kwargs == {"max_steps": 7}
    summary = pipeline.serial_pipeline_onpolicy((main, create), max_env_step=100)
    assert metrics(summary["run_dir"], "bonus_std")[0]["train_length"] <= 7
    main.reward_model.intrinsic_reward_type = "assign"
    with pytest.raises(pipeline.PacelineError, match="intrinsic_reward_type"):
        translate(main, create, {})


def test_mappo_on_simple_spread_is_imported_and_trains():
    game = {"env_family": "mpe", "env_id": "simple_spread_v2", "n_agent": 2, "stop_value": 0}
    given = configs(
        env_type="petting_zoo",
        policy__multi_agent=True,
        policy__model={"agent_num": 2, "global_obs_shape": 16, "actor_head_hidden_size": 8},
        policy__learn={"batch_size": 50, "epoch_per_collect": 1},
        **{f"env__{key}": value for key, value in game.items()},
    )
    config = translate(*given, {}).launch.config
    assert config.env.kwargs == {"N": 2, "max_cycles": 25, "continuous_actions": False}
    assert config.learner.batch_size == 100 and config.env.stop_value is None
    assert config.model.encoder_hidden_size_list == (8,)
    assert config.model.critic_encoder_hidden_size_list == (512,)
    summary = pipeline.serial_pipeline_onpolicy(given, max_env_step=100)
    assert pipeline.load_agent(summary["run_dir"]).names == ("agent_0", "agent_1")
