"""What a task keeps in order to write a log does not stand in the way of an exact resume."""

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
