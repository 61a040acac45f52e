"""Odd values on a task, through plain data and into a new task."""

import collections
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pipeline.artifacts.checkpoints import portable
from pipeline.envs.mujoco.attributes import Attributes

DEFAULT = np.array([1.0, 2.0])


class Holder:
    def __init__(self):
        self.goal = self.last_goal = DEFAULT
        self.network = torch.nn.Linear(1, 1)
        self.joints = slice(0, 3)

    def method(self):
        return self


def carried_over(change):
    first, second = Holder(), Holder()
    saver, loader = (Attributes(holder, frozenset(), {}) for holder in (first, second))
    change(first)
    state = saver.save({})
    portable(state, "the task")
    return first, second, loader.load(state, {})


@pytest.mark.parametrize(
    "value",
    [
        np.zeros((4, 0)),
        np.arange(6).reshape(2, 3).T[::-1],
        np.broadcast_to(np.float32(3), (2, 2)),
        np.array(["up", "down"]),
        np.array([(1, 2.0)], [("a", "i4"), ("b", "f8")]),
        np.array([None, {"a": 1}], object),
        np.bool_(True),
        {(0, 1): {2, 3}, None: b"", "far": 2**100},
        collections.Counter("aab"),
        SimpleNamespace(path=Path("a/b"), items=frozenset([1])),
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_was(value):
    _, second, lost = carried_over(lambda holder: setattr(holder, "value", value))
    assert not lost and repr(second.value) == repr(value)


def test_what_was_shared_stays_shared_and_a_constant_stays_constant():
    def change(holder):
        holder.goal = np.array([5.0, 6.0])
        holder.first = holder.goal[:1]
        holder.chosen = holder.method
        holder.network.weight.data.fill_(7)

    _, second, lost = carried_over(change)
    second.goal += 1
    assert not lost and second.first.tolist() == [6] and second.chosen() is second
    assert second.last_goal is DEFAULT and DEFAULT.tolist() == [1, 2]
    assert second.network.weight.item() == 7


def test_a_changed_object_that_cannot_be_looked_into_is_named():
    assert carried_over(lambda holder: setattr(holder, "joints", slice(1, 2)))[2] == ["self.joints"]
