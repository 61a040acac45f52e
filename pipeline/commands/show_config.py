"""`--help` and `--cfg job` for the training commands.

Hydra's own would show the files as they are on disk, without inherited recipes or swapped groups.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from pipeline.config.compose import compose
from pipeline.config.layers import SWAPPABLE_GROUPS
from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import dump_yaml

_HELP = """\
Train an agent: paceline onpolicy env=cartpole policy=ppo seed=0
            or: paceline offpolicy env=pendulum policy=sac seed=0
  Your own env: paceline onpolicy env=gym env.id=my_module:MyEnv-v0

Choose from these groups with GROUP=OPTION:

{groups}

The env and the policy choose the other groups and a tuned recipe. Change it with KEY=VALUE:

  max_env_step                    how many env steps to train for, such as 2e6
  max_wall_seconds                also stop after this long
  seed                            the same seed gives the same run
  device                          auto, cpu, cuda or cuda:N
  hydra.run.dir                   the run folder; by default a new one in runs/
  resume                          a run folder to continue
  init_from                       a run folder whose best weights a new run starts from
  env.id                          the Gymnasium id
  +env.kwargs.NAME                an argument for the env's constructor
  env.stop_value                  stop at this score; null never stops early
  env.norm_obs                    standardise the observations
  collector.env_num               how many envs run side by side
  collector.n_sample              env steps between updates, over all envs
  learner.learning_rate           the optimiser's step size
  learner.batch_size              samples in a minibatch
  learner.epoch_per_collect       on-policy: passes over each rollout
  learner.replay_ratio            off-policy: samples trained on for each env step
  policy.discount_factor          gamma; the agent looks about 1 / (1 - gamma) steps ahead
  policy.entropy_weight           on-policy: higher explores for longer
  policy.clip_ratio               PPO: how far one update may move the policy
  model.encoder_hidden_size_list  the widths of the hidden layers, such as [64,64]
  evaluator.every_env_steps       how often to score the agent
  evaluator.n_episode             episodes in each score

  --cfg job                       print every key with the value that it would have; do not train
  -m seed=0,1,2                   run every combination
  --config-dir DIR                add your own group files
  ~tuned                          leave the tuned recipe out

The comments in {conf_dir} say what the other keys mean.
"""


def help_text(config_dir: Path | None) -> str:
    folders = [CONF_DIR] if config_dir is None else [CONF_DIR, config_dir]
    lines = []
    for group in ("env", "policy", *SWAPPABLE_GROUPS, "experiment"):
        options = {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}
        listed = ", ".join(sorted(options))
        label = f"  {group:<13}"
        indent = " " * len(label)
        lines += textwrap.wrap(listed, 100, initial_indent=label, subsequent_indent=indent)
    return _HELP.format(groups="\n".join(lines), conf_dir=CONF_DIR)


def config_text(overrides: Sequence[str], config_dir: Path | None) -> str:
    launch = compose(overrides, config_dir)
    return dump_yaml(launch.stored | {"resume": launch.values["resume"]})
