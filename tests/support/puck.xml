<mujoco>
  <option timestep="0.01"/>
  <asset><hfield name="hill" nrow="2" ncol="2" size="1 1 1 0.1"/></asset>
  <worldbody>
    <geom type="hfield" hfield="hill" pos="0 0 -2"/>
    <body name="puck">
      <joint name="lift" type="slide" axis="0 0 1"/>
      <geom name="puck" size="0.1" mass="2"/>
    </body>
    <body name="crate" pos="0.5 0.5 -1.9">
      <freejoint/>
      <geom size="0.1"/>
    </body>
  </worldbody>
  <actuator><motor joint="lift" ctrlrange="-1 1"/></actuator>
</mujoco>
