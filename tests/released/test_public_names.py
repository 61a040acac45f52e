"""What programs written against a release import, call and type. Only ever add to these lists."""

import inspect
import pkgutil
from pathlib import Path

import gymnasium as gym
import pytest
import yaml

import pipeline
from tests.support.commands import call
from tests.support.rig import command, toy

KEYS = yaml.safe_load((Path(__file__).parent / "fixtures/format_1_keys.yaml").read_text())
COMMANDS = ["onpolicy", "offpolicy", *KEYS["commands"]]
NAMES = {
    "pipeline": "Callback MujocoTask PacelineError evaluate export imitate load_agent "
    "serial_pipeline_onpolicy train",
    "pipeline.policies": "A2C A2CConfig PG PGConfig PPO PPOConfig Policy PolicyConfig Targets "
    "Config Count DQN DQNConfig Minibatch OffPolicy OffPolicyConfig ParameterGroup Positive "
    "ProcessGroup Rate Rollout SAC SACConfig Share Stats TargetNetwork Transitions Weight "
    "n_step_return",
    "pipeline.models": "Actor ActorCritic Architecture Categorical Distribution Gaussian Head "
    "Model ModelConfig QNetwork SquashedGaussian TwinQCritic TwinQModel ValueCritic",
    "pipeline.learners": "EpochLearner EpochLearnerConfig ReplayLearner ReplayLearnerConfig",
    "pipeline.collectors": "EpisodeCollector EpisodeCollectorConfig SampleCollector "
    "SampleCollectorConfig",
    "pipeline.tasks.trading": "read_prices",
}
PARAMETERS = {
    "pipeline:train": "overrides config_dir",
    "pipeline:load_agent": "run_dir checkpoint",
    "pipeline:serial_pipeline_onpolicy": "input_cfg seed env_setting model max_train_iter "
    "max_env_step",
    "pipeline.policies:ParameterGroup": "parameters loss every learning_rate_factor "
    "grad_clip_value",
    "pipeline.policies:TargetNetwork": "online tau every",
    "pipeline.policies:Targets": "advantage returns value",
    "pipeline.tasks.trading:read_prices": "path columns date_order decimal duplicates features",
}


def parameters(function, count):
    return list(inspect.signature(function).parameters)[:count]


def flat_keys(tree, prefix=""):
    for key, value in tree.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from flat_keys(value, f"{prefix}{key}.")


@pytest.mark.parametrize("module", NAMES)
def test_import_paths(module):
    for name in NAMES[module].split():
        assert callable(pkgutil.resolve_name(f"{module}:{name}"))


@pytest.mark.parametrize("module", [name for name in NAMES if ".tasks." not in name])
def test_every_name_that_a_module_offers_is_listed_here(module):
    assert set(pkgutil.resolve_name(module).__all__) == set(NAMES[module].split())


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters_keep_their_names_and_order(name):
    expected = PARAMETERS[name].split()
    assert parameters(pkgutil.resolve_name(name), len(expected)) == expected


def test_the_summary_and_the_agent():
    summary = pipeline.train(overrides=toy("Counter"), config_dir=None)
    seconds = {f"{phase}_seconds" for phase in ("wall", "train", "collect", "learn", "evaluate")}
    others = {"env_steps", "stop_reason", "final_return", "best_return", "run_dir"}
    assert seconds | others <= summary.keys()
    agent = pipeline.load_agent(run_dir=summary["run_dir"], checkpoint="last")
    assert parameters(agent.act, 2) == parameters(agent.value, 2) == ["obs", "action_mask"]
    assert agent.reset() is None


@pytest.mark.parametrize(
    "env_id",
    [
        "pipeline.tasks.trading:Stocks-v0",
        "pipeline.tasks.trading:LimitOrders-v0",
        "pipeline.tasks.dataprep:DataPrep-v0",
    ],
)
def test_env_ids(env_id):
    with gym.make(env_id) as env:
        obs, _ = env.reset(seed=0)
        assert env.observation_space.contains(obs)


@pytest.mark.slow
@pytest.mark.parametrize("choice", KEYS["training"])
def test_config_keys(choice, capsys):
    call("onpolicy", *choice.split(), "--cfg", "job")
    config = yaml.safe_load(capsys.readouterr().out)
    assert set(KEYS["training"][choice].split()) <= set(flat_keys(config))


@pytest.mark.parametrize("name", KEYS["commands"])
def test_command_options(name, capsys):
    with pytest.raises(SystemExit):
        call(name, "--help")
    options = yaml.safe_load(capsys.readouterr().out)
    assert set(KEYS["commands"][name].split()) <= set(flat_keys(options))


def test_the_paceline_command_lists_every_command(tmp_path):
    listed = command("--help", module="entry", cwd=tmp_path).stdout.split()
    assert set(COMMANDS) <= set(listed)
