"""A task against plain `mj_step`, over small generated models and edits to them."""

import copy
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pipeline
from pipeline.artifacts.checkpoints import portable
from pipeline.envs.mujoco.task import batched
from pipeline.envs.mujoco.task_state import TaskState

FIELDS = ["qpos", "qvel", "act", "xpos", "sensordata", "subtree_linvel", "subtree_angmom"]
FIELDS += ["energy", "cacc", "cfrc_int", "cfrc_ext"]
EDITS = {  # an element of a field, and a usual value for it
    "opt.gravity": (2, -6.0),
    "opt.timestep": ((), 0.004),
    "opt.density": ((), 30.0),
    "body_mass": (2, 3.0),
    "body_gravcomp": (3, 0.5),
    "body_pos": ((1, 2), 0.01),
    "geom_size": ((2, 0), 0.06),
    "geom_friction": ((2, 0), 0.3),
    "dof_armature": (6, 0.1),
}
ROWS, STEPS = 3, 6


@st.composite
def models(draw):
    def maybe(text):
        return text if draw(st.booleans()) else ""

    sleep = maybe('<flag sleep="enable"/>')
    integrator = draw(st.sampled_from(["Euler", "implicitfast", *([] if sleep else ["RK4"])]))
    joint = draw(st.sampled_from(["hinge", "slide"]))
    tendon = '<tendon><spatial stiffness="20" springlength=".1">{}</spatial></tendon>'
    keyframe = '<keyframe><key name="home" ctrl=".3" mpos="0 .6 .45"/></keyframe>'
    return f"""<mujoco>
    <option timestep=".005" integrator="{integrator}" sleep_tolerance=".05">{sleep}</option>
    <worldbody><geom type="plane" size="2 2 .1"/><site name="hook" pos="0 1 1"/>
      <body pos="0 0 0"><geom type="box" size=".2 .2 .01"/></body>
      <body pos="0 0 .06"><freejoint/><geom name="box" type="box" size=".05 .05 .05"/></body>
      <body name="arm" pos="0 .6 .5"><joint name="j" type="{joint}" axis="0 1 0" damping=".1"/>
        <geom type="capsule" size=".02" fromto="0 0 0 .3 0 0"/><site name="tip" pos=".3 0 0"/>
        {maybe('<body pos=".3 0 0"><joint axis="1 0 0"/><geom size=".03" pos="0 .1 0"/></body>')}
      </body>
      <body name="mark" mocap="true" pos="0 .6 .5"/>
    </worldbody>
    {maybe(tendon.format('<site site="hook"/><site site="tip"/>'))}
    <equality>{maybe('<connect body1="arm" body2="mark" anchor=".1 0 0" solref=".1 1"/>')}
    </equality>
    <actuator><general joint="j" ctrlrange="-1 1" {maybe('dyntype="filter" dynprm=".05"')}/>
    </actuator><sensor><jointvel joint="j"/>{maybe('<accelerometer site="tip"/>')}</sensor>
    {maybe(keyframe)}</mujoco>"""


places = st.sampled_from(["setup", "call", "reset_state", "reset_state by row", "act by row"])


def assign(model, name, scale):
    index, value = EDITS[name]
    if index == ():
        setattr(model.opt, name[4:], value * scale)
    else:
        getattr(model.opt if "." in name else model, name.removeprefix("opt."))[index] = (
            value * scale
        )


class Edited(pipeline.MujocoTask):
    frame_skip = 4
    edits = None
    contact_sensor_geoms = ("box",)

    def edit_model(self, spec):
        spec.joint("j").stiffness[0] = 0.5

    def named(self, place):
        return [name for name, chosen in self.edits.items() if chosen == place]

    def assign_row(self, sim, name, row, scale):
        index, value = EDITS[name]
        sim.expand(name)[(row, *np.atleast_1d(index).astype(int))] = value * scale

    def setup(self, sim):
        for name in self.named("setup"):
            assign(self.model, name, 1)

    def call(self):
        for name in self.named("call"):
            assign(self.model, name, 1)

    def reset_state(self, sim, row, rng):
        scale = rng.uniform(0.8, 1.2)
        sim.mocap_pos[row, 0, 0] = scale - 1
        for name in self.named("reset_state"):
            assign(self.model, name, scale)
        for name in self.named("reset_state by row"):
            self.assign_row(sim, name, row, scale)

    def act(self, sim, action):
        super().act(sim, action)
        for name in self.named("act by row"):
            for row in range(sim.nsim):
                self.assign_row(sim, name, row, 1 + 0.1 * action[row, 0])

    def observe(self, sim):
        parts = [sim.bind(name).reshape(sim.nsim, -1) for name in FIELDS]
        return np.concatenate(parts, axis=1)

    def reward(self, sim, action):
        return {"time": np.zeros(sim.nsim) + self.dt, "none": np.zeros(sim.nsim)}


class Plain:
    """One simulation, in the way that MuJoCo's manual gives."""

    def __init__(self, xml, edits):
        xml = xml.replace('damping=".1"', 'damping=".1" stiffness=".5"')
        xml = xml.replace(
            "</sensor>", '<contact geom2="box" data="force" reduce="netforce"/></sensor>'
        )
        self.model, self.edits = mujoco.MjModel.from_xml_string(xml), edits
        self.model.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_ENERGY
        self.first, self.data = copy.copy(self.model), mujoco.MjData(self.model)
        self.edit(["setup"], 1)

    def edit(self, places, scale):
        for name, place in self.edits.items():
            if place in places:
                assign(self.model, name, scale)
        ratio = self.model.body_mass[2] / self.first.body_mass[2]
        self.model.body_inertia[2] = ratio * self.first.body_inertia[2]
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))

    def reset(self, seed):
        scale = np.random.default_rng(seed).uniform(0.8, 1.2)
        self.edit(["reset_state", "reset_state by row"], scale)
        mujoco.mj_resetData(self.model, self.data)
        if self.model.nkey:
            mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        self.data.mocap_pos[0, 0] = scale - 1
        mujoco.mj_forward(self.model, self.data)
        return self.observe()

    def step(self, action):
        self.edit(["act by row"], 1 + 0.1 * action[0])
        self.data.ctrl = 0.3 + 0.5 * action if self.model.nkey else action
        mujoco.mj_step(self.model, self.data, 4)
        return self.observe()

    def observe(self):
        data = copy.copy(self.data)
        mujoco.mj_subtreeVel(self.model, data)
        mujoco.mj_rnePostConstraint(self.model, data)
        return np.concatenate([getattr(data, name).ravel() for name in FIELDS])


def make(xml, edits, count, threads):
    with tempfile.TemporaryDirectory() as folder, batched(Edited, count, threads):
        (path := Path(folder, "model.xml")).write_text(xml)
        options = {"keyframe": "home", "action_scale": 0.5} if "<key " in xml else {}
        return Edited(xml_file=str(path), edits=edits, **options)


def resumed(task, state, *arguments):
    """A new task in its place. If it says that it is not exact, the old one goes on."""
    saved = state.state_dict()
    portable(saved, "the task")
    new = make(*arguments)
    if (new_state := TaskState(new)).load_state_dict(saved):
        assert "sleep=" in arguments[0] and {"call", "act by row"} & set(task.edits.values())
        return task, state
    return new, new_state


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(models(), st.dictionaries(st.sampled_from(list(EDITS)), places, max_size=4), st.data())
def test_batched_single_and_resumed_tasks_equal_plain_mujoco(xml, edits, data):
    arguments = xml, edits, ROWS, data.draw(st.integers(1, 3))
    batch, single, rows = make(*arguments), make(xml, edits, 1, 1), np.arange(ROWS)
    state, plain = TaskState(batch), [Plain(xml, edits) for _ in rows]
    rng, resume_at = np.random.default_rng(0), data.draw(st.integers(1, 2 * STEPS - 1))
    for step in range(2 * STEPS):
        if step == resume_at:
            batch, state = resumed(batch, state, *arguments)
        if step % STEPS == 0:  # the last simulation goes on meanwhile
            begun = rows[:-1] if step else rows
            batch._begin_episodes(begun, [np.random.default_rng(step + row) for row in begun])
            expected = [plain[row].reset(step + row) for row in begun]
            np.testing.assert_array_equal(batch._observe()[begun], expected)
            np.testing.assert_array_equal(single.reset(seed=step)[0], expected[0])
        if step == 2:
            batch.call()
            single.call()
            for simulation in plain:
                simulation.edit(["call"], 1)
        action = rng.uniform(-1, 1, (ROWS, 1))
        outcome = batch._advance(action, rows, data.draw(st.integers(1, 3)))
        expected = [plain[row].step(action[row]) for row in rows]
        np.testing.assert_array_equal(outcome.observation, expected)
        np.testing.assert_array_equal(single.step(action[0])[0], expected[0])
        assert outcome.reward.tolist() == [4 * one.model.opt.timestep for one in plain]
