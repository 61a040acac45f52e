import pytest

from pipeline.runners import reward_watch
from tests.support.rig import interrupted, resume, toy, train


@pytest.fixture(autouse=True)
def _little_patience(monkeypatch):
    monkeypatch.setattr(reward_watch, "_FEWEST_STEPS", 64)


def line(**kwargs):
    return [*toy("GoalLine", module="goal_envs", **kwargs), "max_env_step=128", "evaluator=none"]


@pytest.mark.parametrize("update", [1, 3])
def test_a_run_without_reward_says_so_once_even_over_a_resume(update, tmp_path, capsys):
    interrupted(tmp_path / "run", update, *line(fee=0, pit=3))
    resume(tmp_path / "run")
    said = capsys.readouterr().err
    assert said.count("Every reward in 64 steps has been 0") == said.count("Every reward") == 1
    assert all(name in said for name in ("reward_model=rnd", "learner.her", "paceline imitate"))


@pytest.mark.parametrize(
    ("kwargs", "is_told"), [({}, True), ({"pit": 3}, False), ({"goal": 3, "fee": 0}, False)]
)
def test_a_fee_is_no_reward_unless_an_ending_escapes_it(kwargs, is_told, tmp_path, capsys):
    train(tmp_path / "run", *line(**kwargs))
    assert ("Every reward" in capsys.readouterr().err) == is_told
