"""`--help` and `--cfg job` for the training commands.

Hydra's own help takes seconds to list the groups, and its `--cfg` would show the config before
the tuned values of a swapped group have been taken out.
"""

from collections.abc import Sequence
from pathlib import Path

from pipeline.config.compose import GROUPS, compose, known_keys
from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import dump_yaml

_HELP = """\
Train an agent: python -m entry.onpolicy env=ant policy=ppo seed=0
            or: python -m entry.offpolicy env=pong policy=dqn seed=0

Choose from these groups with GROUP=OPTION:

{groups}

Set any of these keys with KEY=VALUE, such as learner.learning_rate=1e-3:

{keys}
resume=DIR          continue a run
hydra.run.dir=DIR   name the run folder
~tuned              leave the tuned file out
-m seed=0,1,2       run every combination
--config-dir DIR    add your own group files
--cfg job           print the config, and do not train
"""


def help_text(overrides: Sequence[str], config_dir: Path | None) -> str:
    folders, lines = [CONF_DIR, *([config_dir] if config_dir else [])], []
    for group in sorted(set(GROUPS) - {"tuned"}):
        options = {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}
        lines.append(f"{group}: {', '.join(sorted(options))}")
    return _HELP.format(groups="\n".join(lines), keys=dump_yaml(known_keys(overrides, config_dir)))


def config_text(overrides: Sequence[str], config_dir: Path | None) -> str:
    launch = compose(overrides, config_dir)
    return dump_yaml(launch.stored | {"resume": launch.values["resume"]})
