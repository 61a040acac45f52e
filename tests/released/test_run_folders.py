"""Run folders as released versions wrote them. They must open for ever: never regenerate one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import pipeline
from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.runs import find_runs
from pipeline.config.validate import validate
from pipeline.config.yaml_files import dump_yaml, read_yaml
from pipeline.migrations.configs import upgrade_config
from pipeline.system.validation import to_plain
from tests.released.programs import make_homing
from tests.support.playing import first_steps
from tests.support.rig import checkpoint, metrics, resume

FIXTURES = Path(__file__).parent / "fixtures"
OBSERVATION = np.float32([0.01, -0.2, 0.03, 0.4])
EXPECTED = {  # the action and the value for that observation
    "format_1_ppo": (0, -0.919665),
    "format_1_dqn": (1, -0.0151501),
}


# Each was stopped after three updates. Its `expected.json` has what the release did from there.
STOPPED_RUNS = sorted(path.parent.name for path in FIXTURES.glob("*/expected.json"))
ENV_FUNCTIONS = {"format_1_env_function": make_homing}


def same_but_for_rounding(rows):
    """The fixtures were made on one CPU, and the tests may run on another."""
    return [pytest.approx(row, rel=2e-3, abs=2e-4) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", STOPPED_RUNS)
def test_a_stopped_run_acts_and_resumes_as_it_did_in_its_release(name, tmp_path, capsys):
    run = shutil.copytree(FIXTURES / name, tmp_path / name)
    expected = json.loads((run / "expected.json").read_text())
    make_env = ENV_FUNCTIONS.get(name)
    for kind in ("best", "last"):
        assert first_steps(run, kind, make_env=make_env) == same_but_for_rounding(expected[kind])
    pipeline.train({"resume": run}, env=make_env)
    assert "fresh episodes" not in capsys.readouterr().err
    rows = same_but_for_rounding(expected["metrics"])
    if name == "format_1_dataprep":  # on other CPUs, the release too flips a borderline prediction
        pairs = zip(expected["metrics"], rows, strict=True)
        rows = [pytest.approx(x, abs=0.01) if "eval_return" in x else row for x, row in pairs]
    assert metrics(run) == rows
    resumed = first_steps(run, "last", make_env=make_env)
    assert resumed == same_but_for_rounding(expected["resumed"])


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_it_loads_and_resumes(name, tmp_path, capsys):
    run = shutil.copytree(FIXTURES / name, tmp_path / name)
    for kind in ("best", "last"):
        agent = pipeline.load_agent(run, kind)
        value = agent.value(OBSERVATION)
        assert (agent.act(OBSERVATION), value) == pytest.approx(EXPECTED[name], rel=1e-4)
    before = metrics(run)
    assert resume(run, "max_env_step=64")["env_steps"] == 64
    assert metrics(run)[: len(before)] == before
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("name", EXPECTED)
def test_a_new_run_starts_from_it(name, tmp_path):
    source = shutil.copytree(FIXTURES / name, tmp_path / name)
    standing_still = {"learner.learning_rate": 0, "max_env_step": 32, "evaluator.workers": 0}
    run = pipeline.train({"init_from": source, **standing_still})["run_dir"]
    theirs, ours = checkpoint(source, "best")["model"], checkpoint(run)["model"]
    sums = [
        sorted(value.sum().item() for key, value in weights.items() if key.endswith(".weight"))
        for weights in (theirs, ours)
    ]
    assert sums[0] and sums[0] == sums[1]


def test_a_run_from_before_a_key_existed_is_grouped_with_one_that_leaves_it_off(tmp_path):
    old = shutil.copytree(FIXTURES / "format_1_ppo", tmp_path / "old")
    new = shutil.copytree(old, tmp_path / "new")
    upgraded = upgrade_config(read_yaml(old / "config.yaml"))
    (new / "config.yaml").write_text(dump_yaml(to_plain(validate(upgraded))))
    assert "discount_ramp_env_steps: null" in (new / "config.yaml").read_text()
    [[group]] = group_runs(find_runs([str(old), str(new)])).values()
    assert len(group.runs) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "key", "message"),
    [
        ("optimiser", "mean", "It lacks 'mean'"),
        ("policy", "estimator.return_moments.size", "Missing key"),
    ],
)
def test_a_checkpoint_that_lacks_a_part_is_refused(part, key, message, tmp_path):
    run = shutil.copytree(FIXTURES / "format_1_ppo", tmp_path / "run")
    contents = torch.load(run / "checkpoints/last.pt")
    del contents["training"]["learner"][part][key]
    torch.save(contents, run / "checkpoints/last.pt")
    with pytest.raises(pipeline.PacelineError, match=message):
        resume(run, "max_env_step=64")
