"""The training loop of every runner, on-policy or off.

`serial` gives it a collector in this process. `parallel` gives it one that works a rollout
ahead in another process. `distributed` runs it on every rank, with a team that sums over them.
"""

from pipeline.collectors.collector import RolloutSource
from pipeline.learners.learner import Learner
from pipeline.runners.session import Session


def train_loop(collector: RolloutSource, learner: Learner, session: Session) -> None:
    while not session.finished:
        with session.clock.timing("collect"):
            rollout = collector.collect()
        with session.clock.timing("learn"):
            stats = learner.train(rollout, session.env_steps)
        session.record(rollout, stats)
        session.evaluate_if_due()
        session.checkpoint_if_due()
