"""The spamd listener."""

import logging
import socket
import time
from typing import Final

from mailfilter.config.settings import Spamd
from mailfilter.connection_threads import ThreadedServer
from mailfilter.errors import StoreError
from mailfilter.filter import Filter
from mailfilter.in_flight import CHUNK_BYTES, Spool
from mailfilter.listening import is_allowed
from mailfilter.spamd.answers import answer
from mailfilter.spamd.protocol import Refusal, read_request

# Closing with the request unread would reset the connection, and the client would miss the reason.
LINGER_SECONDS: Final = 0.5

log: Final = logging.getLogger(__name__)


class SpamdServer(ThreadedServer[Spamd]):
    def __init__(self, filter_: Filter, settings: Spamd) -> None:
        super().__init__("spamd", filter_, settings)

    def serve(self, connection: socket.socket, peer: object, *, crowded: bool) -> None:
        connection.settimeout(self._limits.idle_seconds)
        try:
            if not is_allowed(peer, self._settings.allowed_networks):
                raise Refusal("EX_NOPERM", "This address may not use the spam filter")
            if crowded:
                raise Refusal("EX_TEMPFAIL", "Too many connections")
            spool = Spool(self._filter.settings.state_dir)
            with spool, connection.makefile("rb") as stream:
                request = read_request(stream, self._limits.message_bytes, spool)
                for chunk in answer(self._filter, request, allow_tell=self._settings.allow_tell):
                    connection.sendall(chunk)
            if request.verb != "PING":
                return
        except Refusal as refusal:
            connection.sendall(refusal.reply)
        except TimeoutError:
            connection.sendall(Refusal("EX_TEMPFAIL", "Idle for too long").reply)
        except OSError:
            raise
        except Exception as error:
            log.error("spamd: failed: %s", error, exc_info=not isinstance(error, StoreError))
            connection.sendall(Refusal("EX_TEMPFAIL", "The spam filter failed").reply)
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(LINGER_SECONDS)
        deadline = time.monotonic() + LINGER_SECONDS
        while connection.recv(CHUNK_BYTES) and time.monotonic() < deadline:
            pass
