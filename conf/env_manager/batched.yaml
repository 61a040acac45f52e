# Steps Gymnasium's MuJoCo v5 tasks, or a pipeline.MujocoTask, on MuJoCo's native threads.
type: batched
threads: null  # null is one for each core that the learner is not using, if they pay
