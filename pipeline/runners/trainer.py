"""Builds the parts that a config names, and runs them."""

import contextlib
import functools
from typing import Any, TypeVar

import torch

from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.resume import checkpoint_to_resume
from pipeline.collectors.background import AheadCollector
from pipeline.collectors.collector import Collector, RolloutSource
from pipeline.collectors.exploration import Explorer
from pipeline.config.launch import Launch
from pipeline.config.schema import Config, DistributedRunnerConfig
from pipeline.envs.factory import EnvFactory
from pipeline.envs.managers.manager import EnvManager
from pipeline.errors import EnvError
from pipeline.evaluators.background import ScoreQueue
from pipeline.evaluators.evaluation import Scoreboard
from pipeline.evaluators.evaluator import Evaluator
from pipeline.learners.epochs import EpochLearner
from pipeline.learners.learner import Learner
from pipeline.learners.replay import ReplayLearner
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model
from pipeline.models.compute import choose_device, torch_threads
from pipeline.policies import A2C, PG, PPO
from pipeline.policies.dqn import DQN
from pipeline.runners.clock import Clock
from pipeline.runners.loop import train_loop
from pipeline.runners.recorder import Recorder
from pipeline.runners.session import Session
from pipeline.spaces.layout import Layout
from pipeline.system.imports import import_object
from pipeline.system.messages import logger
from pipeline.system.process_group import Team
from pipeline.system.processes import ChildDiedError

POLICIES = {"a2c": A2C, "dqn": DQN, "pg": PG, "ppo": PPO}
T = TypeVar("T")


class Training(contextlib.ExitStack):
    """One run's parts. Leaving the context closes them all, their processes included."""

    def build(
        self,
        launch: Launch,
        envs: tuple[EnvFactory, EnvFactory],
        folder: RunFolder | None,
        started: float,
    ) -> None:
        """Only rank 0 has a `folder`."""
        config, (train_envs, eval_envs) = launch.config, envs
        self.enter_context(torch_threads(1))
        team = self._team(config)
        checkpoint = team.broadcast(
            checkpoint_to_resume(launch, folder, train_envs.layout, team.size)
        )
        model = _placed_model(config, train_envs.layout, config.device, "device")
        self._collector = self._start_collector(config, train_envs, model, team)
        self._learner = build_learner(config, model, team)
        scoreboard = None
        if folder is not None:
            build = functools.partial(build_evaluator, config, eval_envs)
            queue = self._own(ScoreQueue(config.evaluator, build))
            queue.wait_until_ready()
            scoreboard = Scoreboard(config.evaluator, queue, model.snapshot)
        if isinstance(self._collector, AheadCollector):
            self._collector.wait_until_ready()
        if folder is not None:
            _announce(launch, checkpoint)
        self._session = Session(config, self._collector, self._learner, Clock(started))
        if checkpoint is not None:
            self._session.restore(checkpoint)
        recorder = None
        if folder is not None and scoreboard is not None:  # last, as it winds the folder back
            recorder = self._own(Recorder(config, model.layout, folder, scoreboard, checkpoint))
        self._session.begin(recorder)

    def run(self) -> dict[str, Any] | None:
        session = self._session
        with session.stop_request.listening():
            try:
                train_loop(self._collector, self._learner, session)
                return session.finish()
            except (EnvError, ChildDiedError):
                session.save_after_env_failure()
                raise

    def _own(self, part: T) -> T:
        self.callback(part.close)  # type: ignore[attr-defined]
        return part

    def _team(self, config: Config) -> Team:
        if not isinstance(config.runner, DistributedRunnerConfig):
            return Team()
        from pipeline.system.torch_group import Ranks

        return self._own(Ranks(config.runner, cuda=config.device != "cpu"))

    def _start_collector(
        self, config: Config, envs: EnvFactory, model: ActorCritic, team: Team
    ) -> RolloutSource:
        indices = team.share(config.collector.env_num)
        if config.runner.type != "parallel":
            return self._own(build_collector(config, envs.build(indices), model))

        def build() -> Collector:
            torch.set_num_threads(1)
            own_model = _placed_model(config, envs.layout, config.device, "device")
            return build_collector(config, envs.build(indices), own_model)

        return self._own(AheadCollector(build, model))


def build_collector(config: Config, envs: EnvManager, model: ActorCritic) -> Collector:
    return (Explorer if config.policy.off_policy else Collector)(config, envs, model)


def build_learner(config: Config, model: ActorCritic, team: Team) -> Learner:
    name = config.policy.type
    policy_class = POLICIES.get(name) or import_object(name, "policy.type")
    with torch.random.fork_rng(devices=[]):  # a policy may have weights of its own
        torch.default_generator.manual_seed(config.seed % 2**63)
        policy = policy_class(config.policy, model, team).to(model.device).eval()
    return (ReplayLearner if config.policy.off_policy else EpochLearner)(config, policy)


def build_evaluator(config: Config, envs: EnvFactory) -> Evaluator:
    torch.set_num_threads(1)
    evaluator = config.evaluator
    model = _placed_model(config, envs.layout, evaluator.device, "evaluator.device")
    return Evaluator(
        evaluator, envs.build(range(min(evaluator.env_num, evaluator.n_episode))), model
    )


def _announce(launch: Launch, checkpoint: dict[str, Any] | None) -> None:
    config, step = launch.config, f", from step {checkpoint['env_step']:,}" if checkpoint else ""
    logger.info(f"Training {config.policy.type} on {config.env.id}{step}, in {launch.run_dir}")
    for note in launch.notes:
        logger.info(note)
    if config.budget <= (warm_up := getattr(config.learner, "random_collect_size", 0)):
        logger.warning(
            f"The run ends before learner.random_collect_size ({warm_up:,}): it will not learn."
        )


def _placed_model(config: Config, layout: Layout, device_name: str, key: str) -> ActorCritic:
    model = build_model(config, layout)
    device = choose_device(device_name, model, key)
    if device.type == "cuda":
        torch.backends.cudnn.deterministic = True
        if key == "device":
            torch.cuda.set_device(device)
    return model.to(device)
