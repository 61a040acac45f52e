# Later entries win: a tuned file beats the groups, an experiment both, and the command line all.
defaults:
  - _self_
  - env_manager: subprocess
  - collector: sample
  - learner: default
  - evaluator: default
  - model: mlp
  - runner: serial
  - env: ant
  - policy: ppo
  - optional tuned: ${policy}/${env}
  - reward_model: none
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
device: auto  # auto, cpu, cuda or cuda:N
max_env_step: 1_000_000  # rounds up to whole rollouts
max_wall_seconds: null  # ends the run too, counting the time before any resume
resume: null  # a run folder to continue
init_from: null  # a run folder whose best weights and normalisers a new run starts from
callbacks: []  # your own code, called as the run goes: [{_target_: my_module.MyCallback}]
# Where metrics go besides metrics.jsonl; also wandb and mlflow. Yours: {_target_: my_module.MyWriter}
loggers: [tensorboard, progress, curve]
checkpoint:
  every_env_steps: 100_000
  every_seconds: 300  # also save this often, so that a kill costs a slow env no more than this
  keep_every_env_steps: null  # also keep the agent this often, as checkpoints/step_N.pt

hydra:
  # Hydra must write nothing into a run folder before we have checked that it is free.
  output_subdir: null
  run:
    dir: runs/${hydra:runtime.choices.env}_${hydra:runtime.choices.policy}_${launch_id:}
  sweep:
    dir: multirun/${launch_id:}
