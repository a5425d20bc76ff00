"""The thread that keeps the store bounded and the models and their snapshots fresh."""

import ctypes
import time
from typing import Final

from mailfilter.daemon.routine import Routine
from mailfilter.errors import LoggedOnce
from mailfilter.filter import Filter

# When another process has taught many lessons, this thread loads them, so that no mail waits.
CATCH_UP_SECONDS: Final = 10.0
TRIM_SECONDS: Final = 6 * 3600.0


def return_free_memory() -> None:
    """glibc keeps what threads free. This returns 22 of 242 MB after seeding three accounts."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class MaintenanceThread(Routine):
    def __init__(self, filter_: Filter) -> None:
        super().__init__("maintenance")
        self._filter = filter_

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
