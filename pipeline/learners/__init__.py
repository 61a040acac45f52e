"""`conf/learner`: from rollouts to steps of the optimisers. These names are public."""

from pipeline.config.schema import EpochLearnerConfig, ReplayLearnerConfig
from pipeline.learners.epochs import EpochLearner
from pipeline.learners.replay import ReplayLearner

__all__ = ["EpochLearner", "EpochLearnerConfig", "ReplayLearner", "ReplayLearnerConfig"]
