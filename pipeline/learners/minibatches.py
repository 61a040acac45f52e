"""Shuffling a rollout into minibatches of valid steps, or of whole sequences."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.rl.data import Minibatch, Rollout, Sequences
from pipeline.system.process_group import ProcessGroup
from pipeline.system.tensors import map_leaves


class Selection(NamedTuple):
    """Which of a rollout's T × N steps make one minibatch."""

    rows: Tensor  # those that are learnt from
    observed: Tensor  # those that the model reads: for an RNN, padding too
    sequences: Sequences | None


def gather(steps: Minibatch, selection: Selection) -> Minibatch:
    """Take one minibatch from `steps`, which has a row for every step of the rollout."""

    def rows_of(column: Tensor) -> Tensor:
        return column.index_select(0, selection.rows)

    return Minibatch(
        obs={key: value.index_select(0, selection.observed) for key, value in steps.obs.items()},
        sequences=selection.sequences,
        action=rows_of(steps.action),
        log_prob=rows_of(steps.log_prob),
        advantage=rows_of(steps.advantage),
        returns=rows_of(steps.returns),
        value=rows_of(steps.value),
        start_log_prob=map_leaves(steps.start_log_prob, Tensor, rows_of),
        next_obs=map_leaves(steps.next_obs, Tensor, rows_of),
        extras=map_leaves(steps.extras, Tensor, rows_of),
    )


class Minibatches:
    """Parts are even in size, so no step of the optimiser rests on a few leftover rows."""

    def __init__(
        self, rollout: Rollout, batch_size: int, unroll_len: int | None, process_group: ProcessGroup
    ) -> None:
        """`unroll_len` is None for a model without an RNN."""
        self._rollout = rollout
        self._counted: Tensor | None = None  # the steps of each sequence that are no padding
        # What is shuffled: single steps, or (sequences, unroll_len) runs of them.
        if unroll_len is None:
            self._units = rollout.valid.flatten().nonzero()[:, 0]
        else:
            self._units, self._counted = _sequences(rollout.valid, unroll_len)
        # Every rank must take the same number of steps, each with something in it.
        sizes = torch.zeros(2, process_group.size, dtype=torch.int64)
        sizes[:, process_group.rank] = torch.tensor([int(rollout.valid.sum()), len(self._units)])
        rows_by_rank, units_by_rank = process_group.sum(sizes).tolist()
        self.count = min(math.ceil(sum(rows_by_rank) / batch_size), *units_by_rank)

    def epoch(self, generator: torch.Generator) -> Iterator[Selection]:
        order = torch.randperm(len(self._units), generator=generator).to(self._units.device)
        for chosen in order.tensor_split(self.count):
            units = self._units.index_select(0, chosen)
            if self._counted is None:
                yield Selection(rows=units, observed=units, sequences=None)
            else:
                yield self._select_sequences(units.T, self._counted[chosen].T)

    def _select_sequences(self, steps: Tensor, counted: Tensor) -> Selection:
        """Both are (L, B): time first."""
        sequences = Sequences(
            hidden=self._rollout.hidden.flatten(0, 1)[steps[0]],
            first=self._rollout.first.flatten()[steps],
            rows=counted.flatten().nonzero()[:, 0],
        )
        observed = steps.flatten()
        return Selection(rows=observed[sequences.rows], observed=observed, sequences=sequences)


def _sequences(valid: Tensor, unroll_len: int) -> tuple[Tensor, Tensor]:
    """Cut each env's column into runs of `unroll_len`: (S, L) flat indices, and which count.

    A run that reaches past the last row repeats it. Runs of nothing but padding are dropped.
    """
    steps, envs = valid.shape
    length = min(unroll_len, steps)
    padded_steps = math.ceil(steps / length) * length
    time = torch.arange(padded_steps, device=valid.device).view(-1, 1, length)
    index = time.clamp(max=steps - 1) * envs + torch.arange(envs, device=valid.device)[:, None]
    counted = valid.flatten()[index] & (time < steps)
    useful = counted.any(dim=2)
    return index[useful], counted[useful]
