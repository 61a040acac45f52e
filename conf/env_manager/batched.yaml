# Steps Ant, HalfCheetah, Hopper, Humanoid or Walker2d (v5) on MuJoCo's native threads.
type: batched
threads: null  # null is one for each core that the learner is not using
