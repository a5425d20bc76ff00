"""The thread that keeps the store bounded and its snapshots fresh."""

import ctypes
import logging
import threading
import time
from typing import Final

from mailfilter.errors import MailfilterError
from mailfilter.filter import Filter, upkeep

SNAPSHOT_SECONDS: Final = 60.0
TRIM_SECONDS: Final = 6 * 3600.0

log: Final = logging.getLogger(__name__)


def return_free_memory() -> None:
    """glibc keeps what threads free. This returns 22 of 242 MB after seeding three accounts."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MaintenanceThread:
    def __init__(self, filter_: Filter) -> None:
        self._filter = filter_
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
        self.last_beat = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        trim_at, trouble = time.monotonic(), ""
        while True:
            try:
                if time.monotonic() >= trim_at:
                    upkeep.trim(self._filter)
                    trim_at = time.monotonic() + TRIM_SECONDS
                upkeep.save_snapshots(self._filter)
                trouble = ""
            except Exception as error:
                if str(error) != trouble:
                    log.error("upkeep: %s", error, exc_info=not isinstance(error, MailfilterError))
                trouble = str(error)
            return_free_memory()
            self.last_beat = time.monotonic()
            if self._stopping.wait(SNAPSHOT_SECONDS):
                return
