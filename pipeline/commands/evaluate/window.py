"""Noticing that the user has closed an env's window."""

import sys
from typing import Any

import gymnasium as gym

from pipeline.errors import PacelineError


class SeenEnoughError(PacelineError):
    """Ends the episode. Env managers let our own errors through as they are."""


class Closable(gym.Wrapper):
    """Gymnasium's pygame windows ignore their close button, and its MuJoCo windows crash on it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._hooked = self._closed = False

    def step(self, action: Any) -> Any:
        viewer = getattr(getattr(self.unwrapped, "mujoco_renderer", None), "viewer", None)
        if viewer is not None and not self._hooked:
            self._hook(viewer.window)
        pygame = sys.modules.get("pygame")
        if self._closed or (
            pygame and pygame.display.get_init() and pygame.event.peek(pygame.QUIT)
        ):
            raise SeenEnoughError
        return super().step(action)

    def _hook(self, window: Any) -> None:
        import glfw

        def on_close(_: Any) -> None:
            glfw.set_window_should_close(window, False)
            self._closed = True

        def on_key(_: Any, key: int, *details: int) -> None:
            if key == glfw.KEY_ESCAPE:
                self._closed = True
            else:
                on_other_key(window, key, *details)

        glfw.set_window_close_callback(window, on_close)
        on_other_key: Any = glfw.set_key_callback(window, on_key)
        self._hooked = True
