<mujoco>
  <option timestep="0.01"/>
  <worldbody>
    <body name="block">
      <joint name="rail" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.1 0.1 0.1" mass="2"/>
    </body>
  </worldbody>
  <actuator><motor joint="rail" ctrlrange="-4 4"/></actuator>
  <sensor><jointvel joint="rail"/></sensor>
</mujoco>
