"""A resume needs the data that the run trained on."""

import hashlib
from pathlib import Path

import pytest

from pipeline.artifacts.resume import data_checksum
from pipeline.errors import ConfigError
from pipeline.migrations.envs import is_format_1_checksum
from tests.support.rig import interrupted, odd, resume


def test_data_that_was_changed_in_place_is_refused_until_it_is_put_back():
    (data := Path("data.txt").absolute()).write_text("1")
    interrupted(Path("run"), 1, *odd("FromFile"), f"env.data={data}")
    data.write_text("2")
    with pytest.raises(ConfigError, match=r"(?s)data.txt differ.*init_from="):
        resume("run")
    data.write_text("1")
    assert resume("run")["env_steps"] == 96


def test_a_folder_goes_by_its_contents_and_not_by_hidden_files():
    Path("data").mkdir()
    Path("data/a.csv").write_text("1")
    released = hashlib.sha256(b"[('a.csv', 1)]").hexdigest()
    assert is_format_1_checksum(released, Path("data"))
    checksum = data_checksum("data")
    Path("data/.DS_Store").touch()
    assert data_checksum("data") == checksum
    Path("data/a.csv").write_text("2")
    assert data_checksum("data") != checksum
    assert not is_format_1_checksum(checksum, Path("data"))
