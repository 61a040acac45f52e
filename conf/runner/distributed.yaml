# Under torchrun: the ranks divide the envs and each minibatch among them.
type: distributed
timeout_seconds: 300  # the longest wait for another rank, its evaluations included
