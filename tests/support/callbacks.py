"""Callbacks and writers as a user would write them."""

import json
import signal
from pathlib import Path

import numpy as np
import torch

import pipeline


class StopAt(pipeline.Callback):
    def __init__(self, steps):
        self.steps = steps

    def on_update(self, run, metrics):
        run.log({"steps_left": self.steps - run.env_steps})
        if run.env_steps >= self.steps:
            run.stop()


class Curriculum(pipeline.Callback):
    """Each update makes the envs harder, by a call that must be neither lost nor repeated."""

    def __init__(self, interrupt_at=None, fail_at=None):
        self.interrupt_at, self.fail_at = interrupt_at, fail_at
        self.history, self.total = np.zeros(0), torch.zeros(())

    def on_start(self, run):
        if not run.env_steps:
            run.call_envs("raise_level", np.float32([1, 2]))

    def on_update(self, run, metrics):
        levels = run.call_envs("raise_level", np.float32([0.25]))
        self.history = np.append(self.history, metrics["entropy"])
        self.total += 1
        run.log({"level": np.mean(levels), "envs": len(levels), "updates": self.total})
        run.log({"mean_entropy": self.history.mean()})
        if run.env_steps == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        if run.env_steps == self.fail_at and not Path("failed").exists():
            Path("failed").touch()
            raise ValueError("the callback's own words")

    def state_dict(self):
        return {"history": self.history, "total": self.total}

    def load_state_dict(self, state):
        assert isinstance(state["history"], np.ndarray)
        self.history, self.total = state["history"], state["total"]


class FileWriter:
    def __init__(self, name, fail_at=None):
        self.name, self.fail_at = name, fail_at

    def start(self, run):
        self.file = (run.dir / self.name).open("a")
        self.write({"from": run.env_steps, "env": run.config["env"]["id"]})

    def write(self, row):
        if self.fail_at and row.get("env_step") == self.fail_at:
            raise ConnectionError("the tracker is down")
        self.file.write(json.dumps(row) + "\n")

    def close(self):
        self.file.close()
