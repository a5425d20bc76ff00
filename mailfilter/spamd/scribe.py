"""Write verdicts to history after they have been answered, a few to a transaction."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Final

from mailfilter.errors import logging_failure
from mailfilter.store.database import Database

# Long enough to gather a few in a burst, and short enough that writing them holds nobody up.
GATHER_SECONDS: Final = 0.004
# While the store is locked, history is dropped rather than piled up.
MAX_WAITING: Final = 1000


class Scribe:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="spamd history", daemon=True)
        self._thread.start()

    def later(self, write: Callable[[], None]) -> None:
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(write)

    def finish(self, seconds: float) -> None:
        self._waiting.put(None)
        self._thread.join(seconds)

    def _run(self) -> None:
        while first := self._waiting.get():
            time.sleep(GATHER_SECONDS)
            writes = [first, *(self._waiting.get() for _ in range(self._waiting.qsize()))]
            with logging_failure("spamd: cannot write history"), self._db.writing(durable=False):
                for write in filter(None, writes):
                    write()
            if None in writes:
                return
