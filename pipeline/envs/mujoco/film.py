"""Drawing a task's first simulation, with its model as it is now."""

from typing import Any

import mujoco
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from pipeline.envs.mujoco.model_watch import read_field, write_field
from pipeline.envs.mujoco.task_simulations import TaskSimulations


class Film:
    def __init__(self, sim: TaskSimulations) -> None:
        self._sim = sim
        model = sim.get_model(0)
        size = model.vis.global_.offwidth, model.vis.global_.offheight
        self.renderer = MujocoRenderer(model, mujoco.MjData(model), None, *size)
        self._asset_changes = sim.asset_changes

    def render(self, mode: str | None) -> Any:
        sim, model = self._sim, self.renderer.model
        sim.take_edits()
        if sim.varied or sim.models is not None:
            sim.get_model(0, model)
        if sim.asset_changes != self._asset_changes:
            self._asset_changes = sim.asset_changes
            self._load_assets()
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
