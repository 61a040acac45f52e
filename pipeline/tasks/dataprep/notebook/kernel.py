"""Running a document's cells in the user's interpreter, and asking the probe what it saw."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from tqdm import tqdm

from pipeline.errors import ConfigError, RunError
from pipeline.tasks.dataprep.notebook.confinement import launcher
from pipeline.tasks.dataprep.notebook.document import Cell, Site
from pipeline.tasks.dataprep.notebook.marking import PROBE, marked
from pipeline.tasks.dataprep.notebook.scratch import Scratch
from pipeline.tasks.dataprep.scoring import FitError

OUT_OF_TIME = "it ran out of time (cell_seconds)"
_GRACE_SECONDS, _PROBE_SECONDS = 5, 120
_SETTINGS = {"MPLBACKEND": "Agg", "PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
# An install cannot succeed, so it should not download anything first.
_OFFLINE = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "CONDA_OFFLINE": "1"}


class _KernelLostError(RunError):
    """The kernel died, or does not heed an interrupt."""


class _Client(NotebookClient):
    error: str | None = None

    def output(self, outs: list, msg: dict, display_id: str | None, cell_index: int) -> None:
        """Keeps nothing else, since a cell may print without end."""
        if msg["msg_type"] == "error":
            content = msg["content"]
            self.error = f"{content['ename']}: {content['evalue'].strip()}".splitlines()[0][:300]

    def note_timeout(self, execute_reply: dict, **_: Any) -> None:
        if execute_reply["content"].get("ename") == OUT_OF_TIME:
            self.error = OUT_OF_TIME


@dataclass
class Run:
    """A kernel that has run every cell, and is still alive."""

    client: _Client
    folder: Path  # of our own files
    sites: list[Site] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # the cause, by the cell's name

    def ask(self, function: str, seconds: float | None = _PROBE_SECONDS, **arguments: Any) -> Any:
        """Calls a function of the probe. Only JSON comes back, never a pickle."""
        file = self.folder / "message.json"
        file.write_text(json.dumps(arguments))
        if error := self.execute(f"{PROBE}.answer({str(file)!r}, {function!r})", seconds):
            raise FitError(error.replace("cell_seconds", "fit_seconds"))
        return json.loads(file.read_bytes())

    def execute(self, source: str, seconds: float | None) -> str | None:
        """Why it failed, if it did."""
        try:
            error = self._execute(source, seconds)
            if error == OUT_OF_TIME and self._execute("pass", _GRACE_SECONDS) == OUT_OF_TIME:
                raise _KernelLostError(OUT_OF_TIME)
        except DeadKernelError:
            raise _KernelLostError("it ended the Python process") from None
        return error

    def _execute(self, source: str, seconds: float | None) -> str | None:
        client = self.client
        client.nb.cells, client.error = [nbformat.v4.new_code_cell(source)], None
        client.timeout_func = lambda _: seconds  # type: ignore[assignment]
        client.execute_cell(client.nb.cells[0], 0)
        return client.error


class Interpreter:
    def __init__(self, python: str | None, scratch: Scratch, name: str, folder: Path) -> None:
        """`name` is the document's, and `folder` is for our own files."""
        self._scratch, self._name, self._folder = scratch, name, folder
        self._python = _checked(python)
        self._lost: dict[str, str] = {}  # the cells that take the kernel with them
        spec = folder / "kernels" / "user" / "kernel.json"
        spec.parent.mkdir(parents=True)
        confine = launcher(str(folder))
        self.is_confined = bool(confine)
        command = [*confine, self._python, "-m", "paceline_overlay", str(scratch.root)]
        command.append("confined" if confine else "unconfined")
        command += ["-f", "{connection_file}", "--HistoryManager.enabled=False"]
        spec.write_text(json.dumps({"argv": command, "language": "python"}))
        (folder / "tmp").mkdir()
        here, probe = Path(__file__).parent, folder / "lib" / "paceline_probe"
        probe.mkdir(parents=True)
        shutil.copy(here / "probe.py", probe / "__init__.py")
        shutil.copy(here / "splitting.py", probe)
        shutil.copy(here / "overlay.py", folder / "lib" / "paceline_overlay.py")

    @contextlib.contextmanager
    def running(self, cells: list[Cell], seconds: Mapping[str, float | None]) -> Iterator[Run]:
        """After a cell that takes the kernel with it, starts again without that cell."""
        while True:
            with self._kernel() as run:
                if self._run_cells(run, cells, seconds):
                    yield run
                    return

    def _run_cells(self, run: Run, cells: list[Cell], seconds: Mapping[str, float | None]) -> bool:
        code = [cell for cell in cells if cell.is_code]
        for cell in tqdm(code, desc="Running", unit="cell", leave=False, disable=None):
            source = self._scratch.with_local_paths(marked(cell, run.sites))
            try:
                run.execute(f"{PROBE}.enter({cell.name!r})", _PROBE_SECONDS)
                error = self._lost.get(cell.name) or run.execute(source, seconds[cell.name])
            except _KernelLostError as loss:
                if cell.name in self._lost:
                    raise RunError(f"The notebook cannot get past {cell.name}: {loss}.") from None
                self._lost[cell.name] = str(loss)
                return False
            if error:
                error = error.replace(f"{self._scratch.folder}/", "")
                run.failures[cell.name] = error.replace(str(self._scratch.root), "")
        return True

    @contextlib.contextmanager
    def _kernel(self) -> Iterator[Run]:
        self._scratch.reset()
        specs = KernelSpecManager(kernel_dirs=[str(self._folder / "kernels")])
        manager = AsyncKernelManager(kernel_name="user", kernel_spec_manager=specs)
        manager.connection_file = str(self._folder / "connection.json")
        # Files in a private folder, and no port for others to find.
        manager.transport, manager.ip = "ipc", str(self._folder / "ipc")
        client = _Client(nbformat.v4.new_notebook(), manager, allow_errors=True)
        client.shutdown_kernel, client.log.disabled = "immediate", True
        # If a timeout raised, the cell's reader would live on and take later cells' messages.
        client.interrupt_on_timeout, client.error_on_timeout = True, {"ename": OUT_OF_TIME}
        client.on_cell_executed = client.note_timeout
        paths = {"PATH": Path(self._python).parent, "PYTHONPATH": self._folder / "lib"}
        environ = os.environ | _SETTINGS | _OFFLINE
        environ["HOME"] = str(self._scratch.place_of(Path.home().resolve()))
        environ["TMPDIR"] = environ["JOBLIB_TEMP_FOLDER"] = str(self._folder / "tmp")
        for key, path in paths.items():
            environ[key] = os.pathsep.join(filter(None, [str(path), environ.get(key)]))
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with client.setup_kernel(cwd=self._scratch.folder, env=environ, cleanup_kc=True, **streams):
            run, file = Run(client, self._folder), str(self._scratch.folder / self._name)
            if error := run.execute(f"{PROBE}.start(globals(), {file!r})", _PROBE_SECONDS):
                raise ConfigError(f"python: {self._python} cannot run the notebook: {error}.")
            yield run


def _checked(python: str | None) -> str:
    if (found := shutil.which(Path(python or sys.executable).expanduser())) is None:
        raise ConfigError(f"python: there is no program {python}.")
    found = str(Path(found).absolute())  # not resolved: that would leave a virtual environment
    check = "import importlib.util as u; exit(not all(map(u.find_spec, ['ipykernel', 'sklearn'])))"
    if subprocess.run([found, "-c", check], capture_output=True, input=b"").returncode:
        raise ConfigError(
            f"python: {found} lacks a package. Run: {found} -m pip install ipykernel scikit-learn"
        )
    return found
