"""The thread that keeps the store bounded and the models and their snapshots fresh."""

import ctypes
import threading
import time
from typing import Final

from mailfilter.errors import LoggedOnce
from mailfilter.filter import Filter

# Delivery leaves a long run of another process's lessons to this thread.
CATCH_UP_SECONDS: Final = 10.0
TRIM_SECONDS: Final = 6 * 3600.0


def return_free_memory() -> None:
    """glibc keeps what threads free. This returns 22 of 242 MB after seeding three accounts."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MaintenanceThread:
    def __init__(self, filter_: Filter) -> None:
        self._filter = filter_
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="maintenance", daemon=True)
        self.last_beat = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        trim_at, trouble = time.monotonic(), LoggedOnce("maintenance")
        while True:
            with trouble:
                if time.monotonic() >= trim_at:
                    self._filter.maintenance.trim()
                    trim_at = time.monotonic() + TRIM_SECONDS
                self._filter.maintenance.load_and_save()
            return_free_memory()
            self.last_beat = time.monotonic()
            if self._stopping.wait(CATCH_UP_SECONDS):
                return
