import os
import tempfile

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # two test processes share two cores

import pytest
import torch
from hypothesis import settings

from pipeline.system.messages import on_console

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
_STATE = tempfile.TemporaryDirectory()  # for the record of own runs, in place of the user's
os.environ["XDG_STATE_HOME"] = _STATE.name
_CACHE = tempfile.TemporaryDirectory()  # for compiled code, which the tests share
os.environ["XDG_CACHE_HOME"] = _CACHE.name


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _messages_as_the_commands_show_them():
    with on_console():
        yield
