"""torchrun with its store on one address: `python -m entry.torchrun --nproc-per-node 2 ...`."""

import argparse
import datetime
import sys
from collections.abc import Sequence

from torch.distributed import TCPStore, run

from entry._command import plain_exits
from pipeline.errors import ConfigError
from pipeline.system.torch_store import LOOPBACK, serve_store

_DEFAULT_PORT = 29500
_TIMEOUT = datetime.timedelta(minutes=10)


def main(arguments: Sequence[str]) -> None:
    options = run.parse_args(arguments)
    with plain_exits():
        store = _store_for(options)
    run.run(options)
    del store  # only now may it stop listening


def _store_for(options: argparse.Namespace) -> TCPStore | None:
    """Opens the store if this node is the first, and points `options` at it."""
    if options.rdzv_backend != "static" or options.rdzv_endpoint:
        raise ConfigError(
            "Name the first node by --master-addr and --master-port, and not by --rdzv-backend "
            "or --rdzv-endpoint: torchrun's elastic rendezvous unpickles what other nodes send."
        )
    _, nodes = run.parse_min_max_nnodes(options.nnodes)
    options.standalone = False
    if nodes == 1:
        options.master_addr = LOOPBACK
        options.master_port = options.master_port or 0
    elif options.master_port is None:
        options.master_port = _DEFAULT_PORT
    if options.node_rank != 0:
        return None
    store = serve_store(options.master_addr, options.master_port, _TIMEOUT)
    options.master_port = store.port
    return store


if __name__ == "__main__":
    main(sys.argv[1:])
