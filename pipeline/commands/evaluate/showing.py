"""Episodes for people to look at: in a video file, or in a window."""

import contextlib
import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from pipeline.commands.evaluate import display
from pipeline.commands.evaluate.player import Player
from pipeline.commands.evaluate.video import Video
from pipeline.commands.evaluate.window import Closable, SeenEnoughError
from pipeline.envs.episode_info import FAILED_KEY
from pipeline.envs.source import EnvSource, attributed_to
from pipeline.errors import ConfigError, missing_extra

_DEFAULT_FPS = 30
_FLOOR_GROWTH = 20
_FOLLOWING_CAMERAS = "track", "tracking"  # Gymnasium's name, and MuJoCo Menagerie's
# The user has placed the camera, or the agent may be observing through it.
_OWN_VIEW = {"camera_id", "camera_name", "default_camera_config", "render_mode"}


class _Camera(gym.Wrapper):
    """Draws only the steps that the video has room for, as drawing is the slow part."""

    def __init__(self, env: gym.Env, video: Video, stride: int, max_seconds: float) -> None:
        super().__init__(env)
        self._video, self._stride, self._max_seconds = video, stride, max_seconds
        self._steps = 0

    def step(self, action: Any) -> Any:
        result = super().step(action)
        # After a blow-up, the pose is not one that the agent reached.
        if self._steps % self._stride == 0 and not (result[-1] or {}).get(FAILED_KEY):
            try:
                self._video.add(self.env.render())
            except gym.error.DependencyNotInstalled:
                raise missing_extra("Drawing this env", "video") from None
        self._steps += 1
        if self._video.seconds >= self._max_seconds:
            raise SeenEnoughError
        return result


def record(player: Player, path: Path, n_episode: int, max_seconds: float | None) -> float:
    """Returns the length of the video, which runs at the env's own speed."""
    source, fps, is_mujoco = _drawing(player, "rgb_array")
    if is_mujoco:
        display.choose_mujoco_backend()
    stride = math.ceil(fps / Video.max_fps(path))
    with Video(path, fps / stride) as video, contextlib.suppress(SeenEnoughError):
        camera = functools.partial(
            _Camera, video=video, stride=stride, max_seconds=max_seconds or math.inf
        )
        player.play_in(replace(source, wrappers=(*source.wrappers, camera)), n_episode)
    return video.seconds


def watch(player: Player, n_episode: int) -> None:
    source = _drawing(player, "human")[0]
    with contextlib.suppress(SeenEnoughError):
        player.play_in(replace(source, wrappers=(*source.wrappers, Closable)), n_episode)


def _drawing(player: Player, mode: str) -> tuple[EnvSource, float, bool]:
    """The source of envs that draw in `mode`, their frame rate, and whether MuJoCo draws them."""
    display.quieten_pygame()
    source = player.source
    if source.spec.entry_point is None:
        raise ConfigError(f"{player.env_id} has only a vector entry point, so it cannot be shown.")
    with attributed_to(player.env_id, "construction"), contextlib.closing(source.make()) as env:
        metadata, is_mujoco = env.metadata, hasattr(env.unwrapped, "mujoco_renderer")
    # Gymnasium makes a window for an env that can only return its frames.
    if not {mode, "rgb_array"} & set(metadata.get("render_modes", ())):
        raise ConfigError(
            f"{player.env_id} cannot be shown: its metadata['render_modes'] has no '{mode}'."
        )
    if is_mujoco and not _OWN_VIEW & source.kwargs.keys():
        source = replace(source, wrappers=(_follow_the_body, *source.wrappers))
    source = replace(source, kwargs=source.kwargs | {"render_mode": mode})
    return source, metadata.get("render_fps") or _DEFAULT_FPS, is_mujoco


def _follow_the_body(env: Any) -> gym.Env:
    """Gymnasium's default camera stands still, and a good runner leaves the picture at once."""
    import mujoco

    renderer = env.unwrapped.mujoco_renderer
    names = [renderer.model.camera(index).name for index in range(renderer.model.ncam)]
    if following := [name for name in _FOLLOWING_CAMERAS if name in names]:
        camera = names.index(following[0])
        renderer.camera_id = camera
        renderer.default_cam_config = {
            "type": mujoco.mjtCamera.mjCAMERA_FIXED,
            "fixedcamid": camera,
        }
    # It would also run off the drawn floor. A plane's size plays no part in the physics.
    model = renderer.model
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    model.geom_size[planes, :2] *= _FLOOR_GROWTH
    for material in set(model.geom_matid[planes]) - {-1}:
        if not model.mat_texuniform[material]:
            model.mat_texrepeat[material] *= _FLOOR_GROWTH
    return env
