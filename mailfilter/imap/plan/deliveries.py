"""Name a message's deliveries, to tell a second one from a copy that a client made. Pure."""

import zlib
from typing import Final

from mailfilter.message.digest import Digest
from mailfilter.tracking import Tracked

MAX_DELIVERIES: Final = 10


def names(digest: Digest) -> list[str]:
    """A hash of each of the top Received lines. A client may put its own above the server's."""
    lines = digest.header("received")[:3]
    return [f"{zlib.crc32(''.join(line.split())[:200].encode()):08x}" for line in lines] or ["-"]


def noted(message: Tracked, digest: Digest) -> Tracked:
    known = dict.fromkeys([*message.deliveries.split(), names(digest)[0]])
    return message._replace(deliveries=" ".join(list(known)[-MAX_DELIVERIES:]))


def is_known(message: Tracked, digest: Digest) -> bool:
    return not set(message.deliveries.split()).isdisjoint(names(digest))


def are_several(message: Tracked) -> bool:
    return " " in message.deliveries
