"""Making any quadruped's model ready for the task: its servos, a floor, and what collides."""

from collections.abc import Iterator, Sequence

import mujoco
import numpy as np

from pipeline.errors import EnvError

_FREE = mujoco.mjtJoint.mjJNT_FREE
_HINGE = mujoco.mjtJoint.mjJNT_HINGE


def require_quadruped(
    spec: mujoco.MjSpec, xml_file: str, feet: Sequence[str], keyframe: str
) -> None:
    """Raise an error that lists all that the model lacks."""
    if missing := list(_missing_parts(spec, feet, keyframe)):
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
    if len(feet) != 4 or not set(feet) <= set(geoms):
        likely = [name for name in geoms if "foot" in name.lower()]
        hint = f" (it has {', '.join(likely)})" if likely else ""
        yield (
            f"four geoms for its feet, named {', '.join(feet)}, or their names in env.kwargs.feet: "
            f"front right, front left, rear right, rear left{hint}"
        )
    if keyframe not in [key.name for key in spec.keys]:
        yield f"a keyframe '{keyframe}' in which it stands, or its name in env.kwargs.keyframe"


def use_servos(spec: mujoco.MjSpec, stiffness: float, damping: float) -> None:
    """Turn every actuator into a PD servo with the torque limit that it had."""
    for actuator in spec.actuators:
        gear = actuator.gear[0]
        is_motor = actuator.biastype == mujoco.mjtBias.mjBIAS_NONE
        if is_motor and not actuator.forcerange.any():
            actuator.forcerange = actuator.gainprm[0] * actuator.ctrlrange
        actuator.forcerange = np.sort(gear * actuator.forcerange)
        actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_AUTO
        actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator.gear[0] = 1
        actuator.set_to_position(kp=stiffness, kv=damping)
    for key in spec.keys:
        key.ctrl = []  # they may have been torques; without them, the servos aim at the pose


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
