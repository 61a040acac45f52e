"""What a task keeps in order to write a log neither hinders an exact resume nor leaks."""

import csv
import io
import queue
from datetime import datetime

from pipeline.envs.mujoco.attributes import Attributes


class Diarist:
    def __init__(self):
        self.writer = csv.writer(io.StringIO())
        self.inbox = queue.Queue()


def test_only_a_queue_that_holds_something_is_lost():
    old, new = Diarist(), Diarist()
    saved, loaded = (Attributes(task, frozenset(), {}) for task in (old, new))
    old.writer.writerow([1])
    old.last_entry = datetime(2020, 2, 29, 12, 30)
    assert loaded.load(saved.save({}), {}) == []
    assert new.last_entry == datetime(2020, 2, 29, 12, 30)
    old.inbox.put("a delayed action")
    assert loaded.load(saved.save({}), {}) == ["self.inbox"]


def test_an_option_is_not_saved_and_may_be_rotated():
    old, new = Diarist(), Diarist()
    for task, key in ((old, "first key"), (new, "second key")):
        task.server = {"headers": [f"Bearer {key}"]}
        task.phase = "walking"
        task.skills = {"walking", "running"}
    saved, loaded = (Attributes(task, frozenset(), {}) for task in (old, new))
    old.phase = "running"
    state = saved.save({})
    assert "first key" not in repr(state)
    assert loaded.load(state, {}) == []
    assert new.server == {"headers": ["Bearer second key"]}
    assert (new.phase, new.skills) == ("running", {"walking", "running"})
