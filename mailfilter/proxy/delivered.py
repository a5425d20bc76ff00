"""Copies that were delivered, of messages that the client has been told to send again.

SMTP has one reply for all recipients. If one's copy is deferred, so is the whole message, and each
retry would give the others another copy. This is kept in memory, so a restart costs one duplicate.
"""

import hashlib
import re
import time
from collections.abc import Iterable
from typing import Final

from mailfilter.message.framing import MAX_HEADER_BYTES
from mailfilter.units import DAY

# Mail servers give up after five days.
MEMORY_SECONDS: Final = 6 * DAY
MAX_REMEMBERED: Final = 20_000

_AUTHORS_HEADER: Final = re.compile(rb"^(?:from|to|subject|date|message-id):|^\r\n", re.I | re.M)


def fingerprint(sender: str, start: bytes, rest: Iterable[bytes]) -> bytes:
    """It covers all but what servers add on top at each try, since a false match loses mail."""
    first = _AUTHORS_HEADER.search(start, 0, MAX_HEADER_BYTES)
    contents = hashlib.sha256(f"{sender!a}\n".encode() + start[first.start() if first else 0 :])
    for chunk in rest:
        contents.update(chunk)
    return contents.digest()


class DeliveredCopies:
    def __init__(self) -> None:
        self._times: dict[tuple[bytes, str], float] = {}

    def has_any(self) -> bool:
        expired = time.monotonic() - MEMORY_SECONDS
        while self._times and next(iter(self._times.values())) < expired:
            self._drop_oldest()
        return bool(self._times)

    def has(self, message: bytes, recipient: str) -> bool:
        return (message, recipient) in self._times

    def add(self, message: bytes, recipient: str) -> None:
        self._times.setdefault((message, recipient), time.monotonic())
        if len(self._times) > MAX_REMEMBERED:
            self._drop_oldest()

    def forget(self, message: bytes, recipient: str) -> None:
        self._times.pop((message, recipient), None)

    def _drop_oldest(self) -> None:
        del self._times[next(iter(self._times))]
