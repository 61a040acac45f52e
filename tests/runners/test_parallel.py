import contextlib
import time

import psutil
import pytest
import torch
from torch.testing import assert_close

from pipeline.collectors.background import BackgroundCollector
from pipeline.collectors.build import build_collector
from pipeline.collectors.collector import SampleCollector
from pipeline.errors import RunError
from pipeline.models.build import build_model
from tests.support.rig import Rig, after_update, checkpoint, metrics, same_weights, toy, train


def test_each_rollout_comes_from_the_weights_of_one_update_before():
    overrides = *toy("Drift"), "learner.learning_rate=0.05"
    with Rig(*overrides) as rig, Rig(*overrides) as plain:
        config, envs = rig.config, rig.factory

        def build(_):
            model = build_model(config, envs.layout)
            return build_collector(config, envs.build(range(4)), model), model

        with contextlib.closing(BackgroundCollector(build, rig.model)) as ahead:
            ahead.wait_until_ready()
            weights = [rig.model.snapshot()]
            for update in range(4):
                plain.model.load_state_dict(weights[max(update - 1, 0)])
                expected, rollout = plain.collector.collect(), ahead.collect()
                assert torch.equal(rollout.action, expected.action)
                assert_close(rollout.log_prob, expected.log_prob, rtol=0, atol=0)
                rig.learner.train(rollout, 0)
                weights.append(rig.model.snapshot())


def test_the_envs_can_tell_when_the_learner_waits_for_them():
    class Polite(SampleCollector):
        def __init__(self, learner_is_busy, *parts):
            super().__init__(*parts)
            self.learner_is_busy = learner_is_busy

        def collect(self):
            deadline = time.monotonic() + 30
            while self.learner_is_busy():
                assert time.monotonic() < deadline
                time.sleep(0.001)
            return super().collect()

        def state_dict(self):
            return {"busy": self.learner_is_busy()}

    with Rig(*toy("Drift")) as rig:
        config, envs = rig.config, rig.factory
        setup = rig.collector.setup

        def build(learner_is_busy):
            model = build_model(config, envs.layout)
            parts = config.collector, envs.build(range(4)), model.actor, setup
            return Polite(learner_is_busy, *parts), model

        with contextlib.closing(BackgroundCollector(build, rig.model)) as ahead:
            ahead.wait_until_ready()
            ahead.collect()
            assert ahead.state_dict()["busy"]


@pytest.mark.slow
def test_background_scores_are_those_of_their_snapshots(tmp_path):
    overrides = *toy("Drift"), "max_env_step=256", "evaluator.every_env_steps=32"
    train(tmp_path / "inline", *overrides)
    train(tmp_path / "behind", *overrides, "evaluator.workers=2", "evaluator.lag_updates=3")
    scores = [metrics(tmp_path / name, "eval_return") for name in ("inline", "behind")]
    assert scores[0] == scores[1] and len(scores[0]) == 8
    assert same_weights(tmp_path / "inline", tmp_path / "behind", "best")


def test_a_background_score_takes_effect_a_fixed_number_of_updates_later(tmp_path):
    evaluation = "evaluator.every_env_steps=32", "evaluator.workers=1", "evaluator.lag_updates=3"
    summary = train(tmp_path, *toy("Counter"), *evaluation, "env.stop_value=3", "max_env_step=999")
    assert (summary["stop_reason"], summary["env_steps"]) == ("stop_value", 4 * 32)
    assert [row["env_step"] for row in metrics(tmp_path, "eval_return")] == [32, 64, 96, 128]
    assert checkpoint(tmp_path, "best")["env_step"] == 32


def test_a_dead_collector_process_ends_the_run_with_its_cause_and_a_checkpoint(tmp_path):
    others = set(psutil.Process().children())

    def kill_ours():
        for child in set(psutil.Process().children()) - others:
            child.kill()

    stop = pytest.raises(RunError, match="collector process was killed by signal 9")
    with after_update(2, kill_ours), stop:
        train(tmp_path, *toy("Drift"), "runner=parallel", "max_env_step=999")
    assert checkpoint(tmp_path)["env_step"] in (64, 96)
