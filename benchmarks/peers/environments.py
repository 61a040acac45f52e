"""Virtual environments for the peers whose pins cannot be met beside ours."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

# Each peer is installed without its pins, which would replace our torch, beside what it imports.
PEERS = {
    "ding": (
        "DI-engine==0.5.3",
        """
        numpy<2 gym==0.25.1 yapf==0.29.0 DI-treetensor DI-toolkit trueskill tensorboardX wandb
        matplotlib easydict pyyaml enum-tools cloudpickle hickle tabulate click flask==2.0.3
        werkzeug==2.0.3 requests responses URLObject pynng sniffio redis mpire einops imageio pytz
        """,
    ),
    "rl_games": (
        "rl_games==1.6.5",
        "envpool==1.2.5 gym pyyaml psutil setproctitle tensorboard tensorboardX watchdog",
    ),
    "sbx": ("sbx-rl", "stable-baselines3 jax flax optax tfp-nightly rich tqdm imageio"),
    "sample_factory": (
        "sample-factory==2.1.1",
        """
        envpool==1.2.5 numpy<2 colorlog faster-fifo opencv-python-headless<4.12 pandas psutil
        signal-slot-mp tensorboard tensorboardX threadpoolctl huggingface-hub
        """,
    ),
}


def peer_python(name: str, parent: Path) -> Path:
    """Makes it on first use, with the same torch, Gymnasium and MuJoCo as ours."""
    folder, (package, needs) = parent.absolute() / name, PEERS[name]
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        versions = {
            lib: importlib.metadata.version(lib) for lib in ("torch", "gymnasium", "mujoco")
        }
        ours = [f"{lib}=={version.partition('+')[0]}" for lib, version in versions.items()]
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *ours, *needs.split()], check=True)
        subprocess.run([*install, "--no-deps", package], check=True)
        done.touch()
    return python
