"""The milter's listener.

Contract: the protocol has no way to say "busy" or "bad request", so the connection is closed. The
mail server then does with the mail what its own setting says for a milter that is down.
"""

import logging
import socket
from contextlib import suppress
from typing import Final

from mailfilter.config.settings import Milter
from mailfilter.connection_threads import ThreadedServer
from mailfilter.filter import Filter
from mailfilter.in_flight import CHUNK_BYTES, give_way
from mailfilter.listening import is_allowed
from mailfilter.milter.answers import answer
from mailfilter.milter.mail import Mail
from mailfilter.milter.protocol import QUIT, Packets, ProtocolError
from mailfilter.milter.session import Session

# Postfix is silent while a sender uploads. If we gave up first, slow spam would pass unjudged.
PATIENCE_SECONDS: Final = 2 * 3600.0

log: Final = logging.getLogger(__name__)


class MilterServer(ThreadedServer[Milter]):
    def __init__(self, filter_: Filter, settings: Milter) -> None:
        super().__init__("milter", filter_, settings)
        self._connections: set[socket.socket] = set()

    def serve(self, connection: socket.socket, peer: object, *, crowded: bool) -> None:
        self._connections.add(connection)
        try:
            if not is_allowed(peer, self._settings.allowed_networks):
                raise ProtocolError("it is not in milter.allowed_networks")
            if crowded:
                raise ProtocolError("there are more connections than limits.connections")
            self._converse(connection)
        except OSError:
            raise
        except Exception as error:
            is_bug = not isinstance(error, ProtocolError)
            who = peer[0] if isinstance(peer, tuple) else "a local client"
            log.error("milter: hung up on %s: %s", who, error, exc_info=is_bug)
        finally:
            self._connections.discard(connection)

    def stop(self) -> None:
        """What has arrived is still answered. A connection could otherwise stay for hours."""
        super().stop()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)

    def _converse(self, connection: socket.socket) -> None:
        packets, session = Packets(), Session()
        connection.settimeout(self._limits.idle_seconds)
        while received := connection.recv(CHUNK_BYTES):
            for command, data in packets.feed(received):
                if command == QUIT:
                    return
                reply = session.hear(command, data)
                if isinstance(reply, Mail):
                    reply = answer(self._filter, self._settings, reply)
                if reply:
                    connection.sendall(reply)
            if connection.family != socket.AF_UNIX:
                # Postfix holds back its next write until this one is acknowledged, which Linux
                # would put off for 40 ms in the hope of a reply to carry it.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            give_way(session.received)
            if session.has_begun:
                connection.settimeout(max(self._limits.idle_seconds, PATIENCE_SECONDS))
