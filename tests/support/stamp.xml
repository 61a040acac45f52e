<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <camera name="tracking" pos="0 -2 0.5" xyaxes="1 0 0 0 0 1"/>
    <camera name="above" pos="0 0 3"/>
    <body name="ball" pos="0 0 1">
      <joint name="drop" type="slide" axis="0 0 1"/>
      <geom name="ball" size="0.1" mass="2"/>
    </body>
    <body name="arm" pos="1 0 1">
      <joint name="turn" axis="0 0 1" damping="1"/>
      <geom name="arm" size="0.1" mass="1"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="turn" kp="10" ctrlrange="-3 3"/>
    <motor joint="drop" ctrlrange="-5 5"/>
  </actuator>
  <sensor><jointpos joint="turn"/></sensor>
  <keyframe>
    <key name="home" qpos="-0.9 0.7"/>
    <key name="pressing" qpos="-0.9 0.7" ctrl="0.2 -3"/>
  </keyframe>
</mujoco>
