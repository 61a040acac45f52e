"""What this machine can draw with, found out before any episode is played."""

import contextlib
import functools
import importlib.util
import os
import subprocess
import sys

import psutil

from pipeline.errors import ConfigError, missing_extra

_PROBE = """
import mujoco
context = mujoco.GLContext(16, 16)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


def require_encoder() -> None:
    if importlib.util.find_spec("imageio_ffmpeg") is None:
        raise missing_extra("video=FILE", "video")


def require_screen() -> None:
    if sys.platform == "linux" and not _has_screen():
        raise ConfigError("window=true needs a display, and there is none. Try video=FILE.mp4.")


def quieten_pygame() -> None:
    """It greets the user, and complains of a missing sound card or screen."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not _has_screen():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


def prepare_to_draw() -> None:
    """Some libraries read MUJOCO_GL as they are imported, before we can tell that they use it."""
    _import_triton_before_mesa()
    if not os.environ.get("MUJOCO_GL") and not _has_screen():
        with contextlib.suppress(ConfigError):  # other envs need no OpenGL
            choose_mujoco_backend()


def choose_mujoco_backend() -> None:
    """Set MUJOCO_GL to a backend that draws off screen. The user's own choice is only checked."""
    if sys.platform != "linux":
        return
    chosen = os.environ.get("MUJOCO_GL")
    candidates = [chosen] if chosen else ["egl", "osmesa"] + ["glfw"] * _has_screen()
    backend = next(filter(_draws, candidates), None)
    if backend is None:
        cause = "neither EGL nor OSMesa works here"
        if chosen:
            cause = f"MUJOCO_GL={chosen} does not work here (unset it to try the others)"
        raise ConfigError(
            f"MuJoCo cannot draw the video: {cause}. On Debian or Ubuntu, run: "
            "sudo apt-get install libosmesa6"
        )
    os.environ["MUJOCO_GL"] = backend


def _import_triton_before_mesa() -> None:
    """Torch's CUDA build imports it for an export, and crashes if Mesa's LLVM came first."""
    if sys.platform != "linux" or importlib.util.find_spec("triton") is None:
        return
    if not any("libLLVM" in region.path for region in psutil.Process().memory_maps()):
        importlib.import_module("triton")


def _has_screen() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@functools.cache
def _draws(backend: str) -> bool:
    """Tried in another process: a bad driver aborts, and OpenGL binds to its first backend."""
    environ = os.environ | {"MUJOCO_GL": backend}
    try:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE], env=environ, capture_output=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return False
    return probe.returncode == 0
