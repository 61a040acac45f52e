import json
from pathlib import Path
from unittest import mock

import pytest
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.artifacts.writers.curve import draw_curve
from pipeline.errors import ConfigError
from tests.support.callbacks import StopAt
from tests.support.rig import checkpoint, interrupted, resume, same_weights, toy, train

OWN = "_target_:tests.support.callbacks.FileWriter,name:own.jsonl"


def rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize(
    ("loggers", "files"),
    [
        ("[]", set()),
        ("[jsonl,curve]", {"curve"}),
        ("[tensorboard,tensorboard,progress]", {"events"}),
    ],
)
def test_loggers_chooses_what_is_written_besides_the_jsonl(loggers, files, tmp_path):
    train(tmp_path, *toy("Counter"), f"loggers={loggers}")
    names = sorted(path.name.partition(".")[0] for path in tmp_path.glob("[!.]*"))
    assert names == sorted({"checkpoints", "config", "launch", "metrics", "summary"} | files)


def test_a_users_writer_gets_every_row_and_knows_where_a_resume_begins(tmp_path):
    interrupted(tmp_path, 2, *toy("Counter"), f"loggers=[tensorboard,{{{OWN}}}]")
    resume(tmp_path)
    own, env = rows("own.jsonl"), "tests.support.envs:Counter-v0"
    assert [own.pop(3), own.pop(0)] == [{"from": 64, "env": env}, {"from": 0, "env": env}]
    assert own == rows("metrics.jsonl")


def test_a_callbacks_values_reach_tensorboard(tmp_path):
    train(tmp_path, *toy("Counter"), callbacks=[StopAt(64)])
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("steps_left")
    assert [(event.step, event.value) for event in events] == [(32, 32), (64, 0)]


def test_a_writer_that_fails_costs_no_training(tmp_path):
    with pytest.raises(ConnectionError, match="tracker is down"):
        train(tmp_path / "run", *toy("Drift"), f"loggers=[{{{OWN},fail_at:64}},curve]")
    assert checkpoint("run")["env_step"] == 64 and Path("run/curve.png").exists()
    resume("run", "loggers=[]")
    train(tmp_path / "whole", *toy("Drift"))
    assert same_weights("run", "whole")


@pytest.mark.parametrize(
    ("loggers", "message"),
    [
        ("[tensorbord]", "Did you mean 'tensorboard'"),
        ("tensorboard", "loggers must be a list"),
        ("[{_target_:pipeline.Callback}]", r"no method write\(row\)"),
    ],
)
def test_a_mistake_is_named(loggers, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        train(tmp_path, *toy("Counter"), f"loggers={loggers}")


def test_the_curve_has_a_panel_for_every_info_key(tmp_path):
    keys = [f"joint_{number}" for number in range(8)]
    row = {"env_step": 32, "wall_seconds": 1, "eval_return": 2}
    row |= {f"eval_info/{key}": value for value, key in enumerate(keys)}
    (tmp_path / "metrics.jsonl").write_text(json.dumps(row))
    with mock.patch.object(Figure, "savefig", autospec=True) as save:
        draw_curve(tmp_path, "title")
    panels = {x.get_ylabel(): x.lines[0].get_ydata()[0] for x in save.call_args.args[0].axes}
    assert panels == {"return": 2} | {key: value for value, key in enumerate(keys)}
