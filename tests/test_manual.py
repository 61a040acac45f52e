"""The manual's examples run as they are printed, but with smaller budgets and our own files."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gymnasium
import nbformat
import pytest
from easydict import EasyDict

import pipeline
from entry.__main__ import main
from pipeline.tasks.trading import read_prices
from tests.support import tables
from tests.support.rig import ENVIRON, ROOT, metrics

pytestmark = pytest.mark.slow

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]
ONE_UPDATE = ["max_env_step=1", "evaluator.n_episode=1", "evaluator.max_episode_steps=5"]
# The tutorial and the Python API keep the default loggers, so the other pages can do without.
ONE_QUIET_UPDATE = [*ONE_UPDATE, "loggers=[]"]
ONE_EPOCH = [*ONE_QUIET_UPDATE, "learner.epoch_per_collect=1"]
SMALL_REPLAY = ["learner.replay_buffer_size=999", "learner.random_collect_size=999"]
SMALL = {  # for each command, overrides that replace the printed ones
    "onpolicy": ONE_EPOCH,
    "offpolicy": [*ONE_QUIET_UPDATE, *SMALL_REPLAY],
    "evaluate": ["n_episode=1", "env.max_episode_steps=5"],
    "prepare": ["fits=2"],
    "walkforward": [*ONE_EPOCH, "windows=2", "seeds=[0]"],
}
FEW_ENVS = ["collector.env_num=1", "collector.n_sample=8", "evaluator.env_num=1"]
SMALL_BY_PAGE = {
    # Each step fits a model, and each further process would import scikit-learn.
    "docs/dataprep.md": {
        "onpolicy": [*SMALL["onpolicy"], *FEW_ENVS, "env_manager=base"],
        "offpolicy": [*SMALL["offpolicy"], *FEW_ENVS, "env_manager=base"],
        "prepare": [*SMALL["prepare"], "fit_seconds=null"],
    },
    "docs/dqn.md": {"offpolicy": [*SMALL["offpolicy"], *FEW_ENVS]},  # each Atari env loads a game
}
SMALLER = {
    # Each job is a new interpreter. Sweeps whose results a later command joins keep two jobs.
    "env=hopper seed=0,1,2": "env=hopper seed=0",
    "env=ant seed=0,1,2": "env=ant seed=0 runner=serial",
    "seed=0,1,2": "seed=0,1",
    '"env=cartpole", "seed=0"': '"env=cartpole", "max_env_step=1", "evaluator.n_episode=1"',
    "3e-4,1e-3": "3e-4",
    "0.1,0.2": "0.1",
    "range(8)": "range(1)",
    "max_env_step=2e7": "max_env_step=200",
    "int(1e6)": "1",
    '{"max_env_step": 300_000}, env=tic': '{"max_env_step": 1, "collector.n_sample": 32}, env=tic',
    "env=pettingzoo env.id": "env=pettingzoo env_manager=base collector.n_sample=32 env.id",
    "env=board_game env.id": "env=board_game env_manager=base collector.n_sample=64 env.id",
    "workers=3": "workers=1",
    "sweeper=optuna": "sweeper=optuna hydra.sweeper.n_trials=1 seed=[0]",
    "submitit_slurm hydra.launcher.partition=cpu": "submitit_local",
    "multirun/2026-01-31_12-00-00_1a2b3c": "multirun",
}
DING_CONFIG = """
main_config = dict(
    env=dict(env_id="CartPole-v1", collector_env_num=2, evaluator_env_num=1, n_evaluator_episode=1),
    policy=dict(collect=dict(n_sample=64)),
)
create_config = dict(env_manager=dict(type="base"), policy=dict(type="ppo"))
"""
MY_MODULE = """
import gymnasium
from tests.support.tables import own_pipeline as make_pipeline
gymnasium.register("MyEnv-v0", "gymnasium.envs.classic_control:CartPoleEnv")
"""


def small_run(folder, *overrides):
    pipeline.train([*overrides, *ONE_EPOCH, f"hydra.run.dir={folder}"])


def ant_run():
    small_run("runs/my_run", "env=ant", "runner=serial", "collector.n_sample=128")


def runs_to_compare():
    small_run("multirun/my_sweep/0", "env=cartpole")
    for copy in ("runs/ant_1", "old/baseline"):
        shutil.copytree("multirun/my_sweep/0", copy)


def an_env_to_act_in():
    small_run("runs/my_run", "env=cartpole")
    env = gymnasium.make("CartPole-v1")
    return {"env": env, "obs": env.reset()[0]}


def ding_config():
    Path("ant_onppo_config.py").write_text(DING_CONFIG)
    exec(DING_CONFIG, names := {})
    return {name: EasyDict(names[name]) for name in ("main_config", "create_config")}


def price_files():
    bars = read_prices().assign(vix=20.0)
    for folder in ("prices", "djia"):
        Path(folder).mkdir()
        bars.to_csv(f"{folder}/all.csv", index=False)
    Path("holdings.csv").write_text("ticker,shares\nIBM,10\n")
    bars.to_csv("export.csv", index=False, date_format="%d/%m/%Y")


def table_files():
    Path("tables").mkdir()
    table = tables.planted()
    table.to_csv("my.csv", index=False)
    table.rename(columns={"y": "price"}).to_csv("tables/houses.csv", index=False)
    visits = table.rename(columns={"y": "outcome"}).assign(patient=table.index // 2, bill=1)
    visits.to_excel("tables/visits.xlsx", index=False)


def a_notebook():
    table_files()
    code = "import pandas as pd, sklearn.svm\nX = pd.read_csv('my.csv')\ny = X.pop('y')\n"
    cell = nbformat.v4.new_code_cell(f"{code}sklearn.svm.SVR().fit(X, y)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "analysis.ipynb")


NEEDS = {
    "docs/compare.md": runs_to_compare,
    "docs/dataprep.md": table_files,
    "docs/ding.md": ding_config,
    "docs/evaluate.md": ant_run,
    "docs/export.md": an_env_to_act_in,
    "docs/notebooks.md": a_notebook,
    "docs/prices.md": price_files,
    "docs/resume.md": ant_run,
    "docs/trading.md": price_files,
}


def blocks(page):
    """Return the language and the text of each block that is to be saved or run."""
    text = (ROOT / page).read_text()
    for printed, used in SMALLER.items():
        text = text.replace(printed, used)
    found = re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
    return [(language, block) for language, block in found if language != "text"]


def prepare_folder(page):
    """Make what the page assumes that its reader has. Return the names that its Python uses."""
    Path("my_module.py").write_text(MY_MODULE)
    return NEEDS.get(page, dict)() or {}


def run_examples(page, small=SMALL, names=None):
    """Save each block that begins with a file's name, then run the others in order."""
    if names is None:
        names = prepare_folder(page)
    programs = []
    for language, block in blocks(page):
        if named := re.match(r"(?:#|<!--) (\S+\.(py|yaml|xml))\s", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block)
        else:
            programs.append((language, block))
    environ = ENVIRON | {"PACELINE_CORES": "1"}  # so that one worker is started, and not several
    with mock.patch.object(sys, "path", list(sys.path)), mock.patch.dict(os.environ, environ):
        for language, block in programs:
            if language == "python":
                exec(block, names)
            else:
                assert language == "sh"
                for words in commands(block):
                    run_command(words, small)
    sys.modules.pop("my_module", None)
    return names


def commands(block):
    """Return the words of each command in a shell block, other than those that install or test."""
    lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()]
    return [words for words in lines if words and words[0] not in ("make", "pip")]


def has_examples(page):
    return any(language != "sh" or commands(block) for language, block in blocks(page))


def run_command(words, small):
    program, name, *rest = words
    assert program == "paceline", "The manual writes every command as `paceline NAME`."
    if name == "torchrun":
        torchrun = [sys.executable, "-m", "entry.torchrun"]
        subprocess.run([*torchrun, *rest, *ONE_EPOCH], check=True, timeout=120)
        return
    extra = [] if rest[0].startswith("resume=") else small.get(name, [])
    keys = [word.partition("=")[0] for word in extra]
    rest = [word for word in rest if word.partition("=")[0] not in keys]
    with mock.patch.object(sys, "argv", ["paceline", name, *rest, *extra]):
        main()


def runs():
    return sorted(Path("runs").iterdir(), key=lambda run: (run / "summary.json").stat().st_mtime)


def training_for(steps):
    """Return overrides for runs that must learn something, with only a token evaluation."""
    short = ["evaluator.n_episode=1", "evaluator.max_episode_steps=40", "loggers=[]"]
    return {"onpolicy": [f"max_env_step={steps}", *short]}


def test_the_tutorial():
    small = {"onpolicy": ["max_env_step=4096", "evaluator.n_episode=1", "env.stop_value=null"]}
    names = run_examples("docs/tutorial.md", small)
    assert Path("runs/first/curve.png").exists()
    assert names["action"] == 1
    assert names["actions"].tolist() == [1, 0]


def test_bringing_your_own_env():
    run_examples("docs/your-env.md", training_for(8192))
    shop, acrobot = runs()
    rows = metrics(shop, "train_return")
    assert rows[-1]["train_return"] > rows[0]["train_return"] + 2
    assert pipeline.load_agent(acrobot).act([[0.0] * 6] * 2) in range(3)


def test_adding_an_algorithm():
    run_examples("docs/new-algorithm.md", training_for(12800))
    penalty, forward_model, own_parts = runs()
    rows = metrics(penalty, "train_return")
    assert rows[-1]["train_return"] > 1.5 * rows[0]["train_return"]
    rows = metrics(forward_model, "prediction_loss")
    assert rows[-1]["prediction_loss"] < 0.5 * rows[0]["prediction_loss"]
    assert {row["mean_reward"] for row in metrics(own_parts, "mean_reward")} == {1}


def test_the_python_api():
    short = ["evaluator.n_episode=1", "evaluator.n_episode_confirm=0", "learner.compile=false"]
    run_examples("docs/python.md", {"onpolicy": short})
    _, patient, logged = runs()
    assert json.loads((patient / "summary.json").read_text())["stop_reason"] == "callback"
    assert [row["stale"] for row in metrics(patient, "stale")][-2:] == [1, 2]
    lines = [f"{row['env_step']},{row['eval_return']}" for row in metrics(logged, "eval_return")]
    assert (logged / "returns.csv").read_text().splitlines() == lines


def test_coming_from_stable_baselines3():
    names = run_examples("docs/sb3.md")
    assert names["score"]["mean_return"] > 150 and names["actions"].shape == (4,)
    # New weights fall every 20 steps or so. Trained ones may not end one episode in so short a run.
    rows = metrics(names["tuned"]["run_dir"], "train_episodes")
    assert sum(row["train_episodes"] for row in rows) < rows[-1]["env_step"] / 100
    assert metrics(names["heavy"]["run_dir"], "gravity")[-1]["gravity"] == pytest.approx(11.848)


def test_when_rewards_are_rare(monkeypatch, capsys):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    small = SMALL | {"evaluate": ["n_episode=2"], "imitate": ["max_epoch=1", "evaluator=none"]}
    run_examples("docs/sparse.md", small)
    curious, moving, *_, clone, tuned = runs()
    assert (
        metrics(curious, "reward_model_loss") and metrics(moving, "bonus_mean")[0]["bonus_mean"] > 0
    )
    assert "replayed in hindsight" in capsys.readouterr().err
    assert metrics(clone, "held_out_loss") and tuned.name == "tuned"


def test_reading_prices():
    bars = run_examples("docs/prices.md")["bars"]
    assert sorted(set(bars["ticker"])) == ["AAPL", "FB", "GOOG", "IBM", "MSFT"]


WRITTEN = {  # for each of the other pages with examples, a file that its last command leaves
    "README.md": "runs/gym_*/summary.json",
    "docs/agents.md": "spread.onnx",
    "docs/algorithms.md": "runs/blind/summary.json",
    "docs/compare.md": "compare.html",
    "docs/config.md": "runs/walker2d_*/summary.json",
    "docs/dataprep.md": "runs/dataprep_dqn*/summary.json",
    "docs/ding.md": "configs/experiment/my_ant.yaml",
    "docs/dqn.md": "runs/atari_*/summary.json",
    "docs/evaluate.md": "ant.gif",
    "docs/export.md": "agent.onnx",
    "docs/notebooks.md": "edited/analysis.ipynb",
    "docs/pipelines.md": "runs/hopper_*/summary.json",
    "docs/resume.md": "runs/my_run/checkpoints/previous.pt",
    "docs/quadruped.md": "quadruped.mjb",
    "docs/robot.md": "nudge.onnx",
    "docs/sac.md": "runs/pendulum_td3*/summary.json",
    "docs/sweeps.md": "multirun/*/optimization_results.yaml",
    "docs/trading.md": "runs/dow/report.json",
}
OWN_TEST = {
    "docs/new-algorithm.md",
    "docs/prices.md",
    "docs/python.md",
    "docs/sb3.md",
    "docs/sparse.md",
    "docs/tutorial.md",
    "docs/your-env.md",
}


@pytest.mark.parametrize("page", WRITTEN)
def test_the_examples_run(page):
    names = prepare_folder(page)
    assert not list(Path().glob(WRITTEN[page]))
    run_examples(page, SMALL_BY_PAGE.get(page, SMALL), names)
    assert list(Path().glob(WRITTEN[page]))


def test_every_page_with_examples_is_run():
    assert set(filter(has_examples, PAGES)) == WRITTEN.keys() | OWN_TEST


def test_the_readme_lists_every_page():
    _, table = (ROOT / "README.md").read_text().split("## Manual")
    assert [page for page in PAGES if f"]({page})" not in table] == ["README.md"]


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)", (ROOT / page).read_text()
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
