"""`pipeline.train` inside someone else's program."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rig import ENVIRON, toy

pytestmark = pytest.mark.slow

# A worker's warning comes through two processes: the worker's own, and the collector's.
NOISY_ENV = """
import gymnasium
from pipeline.system.messages import logger
from tests.support.envs import Counter

def make():
    logger.warning("from a worker")
    return Counter()

gymnasium.register("Noisy-v0", entry_point=make)
"""
NOISY = [*toy("Counter", "subprocess"), "env.id=noisy:Noisy-v0", "runner=parallel"]


def run(program):
    Path("elsewhere").mkdir()
    Path("elsewhere/program.py").write_text(program)
    result = subprocess.run(
        [sys.executable, "elsewhere/program.py"], env=ENVIRON, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_the_process_is_left_as_it_was_found():
    Path("theirs/experiment").mkdir(parents=True)
    Path("theirs/app.yaml").write_text("defaults: [_self_, experiment: a]\nat: ${now:}\n")
    Path("theirs/experiment/a.yaml").write_text("seed: 1\n")  # ours would take it for global
    Path("noisy.py").write_text(NOISY_ENV)
    run(f"""
import logging, multiprocessing, os, random, signal, sys, threading
import hydra, numpy, psutil, torch
from hydra.core.singleton import Singleton
from omegaconf import OmegaConf
import pipeline

def state():
    logger = logging.getLogger("pipeline")
    return {{
        "composed": OmegaConf.to_container(hydra.compose("app"), resolve=True),
        "hydra": (dict(Singleton._instances), hydra.version.getbase()),
        "resolver": OmegaConf.has_resolver("launch_id"),
        "path": list(sys.path),
        "folder": os.getcwd(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": (logger.level, logger.propagate, logger.handlers[:], logging.root.handlers[:]),
        "threads": (torch.get_num_threads(), threading.enumerate()),
        "children": (psutil.Process().children(), multiprocessing.get_start_method(True)),
        "denormals": sys.float_info.min / 2,
        "random": (random.getstate(), str(numpy.random.get_state())),
        "torch's random": torch.get_rng_state().tolist(),
    }}

torch.set_num_threads(3)
torch.set_flush_denormal(True)
with hydra.initialize_config_dir(os.path.abspath("theirs"), version_base="1.2"):
    OmegaConf.register_new_resolver("now", lambda *_: "mine", replace=True)
    before = state()
    assert before["composed"] == {{"at": "mine", "experiment": {{"seed": 1}}}}
    pipeline.train({NOISY} + ["experiment=a"], "theirs")
    changed = [key for key, value in state().items() if value != before[key]]
    assert changed == [], changed
""")


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("", ["Warning: from a worker", "Training ppo", "Final return 3"]),
        ("logging.getLogger('pipeline').setLevel('ERROR')", []),
        (
            "logging.basicConfig(level='INFO', format='%(name)s: %(message)s')",
            ["pipeline: from a worker", "pipeline: Training ppo", "pipeline: Final return 3"],
        ),
    ],
    ids=["untouched", "silenced", "configured"],
)
def test_messages_follow_the_programs_logging(setup, expected):
    Path("noisy.py").write_text(NOISY_ENV)
    result = run(f"import logging, pipeline\n{setup}\npipeline.train({NOISY})")
    lines = result.stderr.splitlines()
    assert not result.stdout and bool(lines) == bool(expected)
    assert all(any(line.startswith(start) for line in lines) for start in expected)
    assert result.stderr.count("Training ppo") == bool(expected)
