"""Building the env managers that a config asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline.config.parts import part_class
from pipeline.config.schema import CoreConfig, EnvConfig, ManagerConfig, ReplayingManagerConfig
from pipeline.envs.findings import EnvFacts, Findings
from pipeline.envs.from_python import MakeEnv
from pipeline.envs.games.source import GameSource
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError
from pipeline.spaces.layout import Layout, with_common_masks
from pipeline.system.messages import logger

IN_THIS_PROCESS = ReplayingManagerConfig("base", max_replay_steps=0)
_AUTO_CHOICES = "batched", "vector", "subprocess", "base"


@dataclass(frozen=True)
class EnvFactory:
    """Builds managers of one env. A child process that is sent it builds the same ones."""

    config: ManagerConfig
    source: EnvSource
    seed: int
    role: str  # "training" or "evaluation"
    layout: Layout
    facts: EnvFacts
    why_not_faster: str = ""

    def build(
        self, indices: range, learner_is_busy: Callable[[], bool] = lambda: False
    ) -> EnvManager:
        setup = ManagerSetup(
            config=self.config,
            source=self.source,
            layout=self.layout,
            facts=self.facts,
            ids=EnvIds(self.seed, self.role, indices),
            learner_is_busy=learner_is_busy,
        )
        return manager_class(self.config)(setup)


def manager_class(config: ManagerConfig) -> type[EnvManager]:
    return part_class("env_manager", config)


def env_source(
    config: EnvConfig, evaluation: bool = False, make_env: MakeEnv | None = None
) -> EnvSource:
    source_class = EnvSource if config.agents is None else GameSource
    return source_class.from_config(config, evaluation, make_env)


def env_factories(
    config: CoreConfig, make_env: MakeEnv | None = None, for_training: bool = True
) -> tuple[EnvFactory, EnvFactory]:
    """Try the env, and return the factories for training and for evaluation."""
    findings: list[Findings] = []

    def probed(requested: ManagerConfig, role: str) -> EnvFactory:
        source = env_source(config.env_with_metric, role == "evaluation", make_env)
        manager, why_not_faster = manager_class(requested).resolve(requested, source)
        found = manager_class(manager).probe(manager, source, EnvIds(config.seed, role, range(1)))
        findings.append(found)
        return EnvFactory(
            config=manager,
            source=source.for_layout(found.layout),
            seed=config.seed,
            role=role,
            layout=found.layout,
            facts=found.facts,
            why_not_faster=why_not_faster,
        )

    training = probed(config.env_manager, "training")
    is_exact = manager_class(training.config).matches_gymnasium
    if not is_exact:
        evaluation = probed(IN_THIS_PROCESS, "evaluation")
    elif config.evaluator.enabled and (config.env.eval_kwargs or config.env.train_wrappers):
        evaluation = probed(config.env_manager, "evaluation")
    else:
        evaluation = replace(training, role="evaluation")

    training, evaluation = _with_same_spaces(training, evaluation)
    if not is_exact:  # the agent is meant for the real env
        training = replace(training, layout=evaluation.layout, facts=evaluation.facts)
    elif config.env.train_wrappers:
        _require_same_bounds(training.layout, evaluation.layout)
    _report(findings, is_new_run=for_training and config.resume is None)
    return training, evaluation


def with_earlier_choice(envs: EnvFactory, manager_type: str) -> EnvFactory:
    """Return a factory for the manager that `env_manager=auto` chose when the run began.

    Only that manager can bring back the saved episodes. If it no longer runs this env, today's
    choice stands.
    """
    if manager_type == envs.config.type or manager_type not in _AUTO_CHOICES:
        return envs
    config = replace(envs.config, type=manager_type)
    config, _ = manager_class(config).resolve(config, envs.source)
    try:
        manager_class(config).probe(config, envs.source, EnvIds(envs.seed, envs.role, range(1)))
    except ConfigError:
        logger.warning(
            f"The run began with env_manager={manager_type}, which no longer runs this env. Its "
            f"{envs.role} goes on with {envs.config.type}."
        )
        return envs
    return replace(envs, config=config, why_not_faster="As when the run began.")


def _with_same_spaces(
    training: EnvFactory, evaluation: EnvFactory
) -> tuple[EnvFactory, EnvFactory]:
    """Give both room for the masks of either, and refuse spaces that still differ."""
    ours, theirs = with_common_masks(training.layout, evaluation.layout)
    if not ours.has_form_of(theirs):
        raise ConfigError(
            f"The evaluation env's spaces ({theirs.observation_space}, {theirs.codec.space}) "
            f"differ from the training env's ({ours.observation_space}, {ours.codec.space})."
        )
    return replace(training, layout=ours), replace(evaluation, layout=theirs.arranged_like(ours))


def _require_same_bounds(training: Layout, evaluation: Layout) -> None:
    if not training.codec.has_bounds_of(evaluation.codec):
        raise ConfigError(
            f"The evaluation env acts in {evaluation.codec.space}, and the training env in "
            f"{training.codec.space}. Move a wrapper that changes the bounds to env.wrappers."
        )


def _report(findings: list[Findings], is_new_run: bool) -> None:
    """Objections refuse a new run. A stored run must still open, so there they are warnings."""
    objections = [text for found in findings for text in found.objections]
    notices = [text for found in findings for text in found.notices]
    if objections and is_new_run:
        raise ConfigError("\n".join(dict.fromkeys(objections)))
    for text in dict.fromkeys(objections + notices):
        logger.warning(text)
