import signal
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.config.compose import compose
from pipeline.errors import ConfigError, Interrupted
from pipeline.policies import OffPolicy, Policy
from pipeline.policies.dqn import DQN
from tests.support import sac
from tests.support.commands import call
from tests.support.rig import Rig, after_update, make_config, resume, same_weights, toy_dqn

SAC = [*toy_dqn("Drift"), "policy=small_sac", "learner.replay_buffer_size=5000"]
SAC.remove("policy=dqn")


@pytest.fixture(autouse=True)
def _the_users_yaml(_in_an_empty_folder):
    Path("mine/policy").mkdir(parents=True)
    Path("mine/policy/small_sac.yaml").write_text(sac.YAML)


def test_dqn_is_a_policy_like_the_others():
    assert make_config("policy=dqn").policy_class is DQN and issubclass(DQN, Policy)
    assert issubclass(DQN, OffPolicy)


def test_a_second_algorithm_learns_and_is_evaluated(capsys):
    options = "learner.learning_rate=0.003", "learner.replay_ratio=8", "max_env_step=2000"
    call("offpolicy", "--config-dir", "mine", *SAC, *options, "hydra.run.dir=run")
    action = pipeline.load_agent("run", "last").act(np.float32([1.5, -1.5, 0]))
    assert action[0] < -0.5 and action[1] > 0.5  # back towards the origin
    call("evaluate", "run=run", "agent=sampled", "n_episode=2")
    assert "Mean return" in capsys.readouterr().out


@pytest.mark.parametrize("runner", ["serial", "parallel"])
def test_a_loss_that_draws_noise_resumes_exactly(runner):
    overrides = [*SAC, f"runner={runner}", "max_env_step=192"]
    pipeline.train([*overrides, "hydra.run.dir=whole"], "mine")
    with after_update(3, lambda: signal.raise_signal(signal.SIGINT)), pytest.raises(Interrupted):
        pipeline.train([*overrides, "hydra.run.dir=run"], "mine")
    resume("run")
    assert same_weights("whole", "run")


def test_the_warm_up_is_uniform_within_the_bounds():
    sizes = "collector.n_sample=2000", "learner.random_collect_size=2000", "model.log_sigma_init=-5"
    with Rig(config=compose([*SAC, *sizes], "mine").config) as rig:
        warm_up, later = (rig.collector.collect().action for _ in range(2))
    assert warm_up.abs().max() <= 1 and warm_up.std() == pytest.approx(3**-0.5, abs=0.02)
    assert later.std() < 0.1


def test_priorities_need_errors_from_the_policy():
    with pytest.raises(ConfigError, match="reports td_error"):
        pipeline.train([*SAC, "learner.priority=true"], "mine")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["policy=dqn", "collector=episode"], "use collector=sample"),
        (["policy=dqn", "learner=default"], "use learner=replay"),
        (["policy=ppo", "learner=replay"], "use learner=default"),
        (["policy=dqn", "runner=distributed"], "does not work with runner=distributed"),
    ],
)
def test_an_algorithm_names_the_parts_that_it_needs(overrides, message):
    with pytest.raises(ConfigError, match=message):
        make_config(*overrides)
