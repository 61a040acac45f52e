"""Each compiled algorithm against its eager self, and whole runs that are compiled."""

import json
import subprocess
import sys

import pytest
import torch

from pipeline.compiler import function
from pipeline.models.compile_choice import compile_choice
from tests.support.compiling import assert_as_eager, trained
from tests.support.rig import (
    ENVIRON,
    Rig,
    by_episodes,
    checkpoint,
    command,
    interrupted,
    make_config,
    resume,
    same_weights,
    toy,
    toy_dqn,
    toy_sac,
    toy_td3,
    train,
)

RAMP = ["policy.discount_ramp_env_steps=200", "policy.discount_ramp_start=0.5"]
KEYS = ["model.actor_keys=[sensor]", "model.critic_keys=[sensor,secret]"]
CASES = {
    "ppo": [*toy("Drift"), *RAMP, "policy.recompute_adv=true", "policy.target_critic_tau=0.3"],
    "ppo past its kl": [*toy("Drift"), "learner.target_kl=1e-4", "learner.learning_rate=0.01"],
    "ppo masked hybrid recurrent": [*toy("Courier"), "model=recurrent", "model.unroll_len=4"],
    "ppo keys": [*toy("Privileged", module="privileged"), *KEYS, "model.share_encoder=false"],
    "ppo images": toy("BrightSide"),
    "a2c": [*toy("Drift"), "policy=a2c"],
    "pg": [*by_episodes(toy("Cue"), 4), "policy=pg"],
    "dqn": [
        *toy_dqn("OneValid", size=5, valid=3),
        *("learner.priority=true", "policy.dueling=true", "policy.huber_delta=1", "policy.nstep=2"),
        *("policy.target_update_freq=3", "learner.replay_buffer_size=5000"),
    ],
    "sac": [*toy_sac("Drift"), "learner.bfloat16=false"],  # which only the eager update would use
    "sac with atoms": [
        *toy_sac("Drift"),
        *("learner.bfloat16=false", "policy.n_atom=16", "policy.actor_update_freq=2"),
    ],
    "td3": [*toy_td3("Drift"), "learner.bfloat16=false"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_an_algorithm_learns_as_its_eager_self(name):
    rig = assert_as_eager(*CASES[name])
    for part in (rig.learner, rig.collector):
        for compiled in part._compiler._functions:
            assert compiled.enabled, compiled.obstacle
            assert compiled._entries
            assert not compiled._has_user_code


def test_built_in_code_is_recorded_only_once(monkeypatch):
    with Rig(*CASES["ppo"], "learner.compile=true") as rig:
        rig.update(3)
        monkeypatch.setattr(function, "record", None)
        rig.learner.train(rig.rollout, rig.env_steps)
        rig.collector.collect()


@pytest.mark.parametrize(
    ("overrides", "compiles", "with_user_code"),
    [
        (["max_env_step=96"], False, False),
        (["max_env_step=16_000"], True, False),
        (["max_env_step=16_000", "collector.n_sample=256"], True, True),
        (["learner.compile=true"], True, True),
    ],
)
def test_auto_goes_by_the_steps_of_the_run_and_of_an_update(overrides, compiles, with_user_code):
    model = trained(*toy("Drift"), updates=0).model
    choice = compile_choice(make_config(*toy("Drift"), *overrides), model)
    assert (choice.compiles, choice.updates_user_code) == (compiles, with_user_code)


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [CASES["ppo"], CASES["td3"], [*CASES["ppo"], "runner=parallel"]],
    ids=["ppo", "td3", "parallel"],
)
def test_a_compiled_run_resumes_exactly(overrides, tmp_path):
    overrides = [*overrides, "learner.compile=true", "max_env_step=192"]
    train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "parts", 3, *overrides)
    resume(tmp_path / "parts")
    assert same_weights(tmp_path / "whole", tmp_path / "parts")
    assert 0 in checkpoint(tmp_path / "parts")["training"]["learner"]["compiler"]["enabled"]


JOB = """
import json
from tests.support.compiling import trained
from tests.support.rig import toy
rig = trained(*toy("Drift"), "learner.compile=true")
print(json.dumps([rig.learner.is_compiled, rig.weights().tolist()]))
"""


@pytest.mark.slow
def test_jobs_that_fill_one_cache_at_once_get_the_weights_of_any_other(tmp_path):
    environ = ENVIRON | {"XDG_CACHE_HOME": str(tmp_path)}
    words = [sys.executable, "-c", JOB]
    jobs = [subprocess.Popen(words, env=environ, stdout=subprocess.PIPE) for _ in range(2)]
    expected = trained(*toy("Drift"), "learner.compile=true").weights()
    for job in jobs:
        is_compiled, weights = json.loads(job.communicate(timeout=120)[0])
        assert is_compiled
        assert torch.equal(torch.tensor(weights), expected)
    assert {path.suffix for path in (tmp_path / "paceline" / "compiled").iterdir()} == {".so"}


@pytest.mark.slow
def test_several_learners_keep_the_step_eager_and_say_so_once(tmp_path):
    torchrun = ["--nproc-per-node=2", "-m", "entry.onpolicy", "runner=distributed"]
    overrides = [*toy("Drift"), "learner.compile=true", "hydra.run.dir=run"]
    done = command(*torchrun, *overrides, module="entry.torchrun", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("without compiling, as it exchanges tensors") == 1, done.stderr
