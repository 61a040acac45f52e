"""The ranks that torchrun starts, as a process group."""

import contextlib
import datetime
import os
import secrets
import time
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

from pipeline.errors import RunError
from pipeline.system.process_group import ProcessGroup
from pipeline.system.tensors import as_arrays


class TorchProcessGroup(ProcessGroup):
    """CPU tensors travel by gloo, and CUDA tensors by NCCL."""

    def __init__(self, timeout_seconds: float, cuda: bool) -> None:
        timeout = datetime.timedelta(seconds=timeout_seconds)
        nccl = cuda and torch.cuda.is_available()
        self.rank = int(os.environ["RANK"])
        with self._reporting_lost_ranks():
            store, _, self.size = next(dist.rendezvous("env://", timeout=timeout))
            # The agent's store outlives a restart, and still holds the dead ranks' addresses.
            attempt = _attempt(store, self.rank, self.size, timeout_seconds)
            store = dist.PrefixStore(attempt, store)
            backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
            dist.init_process_group(
                backend, store=store, rank=self.rank, world_size=self.size, timeout=timeout
            )

    def sum(self, tensor: Any) -> Any:
        with self._reporting_lost_ranks():
            dist.all_reduce(tensor)
        return tensor

    def gather(self, item: Any) -> list[Any]:
        items: list[Any] = [None] * self.size
        with self._reporting_lost_ranks():
            dist.gather_object(as_arrays(item), items if self.rank == 0 else None)
        return items

    def broadcast(self, item: Any) -> Any:
        box = [as_arrays(item)]
        with self._reporting_lost_ranks():
            dist.broadcast_object_list(box)
        return item if self.rank == 0 else box[0]

    def close(self) -> None:
        dist.destroy_process_group()

    @contextlib.contextmanager
    def _reporting_lost_ranks(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            cause = str(error).splitlines()[0]
            raise RunError(
                f"Rank {self.rank} lost contact with another rank, which has died or stayed "
                f"silent for runner.timeout_seconds: {cause}"
            ) from None


def _attempt(store: Any, rank: int, size: int, timeout_seconds: float) -> str:
    """A name that the living ranks agree on. Restart counts will not do: each node has its own."""
    own = secrets.token_hex(8)
    if rank > 0:
        store.set(f"paceline/hello/{rank}", own)
        name = store.get(f"paceline/answer/{own}").decode()
        store.set(f"{name}/joined/{rank}", "")
        return name
    deadline = time.monotonic() + timeout_seconds
    for other in range(1, size):
        while not store.check([f"{own}/joined/{other}"]):  # a hello may be a dead rank's
            if time.monotonic() > deadline:
                raise RuntimeError(f"rank {other} did not start")
            store.set(f"paceline/answer/{store.get(f'paceline/hello/{other}').decode()}", own)
            time.sleep(0.005)
    return own
