"""`conf/collector`: playing the policy in the training envs, in this process or another."""
