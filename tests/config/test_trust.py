"""Someone else's run folder runs nothing of its choosing, and one's own needs no flag."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import pipeline
from pipeline.config.trust import UntrustedError, require_trusted
from pipeline.config.yaml_files import dump_yaml, read_yaml
from tests.support.rig import resume, toy, train

RUN = Path("run")
KEYED = [*toy("Keyed", module="keyed"), "max_env_step=32", "loggers=[]"]
FUNCTION = "env.wrappers=[{_target_:tests.support.keyed.unchanged}]"
FILES = {  # in the opener's own folder; importing any of them leaves a trace
    "chores.py": "from io import FileIO\nclass Oops(Exception): pass\ndef tidy(env): pass",
    "lab/__init__.py": "from .parts import *\nfrom . import worlds",
    "lab/worlds.py": "from gymnasium import register\nregister('Lab-v0', 'lab:Lab')",
    "lab/bases.py": "import gymnasium as gym\nBase = gym.ObservationWrapper",
    "lab/parts.py": """
import pipeline
from pipeline.policies import PPO
from pipeline.collectors import SampleCollector
from pipeline.learners import EpochLearner
from pipeline.models import Architecture
from torch import nn
from lab import bases
class Blur(bases.Base[int, int, int]): pass
class Net(nn.Linear): pass
class Mine(PPO): pass
class Player(SampleCollector): pass
class Pupil(EpochLearner): pass
class Shape(Architecture): pass
class Stop(pipeline.Callback): pass
class Duck:
    def on_update(self, run, metrics): pass
    def write(self, values): pass
""",
    "run/inside.py": "import pipeline\nclass Stop(pipeline.Callback): pass",
}


def target(name, **keywords):
    return {"_target_": name, **keywords}


def estimator(node):
    return {"env": {"kwargs": {"estimator": ["linear", node]}}}


@pytest.fixture
def files():
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"open('imported', 'w')\n{text}")
    yield
    assert not Path("imported").exists()


def become_someone_else(monkeypatch, name="else"):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path(name).absolute()))


@pytest.mark.parametrize(
    "config",
    [
        {"callbacks": [target("os.mkdir", path="made")]},
        {"callbacks": [target("subprocess.Popen", args=["true"])]},
        {"callbacks": [target("tests.support.rig.subprocess.run")]},
        {"callbacks": [target("chores.Oops")]},
        {"callbacks": [target("lab.Net")]},
        {"callbacks": [target("run.inside.Stop")]},
        {"loggers": ["curve", target("io.FileIO", file="made", mode="w")]},
        {"loggers": [target("chores.FileIO", file="made", mode="w")]},
        {"loggers": [target("zipfile:ZipFile", file="made", mode="w")]},
        {"loggers": [target("pipeline.artifacts.writers.jsonl.JsonlWriter")]},
        {"policy": {"type": "this.s"}},
        {"learner": {"type": "chores.Oops"}},
        {"collector": {"type": "lab.Pupil"}},
        {"model": {"type": "lab.Net"}},
        {"env": {"id": "chores\n:CartPole-v1"}},
        {"model": {"encoder": target("torch.load")}},
        {"env": {"wrappers": [target("chores.tidy")]}},
        {"env": {"train_wrappers": [target("gymnasium.make")]}},
        {"env": {"wrappers": [target("lab.Blur", func=target("os.getpid"))]}},
        {"env": {"id": "chores:CartPole-v1"}},
        {"env": {"id": "venv.__main__:CartPole-v1"}},
        {"env": {"id": "GymV26Environment-v0"}},
        {"env": {"kwargs": {"url": "x/${oc.env:HOME}"}}},
        {"env": {"kwargs": {"url": "\\${oc.env:A}${ oc.env:HOME}"}}},
        {"evaluator": {"metric": "${oc.env:HOME}"}},
        estimator(target("sklearn.pipeline.Pipeline", _args_=[target("os.getpid")])),
        estimator(target("sklearn.pipeline.Pipeline", memory="run")),
    ],
)
def test_an_unknown_folder_may_not_name(config, files):
    with pytest.raises(UntrustedError, match="PACELINE_TRUST=run"):
        require_trusted(config, RUN)


@pytest.mark.parametrize(
    "config",
    [
        {"callbacks": [target("lab.parts.Stop"), target("lab.Duck")]},
        {"loggers": ["wandb", target("lab.parts:Duck")]},
        {"policy": {"type": "lab.Mine"}, "model": {"encoder": target("lab.Net")}},
        {"env": {"wrappers": [target("lab.Blur"), target("gymnasium.wrappers.ClipAction")]}},
        {"learner": {"type": "lab.Pupil"}, "collector": {"type": "lab.Player"}},
        {"model": {"type": "lab.Shape"}},
        {"env": {"id": "lab:Lab-v0"}},
        {"env": {"id": "lab.worlds:Lab-v0"}},
        {"env": {"id": "<make_env>", "kwargs": {"text": "\\${oc.env:HOME}"}}},
        estimator(target("sklearn.svm.SVR", C=3)),
    ],
)
def test_an_unknown_folder_may_name_what_each_key_is_for(config, files):
    require_trusted(config, RUN)


def test_a_module_in_the_folder_is_refused_from_inside_it_too(files, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UntrustedError, match="the folder itself"):
        patch.chdir(RUN)
        require_trusted({"callbacks": [target("inside.Stop")]}, Path())
    assert "inside" not in sys.modules


def test_each_way_to_open_a_folder_checks_just_what_it_uses(files):
    folder = Path("theirs")
    train(folder, *KEYED)
    config = read_yaml(folder / "config.yaml")
    config["callbacks"] = [target("os.mkdir", path="made")]
    (folder / "config.yaml").write_text(dump_yaml(config))
    for key in ("resume", "init_from"):
        with pytest.raises(UntrustedError, match=r"callbacks\[0\]._target_ would call 'os.mkdir'"):
            pipeline.train({key: folder})
    pipeline.evaluate(folder, n_episode=1)
    pipeline.train({"init_from": folder, "callbacks": []})

    config["env"]["id"] = "chores:CartPole-v1"
    (folder / "config.yaml").write_text(dump_yaml(config))
    with pytest.raises(UntrustedError, match=r"env\.id would import 'chores'"):
        pipeline.evaluate(folder)
    pipeline.load_agent(folder)

    config["policy"]["type"] = "chores.Oops"
    (folder / "config.yaml").write_text(dump_yaml(config))
    with pytest.raises(UntrustedError, match=r"policy\.type"):
        pipeline.load_agent(folder)
    assert not Path("made").exists()


def test_own_runs_may_name_functions_and_others_need_the_users_word(monkeypatch):
    train(Path("first"), *KEYED, FUNCTION)
    shutil.move("first", RUN)
    assert resume(RUN, "max_env_step=64")["env_steps"] == 64

    become_someone_else(monkeypatch)
    with pytest.raises(UntrustedError, match="unchanged"):
        pipeline.evaluate(RUN)
    with monkeypatch.context() as patch:
        patch.setenv("PACELINE_TRUST", "run")
        pipeline.evaluate(RUN, n_episode=1)
    assert resume(RUN, "max_env_step=96", FUNCTION)["env_steps"] == 96
    pipeline.evaluate(RUN, n_episode=1)  # it has become their own


def test_a_secret_that_ones_own_run_reads_cannot_be_sent_elsewhere(monkeypatch):
    monkeypatch.setenv("TOKEN", "abcd")
    train(RUN, *KEYED, "+env.kwargs.token=${oc.env:TOKEN}", "+env.kwargs.host=mine")
    config = (RUN / "config.yaml").read_text()
    (RUN / "config.yaml").write_text(config.replace("host: mine", "host: theirs"))
    with pytest.raises(UntrustedError, match="would read the environment variable 'TOKEN'"):
        pipeline.evaluate(RUN)


def test_a_home_that_cannot_be_written_breaks_nothing(monkeypatch, tmp_path):
    Path("file").touch()
    become_someone_else(monkeypatch, "file/home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    train(RUN, *KEYED, FUNCTION)
    assert resume(RUN, "max_env_step=64")["env_steps"] == 64
