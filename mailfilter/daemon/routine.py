"""A worker that is one thread with one loop."""

import threading
import time
from abc import ABC, abstractmethod


class Routine(ABC):
    def __init__(self, name: str) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self.last_beat = time.monotonic()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    @abstractmethod
    def _run(self) -> None:
        """Until `_stopping` is set. Each round renews `last_beat`."""
