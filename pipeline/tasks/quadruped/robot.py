"""Making any quadruped's model ready for the task: its servos, a floor, and what collides."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from pipeline.errors import EnvError

_FREE = mujoco.mjtJoint.mjJNT_FREE
_HINGE = mujoco.mjtJoint.mjJNT_HINGE
_SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE


def require_quadruped(
    spec: mujoco.MjSpec, xml_file: str, feet: Sequence[str], keyframe: str
) -> None:
    """Raise an error that lists all that the model lacks."""
    _refuse(xml_file, list(_missing_parts(spec, feet, keyframe)))


def require_standing(
    model: mujoco.MjModel, xml_file: str, feet: Sequence[str], keyframe: str
) -> None:
    """Raise an error if the keyframe is not the stance that the reward takes it for."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key(keyframe).id)
    mujoco.mj_kinematics(model, data)
    _refuse(xml_file, list(_faults_of_stance(model, data, feet, keyframe)))


def _refuse(xml_file: str, missing: list[str]) -> None:
    if missing:
        lines = "".join(f"\n- {part}" for part in missing)
        raise EnvError(f"{xml_file} does not fit the quadruped task. It needs:{lines}")


def _missing_parts(spec: mujoco.MjSpec, feet: Sequence[str], keyframe: str) -> Iterator[str]:
    kinds = [joint.type for joint in spec.joints]
    if kinds[:1] != [_FREE] or any(kind != _HINGE for kind in kinds[1:]):
        yield "a <freejoint/> in the trunk as its first joint, and only hinges after that"
    driven = [actuator.target for actuator in spec.actuators]
    hinges = [joint.name for joint in spec.joints if joint.type == _HINGE]
    if not hinges or sorted(driven) != sorted(hinges):
        yield (
            f"one actuator for each hinge, such as a <motor> (it has {len(driven)} actuators and "
            f"{len(hinges)} hinges)"
        )
    geoms = [geom.name for geom in spec.geoms if geom.name]
    if len(feet) != 4 or len(set(feet)) != 4 or not set(feet) <= set(geoms):
        likely = [name for name in geoms if "foot" in name.lower()]
        hint = f" (it has {', '.join(likely)})" if likely else ""
        yield (
            f"four geoms for its feet, named {', '.join(feet)}, or their names in env.kwargs.feet: "
            f"front right, front left, rear right, rear left{hint}"
        )
    elif others := [name for name in feet if spec.geom(name).type != _SPHERE]:
        yield f"spheres for its feet, which these are not: {', '.join(others)}"
    if keyframe not in [key.name for key in spec.keys]:
        yield f"a keyframe '{keyframe}' in which it stands, or its name in env.kwargs.keyframe"


def _faults_of_stance(
    model: mujoco.MjModel, data: mujoco.MjData, feet: Sequence[str], keyframe: str
) -> Iterator[str]:
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    are_level = data.geom_xmat[:, 8] > 0.9999
    if not (planes & are_level & (np.abs(data.geom_xpos[:, 2]) < 1e-3)).any():
        yield "a level floor at z = 0, or no floor"
    ids = [model.geom(name).id for name in feet]
    gap = np.abs(data.geom_xpos[ids, 2] - model.geom_size[ids, 0]).max()
    if gap > 0.25 * data.qpos[2]:
        yield f"its feet at z = 0 in the keyframe '{keyframe}' (one is {gap:.2f} m away)"
    axes = data.xmat[model.jnt_bodyid[0]].reshape(3, 3)
    if axes[2, 2] < 0.9:
        yield f"a trunk whose z axis points up in the keyframe '{keyframe}'"
        return
    # The trot pairs the first foot with the last, and the second with the third.
    places = data.geom_xpos[ids] @ axes[:, :2]
    sides = np.sign(places - places.mean(axis=0))
    if (sides != -sides[::-1]).any():
        yield "env.kwargs.feet in the order front right, front left, rear right, rear left"


def use_servos(spec: mujoco.MjSpec, stiffness: float, damping: float) -> None:
    """Turn every actuator into a PD servo with the torque limit that it had."""
    for actuator in spec.actuators:
        gear = actuator.gear[0]
        is_motor = actuator.biastype == mujoco.mjtBias.mjBIAS_NONE
        if is_motor and actuator.ctrlrange.any():
            limits = np.sort(actuator.gainprm[0] * actuator.ctrlrange)
            if actuator.forcerange.any():
                limits = limits.clip(*actuator.forcerange)
            actuator.forcerange = limits
        actuator.forcerange = np.sort(gear * actuator.forcerange)
        actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_AUTO
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.actrange = [0, 0]
        actuator.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.gear[0] = 1
        actuator.set_to_position(kp=stiffness, kv=damping)
    for key in spec.keys:
        key.ctrl = []  # they may have been torques; without them, the servos aim at the pose
        key.act = []


def put_on_floor(spec: mujoco.MjSpec, feet: Sequence[str]) -> None:
    """Let the robot collide with the floor and not with itself. Add a floor if there is none."""
    for body in spec.bodies[1:]:
        for geom in body.geoms:
            if geom.contype or geom.conaffinity or geom.name in feet:
                geom.contype = 0
                geom.conaffinity = 1
    planes = [geom for geom in spec.worldbody.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    floors = planes or [_add_floor(spec)]
    for floor in floors:
        floor.contype = 1
    for foot in map(spec.geom, feet):
        foot.condim = 3
        foot.priority = 1 + max(floor.priority for floor in floors)  # so that its friction holds


def _add_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    spec.add_texture(
        name="floor_tiles",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.85, 0.85, 0.82],
        rgb2=[0.7, 0.72, 0.72],
        width=64,
        height=64,
    )
    material = spec.add_material(name="floor_tiles", texrepeat=[2, 2], texuniform=True)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "floor_tiles"
    return spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], rgba=[1, 1, 1, 1], material="floor_tiles"
    )
