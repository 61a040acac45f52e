"""Shuffling a rollout into minibatches of valid steps, or of whole sequences."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pipeline.rl.data import Minibatch, Rollout, Sequences, Targets
from pipeline.system.process_group import ProcessGroup


class Minibatches:
    """Parts are even in size, so no step of the optimiser rests on a few leftover rows."""

    def __init__(
        self, rollout: Rollout, batch_size: int, unroll_len: int, group: ProcessGroup
    ) -> None:
        self._rollout, self._recurrent = rollout, rollout.hidden.shape[2] > 0
        self._obs = rollout.flat_obs
        if self._recurrent:
            self._units, self._valid = _sequences(rollout.valid, unroll_len)
        else:
            self._units = rollout.valid.flatten().nonzero()[:, 0]
        # Every learner must take the same number of steps, each with something in it.
        sizes = torch.zeros(2, group.size, dtype=torch.int64)
        sizes[:, group.rank] = torch.tensor([int(rollout.valid.sum()), len(self._units)])
        rows, units = group.sum(sizes).tolist()
        self.count = min(-(-sum(rows) // batch_size), *units)

    def epoch(
        self, targets: Targets, start_log_prob: Tensor | None, generator: torch.Generator
    ) -> Iterator[Minibatch]:
        rollout = self._rollout
        columns = [item.flatten(0, 1) for item in (rollout.action, rollout.log_prob, *targets)]
        columns += [] if start_log_prob is None else [start_log_prob]
        order = torch.randperm(len(self._units), generator=generator).to(self._units.device)
        for chosen in order.tensor_split(self.count):
            seen = rows = self._units.index_select(0, chosen)
            sequences = None
            if self._recurrent:
                steps, valid = seen.T, self._valid[chosen].T.flatten().nonzero()[:, 0]
                hidden = rollout.hidden.flatten(0, 1)[steps[0]]
                sequences = Sequences(hidden, rollout.first.flatten()[steps], valid)
                seen = steps.flatten()
                rows = seen[valid]
            obs = {key: value.index_select(0, seen) for key, value in self._obs.items()}
            yield Minibatch(obs, sequences, *(item.index_select(0, rows) for item in columns))


def _sequences(valid: Tensor, unroll_len: int) -> tuple[Tensor, Tensor]:
    """Each env's column in runs of `unroll_len`: (S, L) flat indices, and which of them count.

    A run that reaches past the last row repeats it. Runs of nothing but padding are dropped.
    """
    steps, envs = valid.shape
    length = min(unroll_len, steps)
    time = torch.arange(-(-steps // length) * length, device=valid.device).view(-1, 1, length)
    index = time.clamp(max=steps - 1) * envs + torch.arange(envs, device=valid.device)[:, None]
    counts = valid.flatten()[index] & (time < steps)
    useful = counts.any(dim=2)
    return index[useful], counts[useful]
