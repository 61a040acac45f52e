"""The line that says what a run is doing."""

import logging
import sys
import threading

from pipeline.system import status as module
from pipeline.system.messages import logger, on_console
from pipeline.system.status import status
from tests.support.rig import wait_for


def test_a_terminal_shows_the_activity_and_then_clears_it(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with on_console(), status("compiling"):
        wait_for(lambda: "Compiling, " in capsys.readouterr().err)
    assert capsys.readouterr().err.endswith(" \r")


def test_a_log_gets_a_line_only_for_a_long_wait(monkeypatch, capsys):
    with on_console():
        with status("saving"):
            pass
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(module, "FIRST_LOG_LINE_SECONDS", 0)
        with status("saving"):
            wait_for(lambda: capsys.readouterr().err.startswith("Still saving, after"))


def test_a_program_with_its_own_logging_is_left_alone(monkeypatch):
    monkeypatch.setattr(logger, "handlers", [logging.NullHandler()])
    threads = threading.active_count()
    with on_console(unless_configured=True), status("saving"):
        assert threading.active_count() == threads
