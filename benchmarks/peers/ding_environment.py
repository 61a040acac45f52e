"""DI-engine's own virtual environment: it needs NumPy 1 and an old Gym."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

# Its pins on setuptools and flask cannot be met beside our torch, so we list what it imports.
NEEDS = """
    numpy<2 gym==0.25.1 yapf==0.29.0 DI-treetensor DI-toolkit trueskill tensorboardX wandb
    matplotlib easydict pyyaml enum-tools cloudpickle hickle tabulate click flask==2.0.3
    werkzeug==2.0.3 requests responses URLObject pynng sniffio redis mpire einops imageio pytz
"""


def ding_python(folder: Path) -> Path:
    """Makes it on first use, with the same torch, Gymnasium and MuJoCo as ours."""
    python, done = folder.absolute() / "bin" / "python", folder / "installed"
    if not done.exists():
        versions = {
            name: importlib.metadata.version(name) for name in ("torch", "gymnasium", "mujoco")
        }
        ours = [f"{name}=={version.partition('+')[0]}" for name, version in versions.items()]
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *ours, *NEEDS.split()], check=True)
        subprocess.run([*install, "--no-deps", "DI-engine==0.5.3"], check=True)
        done.touch()
    return python
