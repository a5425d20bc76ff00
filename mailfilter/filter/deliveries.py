"""Recipients of mail that has just been passed on, on their way from delivery to the watchers."""

import threading
from collections import deque
from typing import Final

# The watchers take them at once, so only a flood comes near this. The oldest are then dropped.
MAX_WAITING: Final = 10_000


class Deliveries:
    def __init__(self) -> None:
        self._recipients: deque[str] = deque(maxlen=MAX_WAITING)
        self.news = threading.Event()
        """Set by each `add`. Whoever takes the recipients waits on it, and clears it."""

    def add(self, recipient: str) -> None:
        self._recipients.append(recipient)
        self.news.set()

    def take(self) -> list[str]:
        return [self._recipients.popleft() for _ in range(len(self._recipients))]
