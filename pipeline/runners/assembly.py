"""Building the parts of a run, new or from a checkpoint."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pipeline.artifacts.checkpoints import read_best
from pipeline.artifacts.init_from import load_start, read_start
from pipeline.artifacts.recorder import Recorder
from pipeline.artifacts.resume import checkpoint_to_resume
from pipeline.config.schema import Config
from pipeline.envs.factory import with_earlier_choice
from pipeline.envs.goals import GoalEnv, opened_goal_env
from pipeline.evaluators.best import Best
from pipeline.evaluators.evaluation import Evaluation
from pipeline.learners.build import build_learners
from pipeline.learners.game import GameLearner
from pipeline.learners.learner import Learner
from pipeline.models.build import Networks, build_networks
from pipeline.models.compute import torch_for_training
from pipeline.models.game import GameModel
from pipeline.runners.callback_list import CallbackList
from pipeline.runners.callbacks import Run
from pipeline.runners.env_calls import EnvCalls
from pipeline.runners.introduction import introduce
from pipeline.runners.memory import counting_parameters
from pipeline.runners.parts import Parts
from pipeline.runners.preflight import Setup
from pipeline.runners.progress import Progress
from pipeline.runners.reward_watch import RewardWatch
from pipeline.runners.saving import restore
from pipeline.runners.stopping import Stopping
from pipeline.runners.team_watch import TeamWatch
from pipeline.spaces.game import GameLayout, layout_from_plain
from pipeline.spaces.layout import Layout
from pipeline.system.process_group import ProcessGroup
from pipeline.system.status import status


@contextlib.contextmanager
def assembled(setup: Setup) -> Iterator[Parts]:
    """Yield the parts, ready for the next update, and close them afterwards."""
    with torch_for_training(), contextlib.ExitStack() as cleanup:
        group = setup.runner.join_group()
        cleanup.callback(group.close)
        checkpoint = _checkpoint_to_resume(setup, group)
        if checkpoint is not None:
            setup = _with_earlier_manager(setup, checkpoint["training"]["env_manager"])
            setup = _with_earlier_layout(setup, layout_from_plain(checkpoint["spaces"]))
        parts = _build(setup, group, cleanup, resuming=checkpoint is not None)
        if group.rank == 0:
            env_step = 0 if checkpoint is None else checkpoint["env_step"]
            introduce(setup.launch, setup.train_envs, parts.model, env_step)
        if checkpoint is not None:
            with status("restoring the run"):
                restore(parts, checkpoint)
        if parts.recorder is not None:
            parts.recorder.start(checkpoint)
        del checkpoint  # or it would stay in memory for the whole run
        yield parts


def _checkpoint_to_resume(setup: Setup, group: ProcessGroup) -> dict[str, Any] | None:
    """Rank 0 reads and checks it, and every rank gets it."""
    checkpoint = None
    if setup.folder is not None and setup.folder.resuming:
        with status("reading the checkpoint"):
            checkpoint = checkpoint_to_resume(setup.launch, setup.train_envs, group.size)
    return group.broadcast(checkpoint)


def _with_earlier_manager(setup: Setup, manager_type: str) -> Setup:
    """Where the config leaves the env manager to `auto`, keep to what the run began with."""
    if setup.launch.config.env_manager.type != "auto":
        return setup
    eval_envs = setup.eval_envs
    if eval_envs.config == setup.train_envs.config:
        eval_envs = with_earlier_choice(eval_envs, manager_type)
    train_envs = with_earlier_choice(setup.train_envs, manager_type)
    return replace(setup, train_envs=train_envs, eval_envs=eval_envs)


def _with_earlier_layout(setup: Setup, saved: Layout) -> Setup:
    train_envs = replace(setup.train_envs, layout=setup.train_envs.layout.arranged_like(saved))
    eval_envs = replace(setup.eval_envs, layout=setup.eval_envs.layout.arranged_like(saved))
    return replace(setup, train_envs=train_envs, eval_envs=eval_envs)


def _build(
    setup: Setup, group: ProcessGroup, cleanup: contextlib.ExitStack, resuming: bool
) -> Parts:
    launch = setup.launch
    config = launch.config
    envs = setup.train_envs
    progress = Progress(setup.started)
    stopping = Stopping(config, group)

    with status("building the networks"):
        with counting_parameters(config.model):
            model = build_networks(config, envs.layout, config.device)
        if not resuming:  # a stored run must still open
            _check_env(model)
        goal_env = cleanup.enter_context(opened_goal_env(config, envs))
        learner = _build_learner(setup, model, group, goal_env, resuming)

    with status("starting the envs"):
        indices = group.share(config.collector.env_num)
        collector = setup.runner.start_collector(config, envs, indices, model)
        cleanup.callback(collector.close)
        recorder = None
        evaluation = None
        if setup.folder is not None:
            recorder = Recorder(
                launch=launch,
                layout=envs.layout,
                provenance=envs.facts.provenance,
                folder=setup.folder,
                writers=setup.writers,
                on_error=stopping.fail,
            )
            cleanup.callback(recorder.close)
        if recorder is not None and config.evaluator.enabled:
            best = Best(config.env.stop_value, read_best(launch.run_dir), recorder.save_best)
            evaluation = Evaluation(config, setup.eval_envs, model, best)
            cleanup.callback(evaluation.close)
        collector.wait_until_ready()  # one in another process has been starting meanwhile

    env_calls = EnvCalls(collector, group)
    run = Run(launch.run_dir, progress, recorder, stopping, env_calls)
    return Parts(
        launch=launch,
        env_manager=envs.config.type,
        env_facts=setup.train_envs.facts,
        group=group,
        progress=progress,
        stopping=stopping,
        reward_watch=_reward_watch(config, envs.layout, group),
        model=model,
        learner=learner,
        collector=collector,
        env_calls=env_calls,
        callbacks=CallbackList(setup.callbacks, run, env_calls, on_error=stopping.fail),
        recorder=recorder,
        evaluation=evaluation,
    )


def _reward_watch(config: Config, layout: Layout, group: ProcessGroup) -> RewardWatch | TeamWatch:
    if not isinstance(layout, GameLayout):
        return RewardWatch(config.budget, group)
    assert config.env.agents is not None
    return TeamWatch(config.env.agents, layout, group)


def _check_env(networks: Networks) -> None:
    for model in networks.models if isinstance(networks, GameModel) else [networks]:
        model.config.policy_class.check_env(model.layout)
        model.check_env(model.config, model.layout)


def _build_learner(
    setup: Setup, model: Networks, group: ProcessGroup, goal_env: GoalEnv | None, resuming: bool
) -> Learner | GameLearner:
    config = setup.launch.config
    facts = setup.train_envs.facts
    if config.init_from is None or resuming:
        return build_learners(config, model, facts, group, goal_env)
    start = group.broadcast(read_start(config.init_from) if group.rank == 0 else None)
    load_start(start, model, setup.launch)  # before the policy copies it to a target network
    learner = build_learners(config, model, facts, group, goal_env)
    learner.start_from(start["learner"])
    if start["is_clone"] and isinstance(learner, Learner):
        learner.guard_clone()
    return learner
