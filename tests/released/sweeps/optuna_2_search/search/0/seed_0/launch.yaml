choices:
  env_manager: base
  collector: sample
  learner: default
  evaluator: none
  model: mlp
  runner: serial
  env: cartpole
  policy: ppo
  tuned: ppo/cartpole
  experiment: null
versions:
  python: 3.11.7
  paceline: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  gymnasium: 1.4.0
  mujoco: 4.2.0
  hydra-core: 1.3.8
torchrun: null
