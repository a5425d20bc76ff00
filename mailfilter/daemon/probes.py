"""Try the listeners and the next hop of the settings, as their clients would. Nothing is sent on.

Each probe returns what it found, or raises a ServerError that has the fix.
"""

import asyncio
import re
import socket
from typing import Final, NamedTuple

from mailfilter.config.settings import Endpoint, Proxy, Socket
from mailfilter.errors import ServerError
from mailfilter.listening import is_allowed
from mailfilter.text import printable

# Monitors commonly give up on a check after ten seconds.
PROBE_SECONDS: Final = 4.0


class Probe(NamedTuple):
    """The kernel takes connections for a listener that is stuck, so it has to answer."""

    request: bytes
    reply: bytes
    """A regular expression."""


LISTENERS: Final = {
    "proxy": Probe(b"", rb"220 .*mailfilter"),
    "spamd": Probe(b"PING SPAMC/1.5\r\n\r\n", rb"SPAMD/\S+ 0 PONG"),
    # An offer of protocol version 6, and the answer to it.
    "milter": Probe(b"\0\0\0\rO\0\0\0\6\0\0\1\xff\0\0\0\0", rb"(?s)....O"),
    "metrics": Probe(b"HEAD /metrics HTTP/1.0\r\n\r\n", rb"HTTP/\S+ 200 "),
}
"""By the table of the settings that turns each on."""

_LOOPBACK_OF: Final = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def probe_listener(key: str, table: Socket) -> str:
    (request, pattern), endpoint = LISTENERS[key], table.listen
    try:
        with _connect(endpoint) as connection:
            # It would turn this machine away, as the settings ask.
            if not is_allowed(connection.getsockname(), table.allowed_networks):
                return f"listening on {endpoint}, but not for this machine"
            connection.sendall(request)
            reply = connection.recv(200)
    except TimeoutError:
        raise ServerError(f"{endpoint} does not answer: restart the daemon") from None
    except OSError as error:
        raise ServerError(
            f"the daemon runs but does not listen on {endpoint} ({error.strerror}): reload it"
        ) from None
    if not re.match(pattern, reply):
        said = reply.partition(b"\r")[0].decode(errors="replace")
        raise ServerError(f"{endpoint} answers {said!r}: see the daemon's log")
    return f"listening on {endpoint}"


def probe_next_hop(proxy: Proxy, seconds: float, recipient: str | None = None) -> str:
    from mailfilter.proxy import next_hop
    from mailfilter.proxy.syntax import Path

    async def offer(hop: next_hop.NextHop, recipient: str) -> None:
        if (reply := await hop.mail(Path("", ()), [])).ok:
            reply = await hop.rcpt(Path(recipient, ()))
        if not reply.ok:
            hop.close()
            raise ServerError(
                f"{proxy.next_hop} refuses mail for {recipient}, which would bounce:"
                f" {printable(str(reply))}. For a system user, Dovecot's auth_username_format must"
                " drop the domain"
            )

    async def greet() -> str:
        hop = next_hop.NextHop(proxy, seconds, socket.gethostname(), f" {next_hop.GREETING} ")
        if not await hop.connect():
            raise ServerError(
                f"{proxy.next_hop} failed: {hop.failure}. Start it, or correct proxy.next_hop"
            )
        if recipient:
            await offer(hop, recipient)
        hop.quit()
        return f"{proxy.next_hop} {f'takes mail for {recipient}' if recipient else 'answers'}"

    # It would log that it is deferring mail.
    next_hop.log.disabled = True
    try:
        return asyncio.run(greet())
    finally:
        next_hop.log.disabled = False


def _connect(endpoint: Endpoint) -> socket.socket:
    if not endpoint.path:
        host = _LOOPBACK_OF.get(endpoint.host, endpoint.host)
        return socket.create_connection((host, endpoint.port), PROBE_SECONDS)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PROBE_SECONDS)
    try:
        connection.connect(endpoint.path)
    except OSError:
        connection.close()
        raise
    return connection
