# Collects the next rollout in another process while learning from this one.
type: parallel
