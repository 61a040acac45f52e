"""The policy and the learner that a config asks for."""

from pipeline.config.parts import part_class
from pipeline.config.schema import Config
from pipeline.envs.findings import EnvFacts
from pipeline.envs.goals import GoalEnv
from pipeline.learners.game import GameLearner
from pipeline.learners.learner import Learner, LearnerSetup
from pipeline.models.build import Networks
from pipeline.models.compile_choice import compile_choice
from pipeline.models.compute import seeded_torch
from pipeline.models.game import GameModel
from pipeline.models.model import Model
from pipeline.reward_models.reward_model import RewardModel
from pipeline.system.process_group import ProcessGroup
from pipeline.system.seeding import derive_seed


def build_learner(
    config: Config,
    model: Model,
    facts: EnvFacts,
    process_group: ProcessGroup,
    goal_env: GoalEnv | None = None,
) -> Learner:
    with seeded_torch(config.seed % 2**63):  # a policy may have weights of its own
        policy = config.policy_class(config.policy, model, process_group)
    setup = LearnerSetup(
        seed=config.seed,
        budget=config.budget,
        env=config.env,
        clips_rewards=facts.clips_rewards,
        env_num=config.collector.env_num,
        rollouts_lag=config.runner.collects_ahead,
        is_warm_start=config.init_from is not None,
        compile_choice=compile_choice(config, model),
        reward_model=_reward_model(config, model, process_group),
        goal_env=goal_env,
    )
    learner_class = part_class("learner", config.learner)
    return learner_class(config.learner, policy.to(model.device).eval(), setup)


def build_learners(
    config: Config,
    model: Networks,
    facts: EnvFacts,
    process_group: ProcessGroup,
    goal_env: GoalEnv | None = None,
) -> Learner | GameLearner:
    """Build the learner of a single agent, or one for each group of several."""
    if not isinstance(model, GameModel):
        return build_learner(config, model, facts, process_group, goal_env)
    learners = [build_learner(own.config, own, facts, process_group) for own in model.models]
    return GameLearner(model, learners)


def _reward_model(config: Config, model: Model, process_group: ProcessGroup) -> RewardModel | None:
    if not config.reward_model.gives_bonus:
        return None
    model_class = part_class("reward_model", config.reward_model)
    with seeded_torch(derive_seed(config.seed, "reward_model")):
        return model_class(config.reward_model, model, process_group).to(model.device).eval()
