"""Run under torchrun: each rank learns from half of a rollout that a lone learner gets whole."""

import json
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from pipeline.errors import RunError
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.system.torch_group import TorchProcessGroup
from tests.support.rig import Rig, toy

PER_ENV = "hidden first action log_prob reward terminated truncated valid bootstrap"


def own_half(rollout, columns):
    own_rows = torch.isin(rollout.bootstrap.nonzero()[:, 1], torch.tensor(columns))
    obs = rollout.obs["observation"][:, columns]
    return replace(
        rollout,
        **{name: getattr(rollout, name)[:, columns] for name in PER_ENV.split()},
        obs={"observation": obs},
        bootstrap_obs={"observation": rollout.bootstrap_obs["observation"][own_rows]},
        bootstrap_hidden=rollout.bootstrap_hidden[own_rows],
        obs_samples={"observation": obs.flatten(0, 1)},
    )


def exchanges(team):
    """What this rank gets from the others, and where it and torchrun listen."""
    report = {}
    try:
        team.gather(main)
    except RunError as error:
        report["refused"] = str(error)
    shared = team.broadcast([torch.tensor([1, 2, 3]), torch.zeros(0)] if team.rank == 0 else None)
    report["shared"] = [tensor.tolist() for tensor in shared]
    gathered = team.gather(torch.full([team.rank + 1], team.rank))
    if team.rank == 0:
        report["gathered"] = [tensor.tolist() for tensor in gathered]
    sockets = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
    report["listening"] = list({x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN})
    return report


def main():
    team = TorchProcessGroup(60, cuda=False)
    running, seen = RunningMoments(), []
    for samples in ([[0, 2], [10, 12]][team.rank], []):
        running.update(Moments.of(torch.tensor(samples)), team)
        seen.append([running.mean.item(), running.variance.item(), running.size.item()])

    # Three envs, so that the halves differ in size.
    sizes = "collector.env_num=3", "collector.n_sample=60", "learner.batch_size=60"
    overrides = *toy("Drift"), *sizes, "env.norm_reward=false", "learner.epoch_per_collect=3"
    with Rig(*overrides) as alone, Rig(*overrides, team=team) as member:
        before, rollout = alone.weights(), alone.collector.collect()
        alone.learner.train(rollout, 0)
        member.learner.train(own_half(rollout, list(team.share(3))), 0)
    states = alone.model.state_dict(), member.model.state_dict()
    gap = max((states[0][key] - states[1][key]).abs().sum().item() for key in states[0])
    moved = (alone.weights() - before).abs().max().item()
    report = {"moments": seen, "gap": gap, "moved": moved} | exchanges(team)
    Path(f"rank{team.rank}.json").write_text(json.dumps(report))
    team.close()


if __name__ == "__main__":
    main()
