"""`conf/model`: encoders, action distributions, the actor-critic and the Q network."""
