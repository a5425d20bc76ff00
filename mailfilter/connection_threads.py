"""A listener that gives each connection a thread, so that a slow client holds up nobody."""

import logging
import socket
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Final, Generic, TypeVar

from mailfilter.config.settings import Milter, Spamd
from mailfilter.filter import Filter
from mailfilter.listening import listen

Table = TypeVar("Table", Milter, Spamd)

SPARE_THREADS: Final = 4

log: Final = logging.getLogger(__name__)


class ThreadedServer(ABC, Generic[Table]):
    """Threads wait in `accept` themselves, which saves a hand-over on each request."""

    def __init__(self, name: str, filter_: Filter, settings: Table) -> None:
        self._name, self._filter = name, filter_
        self.reconfigure(settings)
        self._changed = threading.Condition()
        self._waiting = self._serving = 0
        self._stopping = False

    @abstractmethod
    def serve(self, connection: socket.socket, peer: object, *, crowded: bool) -> None:
        """A connection that is `crowded` is past the limit. OSError ends it quietly."""

    @property
    def last_beat(self) -> float:
        """It has no loop to get stuck in, and other workers show when the store is stuck."""
        return time.monotonic()

    def reconfigure(self, settings: Table) -> None:
        """Use these settings, bar the address, and the Filter's present limits."""
        self._settings: Table = settings
        self._limits = self._filter.settings.limits

    def start(self) -> None:
        self._listener = listen(self._settings.listen, f"{self._name}.listen")
        self._add_thread()
        log.info("%s: listening on %s", self._name, self._settings.listen)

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
        threading.Thread(target=self._work, name=self._name, daemon=True).start()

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
                self.serve(connection, peer, crowded=serving > self._limits.connections)
            with self._changed:
                self._serving -= 1
                self._changed.notify_all()
                if self._waiting >= SPARE_THREADS:
                    return
                self._waiting += 1
