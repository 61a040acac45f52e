"""The same command goes on with a sweep. Jobs train in this process, which is much quicker."""

import json
import os
import shlex
import shutil
import signal
from pathlib import Path
from unittest import mock

import optuna
import pytest
from hydra.plugins.sweeper import Sweeper

from pipeline.commands.sweep import config_files, process
from pipeline.commands.sweep.config_files import Copy
from pipeline.commands.sweep.folder import SweepFolder
from pipeline.config.yaml_files import dump_yaml, read_yaml
from pipeline.errors import RunError
from tests.support.commands import call
from tests.support.rig import after_update, checkpoint, same_weights, toy, train

pytestmark = pytest.mark.slow

NAMED = "hydra.sweep.dir=jobs"
SEARCH = "hydra/sweeper=optuna", "seed=0", "hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=1"
RELEASED = Path(__file__).parents[2] / "released/sweeps/optuna_2_search"
RANGE = "policy.clip_ratio=interval(0.1,0.9)"


@pytest.fixture(autouse=True)
def _in_this_process(monkeypatch):
    monkeypatch.setattr(process.processes, "can_start_children", lambda: False)
    monkeypatch.setattr(Sweeper, "validate_batch_is_legal", lambda *_: None)  # slow
    with mock.patch.dict(os.environ):
        yield


class Trainer:
    """Stands in for training. A run scores its clip ratio, and `faults` end the next runs."""

    def __init__(self):
        self.runs = []
        self.faults = []

    def __call__(self, launch):
        self.runs.append(launch)
        launch.run_dir.mkdir(exist_ok=True)
        (launch.run_dir / "launch.yaml").write_text("choices: {}")
        (launch.run_dir / "config.yaml").write_text(dump_yaml(launch.values))
        if self.faults and (fault := self.faults.pop(0)):
            raise fault
        score = launch.values["policy"]["clip_ratio"]
        (launch.run_dir / "summary.json").write_text(json.dumps({"final_return": score}))
        return score

    def folders(self):
        return [launch.run_dir.name for launch in self.runs]


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setattr(process, "_train", trainer := Trainer())
    return trainer


def sweep(*words):
    call("onpolicy", "-m", *words)


def stopped(*words):
    with pytest.raises(SystemExit) as stop:
        sweep(*words)
    assert stop.value.code == 130


def experiment(text):
    Path("mine/experiment").mkdir(parents=True, exist_ok=True)
    Path("mine/experiment/trial.yaml").write_text(text)
    return "--config-dir", "mine", "experiment=trial"


def test_the_printed_command_ends_with_the_weights_of_runs_that_were_never_stopped(
    tmp_path, capsys, monkeypatch
):
    with after_update(2, lambda: signal.raise_signal(signal.SIGINT)):
        stopped(*toy("Drift"), "loggers=[]", "seed=3,4")
    printed = shlex.split(capsys.readouterr().err.splitlines()[-1].partition("Go on with:")[2])
    [folder] = (tmp_path / "multirun").iterdir()
    monkeypatch.chdir(folder)
    call("onpolicy", *printed[3:])
    assert ", from step 64" in capsys.readouterr().err
    for job, seed in enumerate([3, 4]):
        train(tmp_path / f"alone{seed}", *toy("Drift"), "loggers=[]", f"seed={seed}")
        assert same_weights(tmp_path / f"alone{seed}", folder / str(job))


def test_finished_jobs_are_kept_and_the_rest_run_with_the_config_of_the_start(trainer, monkeypatch):
    monkeypatch.setenv("BROKER", "hush-41")
    words = experiment("policy: {clip_ratio: 0.25}\nenv: {kwargs: {key: '${oc.env:BROKER}'}}")
    words += "seed=shuffle(range(4))", "+env.kwargs.token=${oc.env:BROKER}", NAMED
    Path("mine/passwords.yaml").write_text("broker: hush-41")
    trainer.faults = [None, RunError("no disk"), KeyboardInterrupt()]
    stopped(*words)
    experiment("policy: [")
    sweep(*words)
    assert trainer.folders() == ["0", "1", "2", "1", "2", "3"]
    assert [bool(run.core.resume) for run in trainer.runs[3:]] == [True, True, False]
    configs = [read_yaml(path) for path in Path("jobs").glob("?/config.yaml")]
    assert sorted(config["seed"] for config in configs) == [0, 1, 2, 3]
    assert {config["policy"]["clip_ratio"] for config in configs} == {0.25}
    stored = [path.read_bytes() for path in Path("jobs").rglob("*") if path.is_file()]
    assert not any(b"hush-41" in contents for contents in stored)

    for other in ("seed=range(5)", "policy.clip_ratio=0.3", "--config-dir=."):
        with pytest.raises(SystemExit, match="in use by another command"):
            sweep(*words, other)
    with SweepFolder(Path("jobs")).held(), pytest.raises(SystemExit, match="Another process"):
        sweep(*words)

    planted = "callbacks: [{_target_: os.mkdir, path: made}]"
    Path("jobs/.sweep/files/user/experiment/trial.yaml").write_text(planted)
    with pytest.raises(SystemExit, match="not known as a sweep of yours"):
        sweep(*words)


def test_the_copy_keeps_paceline_s_own_files_and_those_above_the_config_folder(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(config_files, "CONF_DIR", tmp_path / "conf")
    paths = [tmp_path / "conf/config.yaml", tmp_path / "above.yaml"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("seed: 1")
    copy = Copy.make(tmp_path / "copy", tmp_path / "mine", paths[1:])
    assert copy.changed_originals(tmp_path / "mine") == []
    for path in paths:
        path.write_text("seed: 2")
    assert copy.changed_originals(tmp_path / "mine") == paths
    assert (copy.files.conf_dir / "config.yaml").read_text() == "seed: 1"
    assert (copy.files.config_dir / "../above.yaml").read_text() == "seed: 1"


def test_a_folder_is_free_only_if_it_is_empty_or_no_job_could_begin(trainer):
    with pytest.raises(SystemExit, match="Failed in"):
        sweep("seed=-1", NAMED)
    with pytest.raises(SystemExit, match="gives the folder 'same' to both"):
        sweep("seed=0,1", "hydra.sweep.subdir=same", NAMED)
    sweep("seed=7", "hydra.sweep.subdir=s${seed}", NAMED)
    assert trainer.folders() == ["s7"]
    shutil.rmtree("jobs/.sweep")
    with pytest.raises(SystemExit, match="already in use"):
        sweep("seed=7", NAMED)


def test_a_stopped_search_makes_the_trials_of_one_that_was_not(trainer):
    trainer.faults = [RunError("diverged"), None, KeyboardInterrupt()]
    with mock.patch("secrets.randbits", return_value=5):
        stopped(*SEARCH, RANGE, NAMED)
    sweep(*SEARCH, RANGE, NAMED)
    assert trainer.folders() == ["0", "1", "2", "2"]
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=5))
    ratios = [study.ask().suggest_float("ratio", 0.1, 0.9) for _ in range(3)]
    assert [run.values["policy"]["clip_ratio"] for run in trainer.runs] == [*ratios, ratios[2]]
    assert read_yaml(Path("jobs/optimization_results.yaml"))["best_value"] == max(ratios[1:])


def test_a_stored_study_ends_with_n_trials_all_complete_and_different(trainer):
    storage = "sqlite:///study.db"
    words = *SEARCH, RANGE, NAMED, f"hydra.sweeper.storage={storage}", "hydra.sweeper.study_name=s"
    trainer.faults = [None, KeyboardInterrupt()]
    stopped(*words)
    sweep(*words)
    assert trainer.folders() == ["0", "1", "1", "2"]
    trials = optuna.load_study(study_name="s", storage=storage).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3
    assert len({trial.value for trial in trials}) == 3


def test_a_later_sweep_with_the_same_seed_adds_other_trials_to_a_study(trainer):
    stored = "hydra.sweeper.storage=sqlite:///study.db", "hydra.sweeper.study_name=s"
    for _ in range(2):
        sweep(*SEARCH, RANGE, *stored, "hydra.sweeper.n_trials=1", "hydra.sweeper.sampler.seed=0")
    first, second = (run.values["policy"]["clip_ratio"] for run in trainer.runs)
    assert first != second


def test_a_grid_tries_each_value_once_and_sums_up_though_its_last_trial_failed(trainer):
    trainer.faults = [None, RunError("diverged")]
    sweep(*SEARCH, "hydra/sweeper/sampler=grid", "policy.clip_ratio=range(0.25,0.75,0.25)", NAMED)
    ratios = [run.values["policy"]["clip_ratio"] for run in trainer.runs]
    assert sorted(ratios) == [0.25, 0.5]
    assert read_yaml(Path("jobs/optimization_results.yaml"))["best_value"] == ratios[0]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("hydra.sweeper.n_trials=1", "Every trial of the search failed"),
        ("hydra.sweeper.max_failure_rate=0.5", "1 of 1 trials failed"),
        ("hydra.sweeper.storage=study.db", "Cannot open hydra.sweeper.storage"),
        ("+hydra.sweeper.sampler.heat=1", "hydra.sweeper.sampler: .*heat"),
    ],
)
def test_a_search_that_cannot_go_on_says_why(word, message, trainer):
    trainer.faults = [RunError("diverged")]
    with pytest.raises(SystemExit, match=message):
        sweep(*SEARCH, RANGE, word)


def test_a_released_study_keeps_its_trials_and_gains_more(trainer, tmp_path, capsys):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    storage = "sqlite:///study.db"
    sweep(
        *SEARCH,
        NAMED,
        "learner.learning_rate=tag(log,interval(1e-4,1e-2))",
        "learner.epoch_per_collect=range(1,3)",
        "policy.gae_lambda=0.9,0.95",
        "hydra.sweeper.n_trials=1",
        f"hydra.sweeper.storage={storage}",
        "hydra.sweeper.study_name=lr",
    )
    trials = optuna.load_study(study_name="lr", storage=storage).trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 3
    rates = [trial.params["learner.learning_rate"] for trial in trials]
    assert rates[:2] == [0.008036781100258948, 0.0001271723520730903]
    assert rates[2] == trainer.runs[0].values["learner"]["learning_rate"]
    best = read_yaml(Path("jobs/optimization_results.yaml"))
    assert best == read_yaml(RELEASED / "search/optimization_results.yaml")
    [backup] = tmp_path.glob("study.db.*.bak")
    assert backup.read_bytes() == (RELEASED / "study.db").read_bytes()
    assert "Job 0: " in capsys.readouterr().err  # the upgrade has not silenced our messages


def test_the_runs_of_a_released_sweep_resume(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    sweep("resume=search/0/seed_0,search/1/seed_0", "max_env_step=384")
    assert [checkpoint(f"search/{job}/seed_0")["env_step"] for job in (0, 1)] == [384, 384]
