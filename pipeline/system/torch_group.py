"""The ranks that torchrun starts, as a process group."""

import contextlib
import datetime
import os
import secrets
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import psutil
import torch
import torch.distributed as dist

from pipeline.errors import ConfigError, RunError
from pipeline.system.process_group import ProcessGroup
from pipeline.system.torch_store import LOOPBACK, serve_store
from pipeline.system.wire import decode, encode

_Transfer = Callable[[torch.Tensor], object]


class TorchProcessGroup(ProcessGroup):
    """CPU tensors travel by gloo, and CUDA tensors by NCCL."""

    def __init__(self, timeout_seconds: float, cuda: bool) -> None:
        timeout = datetime.timedelta(seconds=timeout_seconds)
        nccl = cuda and torch.cuda.is_available()
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        one_node = os.environ.get("LOCAL_WORLD_SIZE") == str(self.size)
        if one_node:
            _keep_to_loopback()
        with self._reporting_lost_ranks():
            store = _join_store(self.rank, one_node, timeout)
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
        if self.rank > 0:
            self._send_to_first(item)
            return [None] * self.size
        messages = [self._receive(partial(dist.recv, src=rank)) for rank in range(1, self.size)]
        items = [item]
        for message in messages:  # only now, so that an error leaves no rank waiting
            match decode(message):
                case {"item": theirs}:
                    items.append(theirs)
                case {"error": RunError() as error}:
                    raise error
        return items

    def broadcast(self, item: Any) -> Any:
        transfer = partial(dist.broadcast, src=0)
        if self.rank > 0:
            return decode(self._receive(transfer))
        self._send(encode(item), transfer)
        return item

    def close(self) -> None:
        dist.destroy_process_group()

    def _send_to_first(self, item: object) -> None:
        try:
            message = encode({"item": item})
        except RunError as error:  # rank 0 is waiting, and is the one that reports
            message = encode({"error": error})
        self._send(message, partial(dist.send, dst=0))

    def _send(self, parts: list[torch.Tensor], transfer: _Transfer) -> None:
        with self._reporting_lost_ranks():
            transfer(torch.tensor([len(parts)]))
            transfer(torch.tensor([len(part) for part in parts]))
            for part in filter(len, parts):
                transfer(part)

    def _receive(self, transfer: _Transfer) -> list[torch.Tensor]:
        with self._reporting_lost_ranks():
            count = torch.zeros(1, dtype=torch.int64)
            transfer(count)
            sizes = torch.zeros(int(count), dtype=torch.int64)
            transfer(sizes)
            parts = [torch.empty(size, dtype=torch.uint8) for size in sizes.tolist()]
            for part in filter(len, parts):
                transfer(part)
        return parts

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


def _keep_to_loopback() -> None:
    """Left to themselves, gloo and NCCL listen on the machine's network address."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(item.address == LOOPBACK for item in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", name)


def _join_store(rank: int, one_node: bool, timeout: datetime.timedelta) -> dist.Store:
    """torchrun's store, or if it shares none, one that rank 0 opens."""
    if not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise ConfigError("runner=distributed needs MASTER_ADDR and MASTER_PORT, as torchrun sets.")
    host = LOOPBACK if one_node else os.environ["MASTER_ADDR"]
    port = int(os.environ["MASTER_PORT"])
    if rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return serve_store(host, port, timeout)
    return dist.TCPStore(host, port, timeout=timeout)


def _attempt(store: dist.Store, rank: int, size: int, timeout_seconds: float) -> str:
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
