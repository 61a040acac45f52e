"""Gymnasium's MuJoCo models use deprecated attributes. MuJoCo would say so, and write a log."""

import contextlib
from collections.abc import Iterator

from pipeline.system.messages import logger


@contextlib.contextmanager
def without_deprecation_warnings() -> Iterator[None]:
    import mujoco

    def unless_deprecation(message: str) -> None:
        if "deprecated" not in message:
            logger.warning(message)

    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(unless_deprecation)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
