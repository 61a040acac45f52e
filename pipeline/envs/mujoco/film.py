"""Drawing a task's first simulation, with its model as it is now."""

from typing import Any

import mujoco
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from pipeline.envs.mujoco.model_watch import read_field, write_field
from pipeline.envs.mujoco.task_simulations import TaskSimulations
from pipeline.errors import EnvError


class Film:
    """The options are those of Gymnasium's MuJoCo envs. The model has the default size."""

    def __init__(
        self,
        sim: TaskSimulations,
        width: int | None = None,
        height: int | None = None,
        camera_name: str | None = None,
        camera_id: int | None = None,
        default_camera_config: dict[str, Any] | None = None,
    ) -> None:
        self._sim = sim
        model = sim.get_model(0)
        _require_camera(model, camera_name, camera_id)
        self.renderer = MujocoRenderer(
            model,
            mujoco.MjData(model),
            default_camera_config,
            width=width or model.vis.global_.offwidth,
            height=height or model.vis.global_.offheight,
            camera_id=camera_id,
            camera_name=camera_name,
        )
        self._asset_changes = sim.asset_changes

    def render(self, mode: str | None) -> Any:
        sim, model = self._sim, self.renderer.model
        sim.take_edits()
        if sim.varied or sim.models is not None:
            sim.get_model(0, model)
        if sim.asset_changes != self._asset_changes:
            self._asset_changes = sim.asset_changes
            self._load_assets()
        model.vis.global_.offwidth = self.renderer.width
        model.vis.global_.offheight = self.renderer.height
        mujoco.mj_forward(model, sim.get_data(0, self.renderer.data))
        return self.renderer.render(mode)

    def _load_assets(self) -> None:
        model, viewer = self.renderer.model, self.renderer.viewer
        edited = self._sim.edits.assets
        for name in edited:
            write_field(model, name, read_field(self._sim.model, name))
        if viewer is None:
            return
        viewer.make_context_current()
        for prefix, count, upload in (
            ("hfield_", model.nhfield, mujoco.mjr_uploadHField),
            ("mesh_", model.nmesh, mujoco.mjr_uploadMesh),
            ("tex_", model.ntex, mujoco.mjr_uploadTexture),
        ):
            if any(name.startswith(prefix) for name in edited):
                for index in range(count):
                    upload(model, viewer.con, index)


def _require_camera(model: mujoco.MjModel, name: str | None, index: int | None) -> None:
    """Gymnasium would take the free camera in place of one that does not exist."""
    names = [model.camera(camera).name for camera in range(model.ncam)]
    if name is not None and index is not None:
        raise EnvError("Give camera_name or camera_id, but not both.")
    if name is not None and name not in names:
        known = ", ".join(filter(None, names)) or "none with a name"
        raise EnvError(f"camera_name: the model has no camera '{name}'. It has {known}.")
    if index is not None and not -1 <= index < model.ncam:
        raise EnvError(f"camera_id is {index}, but the model has {model.ncam} cameras.")
