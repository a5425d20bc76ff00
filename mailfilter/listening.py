"""Listening sockets, and who may connect to them."""

import ipaddress
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from mailfilter.config.settings import Endpoint
from mailfilter.errors import ConfigError

BACKLOG: Final = 256


def listen(endpoint: Endpoint, key: str) -> socket.socket:
    try:
        if endpoint.path:
            return _listen_on_path(endpoint.path)
        family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
        listener = socket.create_server(
            (endpoint.host, endpoint.port), family=family, backlog=BACKLOG
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise ConfigError(f"cannot listen on {endpoint}: {cause}. Check {key}") from None
    # Connections inherit it. Without it, the second of two replies waits for the first one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_allowed(peer: object, networks: Sequence[str]) -> bool:
    """Anyone may use a Unix socket, or a port without a list, which must be on loopback."""
    if not networks or not isinstance(peer, tuple):
        return True
    address = ipaddress.ip_address(peer[0])
    return any(address in ipaddress.ip_network(network, strict=False) for network in networks)


def _listen_on_path(path: str) -> socket.socket:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        # A socket that nobody answers was left by a crash.
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path):
            os.unlink(path)
    listener = socket.create_server(path, family=socket.AF_UNIX, backlog=BACKLOG)
    # As open as a loopback port. The folder's permissions can narrow that.
    os.chmod(path, 0o666)
    return listener
