"""Run under torchrun: each rank learns from half of a rollout that a lone learner gets whole."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import torch

from pipeline.errors import RunError
from pipeline.policies import ParameterGroup
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.system.torch_group import TorchProcessGroup
from tests.support.rig import Rig, toy
from tests.support.weights import Weights, step, update_for

PER_ENV = "hidden first action log_prob reward terminated truncated cut valid final"


def own_half(rollout, columns):
    own_rows = torch.isin(rollout.final.nonzero()[:, 1], torch.tensor(columns))
    obs = rollout.obs["observation"][:, columns]
    return replace(
        rollout,
        **{name: getattr(rollout, name)[:, columns] for name in PER_ENV.split()},
        obs={"observation": obs},
        final_obs={"observation": rollout.final_obs["observation"][own_rows]},
        final_hidden=rollout.final_hidden[own_rows],
        obs_samples={"observation": obs.flatten(0, 1)},
    )


def group_slopes(ranks):
    """Rank 0 has one row and rank 1 three. Only rank 1's loss reaches b, and none reaches c."""

    def groups(policy):
        def loss_of_b(batch):
            return 8 * policy.b if ranks.rank else 0 * policy.d, {}

        return {
            "a": ParameterGroup([policy.a], lambda _: ((2, 6)[ranks.rank] * policy.a, {})),
            "others": ParameterGroup([policy.b, policy.c, policy.d], loss_of_b),
        }

    update = update_for(Weights(groups, "abcd", ranks))
    step(update, batch=SimpleNamespace(action=torch.zeros((1, 3)[ranks.rank])))
    state = update.state_dict()
    return {name: [10 * state[name]["mean"].item(), state[name]["steps"].item()] for name in "abc"}


def exchanges(ranks):
    """What this rank gets from the others, and where it and torchrun listen."""
    report = {}
    try:
        ranks.gather(main)
    except RunError as error:
        report["refused"] = str(error)
    shared = ranks.broadcast([torch.tensor([1, 2, 3]), torch.zeros(0)] if ranks.rank == 0 else None)
    report["shared"] = [tensor.tolist() for tensor in shared]
    gathered = ranks.gather(torch.full([ranks.rank + 1], ranks.rank))
    if ranks.rank == 0:
        report["gathered"] = [tensor.tolist() for tensor in gathered]
    sockets = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
    report["listening"] = list({x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN})
    return report


def main():
    ranks = TorchProcessGroup(60, cuda=False)
    running, seen = RunningMoments(), []
    for samples in ([[0, 2], [10, 12]][ranks.rank], []):
        running.update(Moments.of(torch.tensor(samples)), ranks)
        seen.append([running.mean.item(), running.variance.item(), running.size.item()])

    # Three envs, so that the halves differ in size.
    sizes = "collector.env_num=3", "collector.n_sample=60", "learner.batch_size=60"
    overrides = *toy("Drift"), *sizes, "env.norm_reward=false", "learner.epoch_per_collect=3"
    with Rig(*overrides) as alone, Rig(*overrides, ranks=ranks) as member:
        before, rollout = alone.weights(), alone.collector.collect()
        alone.learner.train(rollout, 0)
        member.learner.train(own_half(rollout, list(ranks.share(3))), 0)
    states = alone.model.state_dict(), member.model.state_dict()
    gap = max((states[0][key] - states[1][key]).abs().sum().item() for key in states[0])
    moved = (alone.weights() - before).abs().max().item()
    report = {"moments": seen, "gap": gap, "moved": moved} | exchanges(ranks)
    report["slopes"] = group_slopes(ranks)
    with Rig(*overrides, "reward_model=rnd", ranks=ranks) as curious:
        curious.update(2)
    state = curious.learner.setup.reward_model.state_dict()
    report["reward_model"] = [tensor.sum().item() for tensor in state.values()]
    Path(f"rank{ranks.rank}.json").write_text(json.dumps(report))
    ranks.close()


if __name__ == "__main__":
    main()
