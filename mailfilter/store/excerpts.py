"""Stored excerpts that may be damaged. One bad row must cost no more than its own lessons."""

from collections import defaultdict

import zstandard

from mailfilter.message.digest import Digest
from mailfilter.store.database import Database


def readable(packed: bytes | None) -> Digest | None:
    try:
        return Digest.unpack(packed) if packed else None
    # A damaged frame can claim any size.
    except (zstandard.ZstdError, ValueError, MemoryError):
        return None


def damaged(db: Database) -> dict[str, list[int]]:
    """By user, the messages whose excerpt cannot be read, or is gone though a lesson needs it."""
    found = defaultdict(list)
    with db.reading():
        for user, message, packed in db.connection.execute(
            "SELECT user, id, CAST(packed AS BLOB) FROM messages LEFT JOIN digests ON message = id"
            " WHERE message IS NOT NULL OR id IN (SELECT message FROM lessons)"
        ):
            if readable(packed) is None:
                found[user].append(message)
    return dict(found)
