"""From a task's XML file to its model: edits, contact sensors and the keyframe."""

from collections.abc import Callable, Sequence
from pathlib import Path

import mujoco
import numpy as np

from pipeline.envs.adapters.mujoco import take_over_warnings
from pipeline.errors import EnvError, suggest

NO_KEYFRAME = -1
# The parameters of a contact sensor: what it reports, how it reduces contacts, and to how many.
_NET_FORCE = [1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value, 3, 1]


def load_model(xml_file: str, edit: Callable[[mujoco.MjSpec], None]) -> mujoco.MjModel:
    """Parse the file, let `edit` change it, and compile it."""
    take_over_warnings()
    try:
        spec = _parse(Path(xml_file).expanduser())
    except (ValueError, OSError) as error:
        raise EnvError(f"MuJoCo cannot load {xml_file}. {error}".strip()) from None
    edit(spec)
    try:
        return spec.compile()
    except ValueError as error:
        raise EnvError(f"MuJoCo cannot load {xml_file}. {error}".strip()) from None


def _parse(path: Path) -> mujoco.MjSpec:
    if path.suffix == ".xml":
        return mujoco.MjSpec.from_file(str(path))
    alias = f"{path}.xml"  # MuJoCo chooses its parser by the extension
    return mujoco.MjSpec.from_file(alias, include={alias: path.read_bytes()})


def add_contact_sensors(spec: mujoco.MjSpec, geoms: Sequence[str]) -> None:
    """Append a sensor of the net contact force on each geom, so that they end `sensordata`."""
    if isinstance(geoms, str):
        raise EnvError(f"contact_geoms must be a list of names, such as ['{geoms}'].")
    names = [geom.name for geom in spec.geoms if geom.name]
    for geom in geoms:
        if geom not in names:
            raise EnvError(f"contact_geoms: the model has no geom '{geom}'. {suggest(geom, names)}")
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            reftype=mujoco.mjtObj.mjOBJ_GEOM,
            refname=geom,
            intprm=_NET_FORCE,
        )


def find_keyframe(model: mujoco.MjModel, keyframe: str | int | None) -> int:
    """Return the index of a keyframe that is given by its name or its index."""
    if keyframe is None:
        return NO_KEYFRAME
    names = [model.key(index).name for index in range(model.nkey)]
    if keyframe in names:
        return names.index(keyframe)
    if isinstance(keyframe, int) and 0 <= keyframe < model.nkey:
        return keyframe
    known = ", ".join(name or str(index) for index, name in enumerate(names)) or "none"
    raise EnvError(f"keyframe: the model has no keyframe {keyframe!r}. It has {known}.")


def holding_controls(model: mujoco.MjModel, keyframe: int) -> np.ndarray:
    """Return the keyframe's controls. If it gives none, position servos aim at its pose."""
    if model.key_ctrl[keyframe].any():
        return model.key_ctrl[keyframe].copy()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, keyframe)
    mujoco.mj_fwdPosition(model, data)
    has_bias = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    is_servo = has_bias & (model.actuator_biasprm[:, 1] == -model.actuator_gainprm[:, 0])
    return np.where(is_servo, data.actuator_length, 0.0)
