"""Envs that raise, exit or hang in real worker processes."""

import psutil
import pytest

from pipeline.errors import EnvCrashError
from tests.support.rig import Rig, toy

CAUSES = {"raise": "the env's own words", "exit": "exited with code 7", "hang": "hung in"}
QUICK = ["env_manager.timeout_seconds=1", "env_manager.workers=2"]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["construction", "reset", "step"])
@pytest.mark.parametrize("how", CAUSES)
def test_a_lasting_fault_ends_with_the_envs_index_and_the_cause(how, where):
    before = set(psutil.Process().children())
    overrides = (
        *toy("Faulty", "subprocess", how=how, where=where),
        *QUICK,
        "env_manager.max_retry=0",
    )
    with pytest.raises(EnvCrashError) as caught, Rig(*overrides) as rig:
        rig.collector.collect()
    assert "Training env 0" in str(caught.value) and CAUSES[how] in str(caught.value)
    assert set(psutil.Process().children()) == before


@pytest.mark.slow
@pytest.mark.parametrize("how", CAUSES)
def test_a_restart_cuts_episodes_at_their_last_good_step(how, tmp_path, capsys):
    faulty = toy("Faulty", "subprocess", how=how, at=3, once=tmp_path / "failed")
    with Rig(*faulty, *QUICK, "policy.value_norm=false") as rig:
        rollout = rig.collector.collect()
        targets = rig.learner.policy.targets(rollout)
    assert "Restarting a worker (1 of at most 3" in capsys.readouterr().err
    assert (~rollout.valid).sum(dim=1).tolist() == [0, 0, 2, 0, 0, 0, 0, 0]
    cut = int((~rollout.valid[2]).nonzero()[0])
    # The second step bootstraps from the last good observation, and nothing later reaches it.
    expected = 1 + 0.99 * targets.value[2, cut].item()
    assert targets.returns[1, cut].item() == pytest.approx(expected, abs=1e-5)
    assert rollout.first[3, cut]
    assert rollout.episode_lengths == [5] * 4


def test_restarts_are_bounded(capsys):
    overrides = *toy("Faulty", "subprocess", how="raise"), "env_manager.workers=1"
    stop = pytest.raises(EnvCrashError, match=r"(?s)after 2 restarts.*Traceback.*own words")
    with stop, Rig(*overrides, "env_manager.max_retry=2") as rig:
        rig.collector.collect()
    assert capsys.readouterr().err.count("Restarting") == 2
