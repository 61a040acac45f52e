"""`learner.type`, `collector.type` and `model.type` may name a user's class."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import pipeline
from pipeline.config.compose import compose
from pipeline.config.own_runs import is_own, mark_as_own, record
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from tests.support import own_parts
from tests.support.rig import ENVIRON, checkpoint, resume, same_weights, toy

OWN = "tests.support.own_parts"
TOY = [*toy("Drift"), "loggers=[]"]


def training_parts(module):
    diary = Path("collector.txt").absolute()
    return [
        f"learner.type={module}.DiaryLearner",
        f"collector.type={module}.DiaryCollector",
        f"+collector.diary={diary}",
    ]


def test_own_parts_train_and_resume_as_their_parents_do():
    constant = "learner.lr_schedule=constant"
    pipeline.train([*TOY, constant, "hydra.run.dir=ours"])
    pipeline.train([*TOY, constant, *training_parts(OWN), "max_env_step=64", "hydra.run.dir=own"])
    resume("own", "max_env_step=96")
    assert Path("learner.txt").read_text() == "uuu"
    assert Path("collector.txt").read_text() == "ccc"
    assert same_weights(Path("ours"), Path("own"))


def test_an_agent_opens_without_its_learner_and_collector(monkeypatch):
    shutil.copy(own_parts.__file__, "lost_parts.py")
    model = [f"model.type={OWN}.Normed", "+model.always_norm=true"]
    pipeline.train([*TOY, *training_parts("lost_parts"), *model, "hydra.run.dir=run"])
    Path("lost_parts.py").unlink()
    monkeypatch.delitem(sys.modules, "lost_parts")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("someone_else").absolute()))

    pipeline.load_agent("run")
    pipeline.evaluate("run", n_episode=1)
    pipeline.export("run", "agent.onnx")
    assert "lost_parts" not in sys.modules
    with pytest.raises(ConfigError, match="cannot import 'lost_parts"):
        resume("run")


def test_a_checkpoint_alone_cannot_name_a_model_class():
    pipeline.train([*TOY, "hydra.run.dir=run"])
    saved = checkpoint("run", "best")
    saved["config"]["model"]["type"] = "elsewhere.Model"
    torch.save(saved, "run/checkpoints/best.pt")
    Path("run/config.yaml").unlink()
    with pytest.raises(pipeline.PacelineError, match=r"model\.type .* would import code"):
        pipeline.load_agent("run")


@pytest.mark.slow
def test_classes_from_a_script_work_under_the_parallel_runner():
    words = [*TOY, *training_parts("__main__"), "runner=parallel", "hydra.run.dir=run"]
    words += ["model.type=__main__.Normed", "+model.always_norm=true"]
    main = f'\nif __name__ == "__main__":\n    pipeline.train({words})\n'
    Path("my_script.py").write_text(Path(own_parts.__file__).read_text() + main)
    subprocess.run([sys.executable, "my_script.py"], env=ENVIRON, check=True)
    assert Path("collector.txt").read_text().startswith("ccc")
    assert read_yaml(Path("run/config.yaml"))["collector"]["type"] == "my_script.DiaryCollector"


def test_a_file_for_a_users_class_takes_its_parents_defaults():
    Path("mine/learner").mkdir(parents=True)
    Path("mine/learner/own.yaml").write_text(f"type: {OWN}.DiaryLearner")
    learner = compose(["env=cartpole", "learner=own"], "mine").config.learner
    assert learner.epoch_per_collect == 10
    assert learner.diary == "learner.txt"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([f"learner.type={OWN}.Normed"], "learner.type: .* is not a subclass of .*Learner"),
        ([f"model.type={OWN}.Nothing"], "model.type: cannot import"),
        ([f"learner.type={OWN}.WrongConfig"], "config_class .* extends EpochLearnerConfig"),
        ([f"collector.type={OWN}.DiaryCollector"], "collector.diary has no value"),
        (["policy=dqn", f"learner.type={OWN}.DiaryLearner"], "use learner=replay"),
        (["runner.type=my.Runner"], "Unknown runner.type"),
    ],
)
def test_a_mistake_is_named(words, message):
    with pytest.raises(ConfigError, match=message):
        compose(["env=cartpole", *words]).config  # noqa: B018


def test_the_record_of_own_runs_covers_a_users_class_and_no_built_in_type():
    record(b"[('env.id', 'Recorded-v0'), ('policy.type', 'ppo')]")  # as it is on users' disks
    config = {"env": {"id": "Recorded-v0"}, "policy": {"type": "ppo"}}
    assert is_own(config | {"learner": {"type": "epochs"}, "model": {"type": "mlp"}})

    own = config | {"learner": {"type": "my.Learner", "url": "mine"}}
    assert not is_own(own)
    mark_as_own(own)
    assert is_own(own)
    assert not is_own(config | {"learner": {"type": "my.Learner", "url": "theirs"}})
