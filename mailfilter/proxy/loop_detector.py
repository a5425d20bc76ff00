"""Notice mail that comes back through other servers again and again."""

import re
import time
from collections.abc import Sequence
from typing import Final

from mailfilter.message.framing import MAX_HEADER_BYTES

# Forwarding and mailing lists bring a message back too, but for other recipients.
MAX_PASSES: Final = 4
# Once the loop is mended, the deferred mail must get through.
MEMORY_SECONDS: Final = 600.0
MAX_REMEMBERED: Final = 5000

_MESSAGE_ID: Final = re.compile(rb"\nmessage-id:\s*(\S+)")


class LoopDetector:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, int, float]] = {}

    def is_looping(self, message: bytes, recipients: Sequence[str]) -> bool:
        """A loop brings the same mail for the same people, each time with more Received lines."""
        head = b"\n" + message[:MAX_HEADER_BYTES].partition(b"\r\n\r\n")[0].lower()
        if not (message_id := _MESSAGE_ID.search(head)):
            return False
        key, now = hash((message_id[1], *recipients)), time.monotonic()
        hops = head.count(b"\nreceived:")
        passes, hops_before, first = self._seen.pop(key, (0, -1, now))
        if now - first > MEMORY_SECONDS:
            passes, first = 0, now
        passes += hops > hops_before
        self._seen[key] = (passes, max(hops, hops_before), first)
        if len(self._seen) > MAX_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return passes > MAX_PASSES
