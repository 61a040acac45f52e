"""The parts of a run: `assembly.py` builds them, `trainer.py` runs them, `saving.py` saves them."""

from dataclasses import dataclass

from pipeline.artifacts.recorder import Recorder
from pipeline.collectors.background import BackgroundCollector
from pipeline.collectors.collector import Collector
from pipeline.config.launch import Launch
from pipeline.envs.findings import EnvFacts
from pipeline.evaluators.evaluation import Evaluation
from pipeline.learners.game import GameLearner
from pipeline.learners.learner import Learner
from pipeline.models.build import Networks
from pipeline.runners.callback_list import CallbackList
from pipeline.runners.env_calls import EnvCalls
from pipeline.runners.progress import Progress
from pipeline.runners.reward_watch import RewardWatch
from pipeline.runners.stopping import Stopping
from pipeline.runners.team_watch import TeamWatch
from pipeline.system.process_group import ProcessGroup


@dataclass(frozen=True)
class Parts:
    launch: Launch
    env_manager: str  # the type of the training envs' manager, which is never `auto`
    env_facts: EnvFacts
    group: ProcessGroup  # of one, except under `runner=distributed`
    progress: Progress
    stopping: Stopping
    reward_watch: RewardWatch | TeamWatch
    model: Networks
    learner: Learner | GameLearner
    collector: Collector | BackgroundCollector
    env_calls: EnvCalls
    callbacks: CallbackList  # empty on ranks above 0
    recorder: Recorder | None  # None on ranks above 0
    evaluation: Evaluation | None  # None on ranks above 0, and with `evaluator=none`
