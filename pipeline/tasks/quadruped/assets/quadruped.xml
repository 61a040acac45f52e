<!-- A robot of 12.6 kg, with the size and the torques of a Unitree Go1. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <quality shadowsize="1024"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.8 0.87 0.95" rgb2="0.8 0.87 0.95" width="8" height="48"/>
  </asset>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.1"/>
    <geom type="capsule" rgba="0.25 0.27 0.3 1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.85 0.85"/>
      <geom size="0.04" mass="0.65" contype="0" conaffinity="0"/>
    </default>
    <default class="motor">
      <geom type="cylinder" size="0.045 0.02" zaxis="0 1 0" mass="0.7" contype="0" conaffinity="0"/>
    </default>
    <default class="thigh">
      <joint range="-0.7 3.5"/>
      <geom size="0.02" fromto="0 0 0 0 0 -0.21" mass="0.3" rgba="0.9 0.5 0.15 1"/>
    </default>
    <default class="calf">
      <joint range="-2.8 -0.9"/>
      <geom size="0.012" fromto="0 0 0 0 0 -0.19" mass="0.14"/>
    </default>
    <default class="foot">
      <geom type="sphere" size="0.023" pos="0 0 -0.21" mass="0.06" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <light pos="0 -1 3" dir="0 0.3 -1" mode="trackcom" type="directional" diffuse="0.5 0.5 0.5"/>
      <camera name="tracking" pos="0.47 -0.98 0.24" xyaxes="0.9 0.43 0 -0.12 0.25 0.96" mode="trackcom"/>
      <geom type="box" size="0.17 0.08 0.05" mass="4.8" rgba="0.9 0.5 0.15 1"/>
      <geom type="box" size="0.05 0.045 0.04" pos="0.23 0 0.02" mass="0.4" rgba="0.9 0.5 0.15 1"/>
      <body name="FR_hip" pos="0.19 -0.05 0">
        <joint name="FR_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <joint name="FR_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.21">
            <joint name="FR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FL_hip" pos="0.19 0.05 0">
        <joint name="FL_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <joint name="FL_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.21">
            <joint name="FL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FL" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.19 -0.05 0">
        <joint name="RR_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <joint name="RR_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.21">
            <joint name="RR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.19 0.05 0">
        <joint name="RL_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <joint name="RL_thigh" class="thigh"/>
          <geom class="motor"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.21">
            <joint name="RL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RL" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor joint="FR_hip" ctrlrange="-23.7 23.7"/>
    <motor joint="FR_thigh" ctrlrange="-23.7 23.7"/>
    <motor joint="FR_calf" ctrlrange="-35.5 35.5"/>
    <motor joint="FL_hip" ctrlrange="-23.7 23.7"/>
    <motor joint="FL_thigh" ctrlrange="-23.7 23.7"/>
    <motor joint="FL_calf" ctrlrange="-35.5 35.5"/>
    <motor joint="RR_hip" ctrlrange="-23.7 23.7"/>
    <motor joint="RR_thigh" ctrlrange="-23.7 23.7"/>
    <motor joint="RR_calf" ctrlrange="-35.5 35.5"/>
    <motor joint="RL_hip" ctrlrange="-23.7 23.7"/>
    <motor joint="RL_thigh" ctrlrange="-23.7 23.7"/>
    <motor joint="RL_calf" ctrlrange="-35.5 35.5"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.285  1 0 0 0  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"/>
  </keyframe>
</mujoco>
