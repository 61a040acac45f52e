"""The two ways in from DI-engine: a config file to convert, or a script's own configs to train."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline import api
from pipeline.commands.import_ding.experiment import translate
from pipeline.commands.import_ding.options import ImportDingOptions
from pipeline.commands.import_ding.reader import read_ding_file
from pipeline.commands.paths import output_file
from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import read_text
from pipeline.errors import ConfigError
from pipeline.system.files import write_atomically
from pipeline.system.messages import logger


def import_ding(options: ImportDingOptions) -> None:
    path = Path(options.file).expanduser()
    found = read_ding_file(path)
    call = {key: value for key, value in found.call.items() if value is not None}
    experiment = translate(found.main_config, found.create_config, call)
    name = Path(options.out).stem
    if (CONF_DIR / f"experiment/{name}.yaml").exists():
        raise ConfigError(f"out: Paceline's own experiment '{name}' would hide it. Rename it.")
    out = output_file(options.out, "out")
    if out.exists() and read_text(out) != experiment.text:
        raise ConfigError(f"out: {out} exists, with other contents. Remove it, or choose another.")
    write_atomically(out, experiment.text.encode())
    print(experiment.report)
    if found.skipped_lines:
        logger.warning(
            f"The __main__ block is not run, so what it does from line {found.skipped_lines[0]} "
            "on is not imported. Give its seed and budget as seed=... max_env_step=..."
        )
    print(f"Wrote {out}. Train with:\n  paceline onpolicy {_arguments_for(out)}")


def serial_pipeline_onpolicy(
    input_cfg: str | Path | Sequence[Mapping[str, Any]],
    seed: int = 0,
    env_setting: None = None,
    model: None = None,
    max_train_iter: int | None = None,
    max_env_step: int | None = None,
) -> dict[str, Any]:
    """Train from `(main_config, create_config)`, or from the path of a file that defines them.

    The arguments are DI-engine's, but `env_setting` and `model` are refused. Returns what
    `pipeline.train` does.
    """
    configs: Any = input_cfg
    if isinstance(configs, str | Path):
        configs = read_ding_file(Path(configs).expanduser())[:2]
    if not (
        isinstance(configs, Sequence)
        and len(configs) == 2
        and all(isinstance(config, Mapping) for config in configs)
    ):
        raise ConfigError("serial_pipeline_onpolicy takes the pair (main_config, create_config).")
    call = {
        "seed": seed,
        "env_setting": env_setting,
        "model": model,
        "max_train_iter": max_train_iter,
        "max_env_step": max_env_step,
    }
    given = {key: value for key, value in call.items() if value is not None}
    with api.as_library():
        experiment = translate(configs[0], configs[1], given)
        logger.info(experiment.report)
        return api.run(replace(experiment.launch, notes=()))


def _arguments_for(out: Path) -> str:
    if out.absolute().parent.name == "experiment":
        folder = out.parent.parent if out.parent.name else Path("..")
        return shlex.join(["--config-dir", str(folder), f"experiment={out.stem}"])
    # Hydra looks for an experiment below `experiment/`, so this one is a level up from there.
    return shlex.join(["--config-dir", str(out.parent), f"experiment=../{out.stem}"])
