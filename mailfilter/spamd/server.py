"""The spamd listener. Each connection has a thread, so a slow client holds up nobody."""

import logging
import socket
import threading
import time
from contextlib import suppress
from typing import Final

from mailfilter.config.settings import Spamd
from mailfilter.filter import Filter
from mailfilter.listening import is_allowed, listen
from mailfilter.spamd.answers import answer
from mailfilter.spamd.protocol import Refusal, read_request

SPARE_THREADS: Final = 4
# Closing with the request unread would reset the connection, and the client would miss the reason.
LINGER_SECONDS: Final = 0.5

log: Final = logging.getLogger(__name__)


class SpamdServer:
    """Threads wait in `accept` themselves, which saves a hand-over on each request."""

    def __init__(self, filter_: Filter, settings: Spamd) -> None:
        self._filter, self._settings, self._limits = filter_, settings, filter_.settings.limits
        self._changed = threading.Condition()
        self._waiting = self._serving = 0
        self._stopping = False

    @property
    def last_beat(self) -> float:
        """It has no loop to get stuck in. What it could wait on is the store, which others show."""
        return time.monotonic()

    def reconfigure(self, settings: Spamd) -> None:
        self._settings, self._limits = settings, self._filter.settings.limits

    def start(self) -> None:
        self._listener = listen(self._settings.listen, "spamd.listen")
        self._add_thread()
        log.info("spamd: listening on %s", self._settings.listen)

    def stop(self) -> None:
        self._stopping = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def join(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._serving, seconds)

    def _add_thread(self) -> None:
        self._waiting += 1
        threading.Thread(target=self._work, name="spamd", daemon=True).start()

    def _work(self) -> None:
        while not self._stopping:
            try:
                connection, peer = self._listener.accept()
            except OSError:
                time.sleep(0.1)  # out of descriptors, or stopping
                continue
            with self._changed:
                self._waiting, self._serving = self._waiting - 1, self._serving + 1
                serving = self._serving
                # Threads beyond the limit only refuse, and there is a limit to those too.
                if not self._waiting and serving < 2 * self._limits.connections + 1:
                    self._add_thread()
            with connection, suppress(OSError):
                self._serve(connection, peer, crowded=serving > self._limits.connections)
            with self._changed:
                self._serving -= 1
                self._changed.notify_all()
                if self._waiting >= SPARE_THREADS:
                    return
                self._waiting += 1

    def _serve(self, connection: socket.socket, peer: object, *, crowded: bool) -> None:
        connection.settimeout(self._limits.idle_seconds)
        try:
            if not is_allowed(peer, self._settings.allowed_networks):
                raise Refusal("EX_NOPERM", "This address may not use the spam filter")
            if crowded:
                raise Refusal("EX_TEMPFAIL", "Too many connections")
            with connection.makefile("rb") as stream:
                request = read_request(stream, self._limits.message_bytes)
            connection.sendall(answer(self._filter, request, allow_tell=self._settings.allow_tell))
            if request.verb != "PING":
                return
        except Refusal as refusal:
            connection.sendall(refusal.reply)
        except TimeoutError:
            connection.sendall(Refusal("EX_TEMPFAIL", "Idle for too long").reply)
        except OSError:
            raise
        except Exception:
            log.exception("spamd: internal error")
            connection.sendall(Refusal("EX_TEMPFAIL", "The spam filter failed").reply)
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(LINGER_SECONDS)
        deadline = time.monotonic() + LINGER_SECONDS
        while connection.recv(1 << 20) and time.monotonic() < deadline:
            pass
