"""From a task's XML file to its model: edits, contact sensors and the keyframe."""

from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path

import mujoco
import numpy as np

from pipeline.envs.adapters.mujoco import take_over_warnings
from pipeline.errors import EnvError, suggest

NO_KEYFRAME = -1
# The parameters of a contact sensor: what it reports, how it reduces contacts, and to how many.
_NET_FORCE = [1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value, 3, 1]
_WITH_NAMED_INPUTS = [mujoco.mjtGain.mjGAIN_PID.value, mujoco.mjtGain.mjGAIN_DCMOTOR.value]


def load_model(xml_file: str, edit: Callable[[mujoco.MjSpec], None]) -> mujoco.MjModel:
    """Parse the file, let `edit` change it, and compile it."""
    take_over_warnings()
    path = Path(xml_file).expanduser()
    if not (path.is_absolute() or path.exists()):
        raise EnvError(
            f"MuJoCo cannot load {xml_file}, as the current folder, {Path.cwd()}, has no such "
            "file. To open a run that began in another folder, go to that folder."
        )
    try:
        spec = _parse(path)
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
        raise EnvError(f"contact_sensor_geoms must be a list of names, such as ['{geoms}'].")
    names = [geom.name for geom in spec.geoms if geom.name]
    for geom in geoms:
        if geom not in names:
            advice = suggest(str(geom), names)
            raise EnvError(f"contact_sensor_geoms: the model has no geom '{geom}'. {advice}")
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
    if isinstance(keyframe, str) and keyframe in names:
        return names.index(keyframe)
    if isinstance(keyframe, Integral) and 0 <= int(keyframe) < model.nkey:
        return int(keyframe)
    known = ", ".join(name or str(index) for index, name in enumerate(names)) or "none"
    raise EnvError(f"keyframe: the model has no keyframe {keyframe!r}. It has {known}.")


def holding_controls(model: mujoco.MjModel, keyframe: int) -> np.ndarray:
    """Return the keyframe's controls. If it gives none, position servos aim at its pose."""
    if model.key_ctrl[keyframe].any():
        return model.key_ctrl[keyframe].copy()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, keyframe)
    mujoco.mj_fwdPosition(model, data)
    controls = np.zeros(model.nu)
    for servo in _position_servos(model):
        target = data.actuator_length[model.actuator_outadr[servo]]
        if model.actuator_gaintype[servo] == mujoco.mjtGain.mjGAIN_FIXED:
            bias = model.actuator_biasprm[servo]  # the control that cancels it gives no force
            target = -bias[1] / model.actuator_gainprm[servo, 0] * target
            target -= bias[0] / model.actuator_gainprm[servo, 0]
        controls[model.actuator_ctrladr[servo]] = target
    return controls


def default_scale(model: mujoco.MjModel, controls: np.ndarray) -> np.ndarray:
    """Return the offsets from `controls` that span each range, or 1 for a position servo."""
    reach = np.abs(model.actuator_ctrlrange - controls[:, None]).max(axis=1)
    scale = np.where(model.actuator_ctrllimited, reach, 1.0)
    scale[model.actuator_ctrladr[_position_servos(model)]] = 1
    return scale


def require_scale(model: mujoco.MjModel, scale: object) -> None:
    """Refuse an `action_scale` that is not one finite number, or one for each control."""
    values = np.asarray(scale)
    is_numbers = values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not (is_numbers and values.shape in ((), (model.nu,))):
        raise EnvError(
            f"action_scale must be a number, or one for each of the {model.nu} actuators."
        )


def _position_servos(model: mujoco.MjModel) -> np.ndarray:
    """Return the actuators whose first control is a position to reach."""
    has_spring = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    has_spring &= model.actuator_biasprm[:, 1] < 0
    has_gain = model.actuator_gaintype == mujoco.mjtGain.mjGAIN_FIXED
    has_gain &= model.actuator_gainprm[:, 0] != 0
    takes_speed = model.actuator_dyntype == mujoco.mjtDyn.mjDYN_INTEGRATOR
    has_inputs = np.isin(model.actuator_gaintype, _WITH_NAMED_INPUTS)
    takes_position = model.actuator_ctrlspec & mujoco.mjtCtrlInput.mjINPUT_POS.value != 0
    return np.flatnonzero((has_spring & has_gain & ~takes_speed) | (has_inputs & takes_position))
