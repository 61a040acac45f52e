"""The store through which ranks find each other. Torch's own listens on every interface."""

import datetime
import ipaddress
import socket

import torch.distributed as dist

from pipeline.errors import ConfigError

LOOPBACK = "127.0.0.1"


def serve_store(host: str, port: int, timeout: datetime.timedelta) -> dist.TCPStore:
    """A store that listens on `host` alone. Port 0 takes a free one.

    A later store of this process on the same port, such as torchrun's, shares its socket.
    """
    try:
        family, _, _, _, address = _resolve(host, port)
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise ConfigError(
            f"The ranks' store cannot listen on {host}, port {port}: {error}. --master-addr must "
            "be an address of the first node, and --master-port a free port there."
        ) from None
    return dist.TCPStore(
        host,
        listener.getsockname()[1],
        is_master=True,
        timeout=timeout,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )


def _resolve(host: str, port: int) -> tuple:
    choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    choice = min(choices, key=lambda item: item[0] != socket.AF_INET)
    found = choice[4][0]
    # Debian gives a machine's own name a loopback address, which no other node could reach.
    if ipaddress.ip_address(found).is_loopback and host not in (found, "localhost"):
        raise ConfigError(
            f"On this machine {host} means {found}, which other nodes cannot reach. Give "
            "--master-addr as the IP address by which they know it."
        )
    return choice
