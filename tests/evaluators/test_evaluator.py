from pipeline.evaluators.evaluator import Evaluator
from pipeline.evaluators.snapshot import Snapshot
from tests.support import envs
from tests.support.rig import Rig, toy


def evaluator_for(*overrides):
    with Rig(*overrides) as rig:
        envs.Uneven.made = 0
        return Evaluator(rig.config, rig.eval_factory), rig.model.snapshot()


def test_every_env_plays_its_share():
    evaluator, weights = evaluator_for(*toy("Uneven"), "evaluator.n_episode=4")
    assert evaluator.score(Snapshot(weights)).episodes.mean_return == 5.5


def test_a_score_depends_on_the_snapshot_alone():
    evaluator, weights = evaluator_for(*toy("Drift"), "evaluator.n_episode=5")
    first = evaluator.score(Snapshot(weights)).episodes
    assert evaluator.score(Snapshot(weights)).episodes == first
    assert len(set(first.returns)) == 5


def test_a_short_evaluation_is_topped_up_only_when_it_beats_the_best():
    overrides = "evaluator.n_episode=5", "evaluator.n_episode_short=2"
    evaluator, weights = evaluator_for(*toy("Counter"), *overrides)
    scores = [evaluator.score(Snapshot(weights, to_beat=best)) for best in (3, 2.9, None)]
    assert [len(score.episodes) for score in scores] == [2, 5, 5]


def test_an_endless_episode_is_cut():
    evaluator, weights = evaluator_for(*toy("Counter", length=-1), "evaluator.max_episode_steps=7")
    episodes = evaluator.score(Snapshot(weights)).episodes
    assert (episodes.returns, episodes.lengths, episodes.cut) == ([7, 7], [7, 7], 2)
