<mujoco>
  <option timestep="0.02"/>
  <worldbody>
    <body name="cart">
      <joint type="slide" axis="1 0 0"/>
      <geom size="0.1" mass="1"/>
      <site name="push"/>
    </body>
  </worldbody>
  <actuator><motor site="push" gear="1 0 0 0 0 0" ctrlrange="-2 2"/></actuator>
</mujoco>
