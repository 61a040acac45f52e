"""Cloning epoch by epoch, and writing what a training run would."""

import contextlib
import time
from dataclasses import asdict
from typing import Any

from pipeline.artifacts.checkpoints import read_latest
from pipeline.artifacts.env_function import checked_description, save_description
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.recorder import Recorder
from pipeline.commands.evaluate.command import score_agent
from pipeline.commands.evaluate.options import EvaluateOptions
from pipeline.commands.imitate.options import ImitateOptions
from pipeline.commands.options import python_options
from pipeline.config.launch import Launch
from pipeline.config.stored import require_same_run
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError
from pipeline.imitation.cloner import Cloner, CloneSettings, require_clonable
from pipeline.imitation.demonstrations import Demonstrations
from pipeline.models.build import build_model
from pipeline.models.compute import torch_for_training
from pipeline.runners.progress import Progress
from pipeline.system.messages import logger
from pipeline.system.status import status
from pipeline.system.validation import from_plain


def clone_into(
    folder: RunFolder, launch: Launch, envs: EnvFactory, options: ImitateOptions
) -> dict[str, Any]:
    progress = Progress(time.monotonic())
    config = launch.config
    checkpoint = _checkpoint_to_resume(launch) if folder.resuming else None
    if checkpoint is not None:
        options = from_plain(ImitateOptions, checkpoint["imitation"])
        progress.resume(0, 0, checkpoint["training"]["clock"])
    env_facts = checked_description(launch, envs)
    data = Demonstrations(str(options.data), envs.layout, config.env.id)
    settings = CloneSettings(**{key: getattr(options, key) for key in CloneSettings._fields})
    recorder = Recorder(launch, envs.layout, envs.facts.provenance, folder, [], lambda _: None)

    with torch_for_training(), contextlib.closing(recorder):
        model = build_model(config, envs.layout, config.device)
        model.check_env(config, envs.layout)
        require_clonable(model)
        cloner = Cloner(model, data, settings)
        if checkpoint is None:
            with status("reading the dataset"):
                cloner.fit_inputs()
        else:
            model.load_state_dict(checkpoint["model"])
            cloner.load_state_dict(checkpoint["training"]["cloner"])
        recorder.start(checkpoint)
        folder.mark_as_clone()
        if env_facts:
            save_description(launch.run_dir, env_facts)

        def agent() -> dict[str, Any]:
            origin = {"env_step": 0, "imitation": asdict(options)}
            return origin | {"model": model.state_dict(), "sampled": False}

        def save() -> None:
            recorder.save_last(agent(), {"cloner": cloner.state_dict(), "clock": progress.times()})

        save()
        logger.info(f"Cloning {data.steps:,} steps of {data.episodes:,} episodes.")
        while cloner.stop_reason is None:
            with progress.timing("learn"):
                row = cloner.train_epoch()
            recorder.log(progress.row(row))
            logger.info(f"Epoch {row['epoch']}: held-out loss {row['held_out_loss']:.3g}")
            if cloner.is_at_best:
                recorder.save_best(agent())
            save()
        with progress.timing("evaluate"):
            score = _score(launch)
        if score is not None:
            recorder.log(progress.row({"eval_return": score}))
        scores = {"final_return": score, "best_return": score}
        return recorder.summarise(progress.summary() | cloner.summary() | scores)


def _checkpoint_to_resume(launch: Launch) -> dict[str, Any]:
    checkpoint = read_latest(launch.run_dir, resuming=True)
    if checkpoint is None or "imitation" not in checkpoint:
        raise ConfigError(f"resume: {launch.run_dir} has no checkpoint of paceline imitate.")
    require_same_run(launch, checkpoint["config"])
    return checkpoint


def _score(launch: Launch) -> float | None:
    """Play the best weights, which are the clone."""
    evaluator = launch.config.evaluator
    if not evaluator.enabled:
        return None
    given = {"run": launch.run_dir, "n_episode": evaluator.n_episode}
    with status("evaluating"):
        options = python_options("evaluate", EvaluateOptions, given)
        return score_agent(options, launch.make_env)["mean_return"]
