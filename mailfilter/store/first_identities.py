"""Find messages that were stored in format 1, when an identity was only its first half.

The second half cannot be worked out from an excerpt, so those rows keep the identity they have.
"""

import json
from collections.abc import Sequence
from typing import Final

from mailfilter.message.digest import Digest
from mailfilter.store import messages
from mailfilter.store.accounts import MAILBOX_USER
from mailfilter.store.database import Database

_SAME_WORDS: Final = 0.8


def are_held(db: Database) -> bool:
    return bool(db.value("SELECT has_first_identities FROM origin"))


def applied(db: Database, user: str, digests: Sequence[Digest]) -> list[Digest]:
    """With the first half alone for an identity, where that is what the store knows it by."""
    halves = [_half(name) for one in digests for name in (one.identity, one.wrapper) if name]
    held = messages.find(db, user, halves)
    query = (
        "SELECT identity FROM accounts CROSS JOIN tracked ON account = name WHERE"
        f" {MAILBOX_USER} = ? AND identity IN (SELECT value FROM json_each(?))"
    )
    tracked = {identity for (identity,) in db.run(query, user, json.dumps(halves))}

    def identity(digest: Digest) -> str:
        half = _half(digest.identity)
        if half in held:
            stored = messages.digest_of(db, held[half])
            return half if stored is None or _shows_the_same(stored, digest) else digest.identity
        if _half(digest.wrapper) in held:
            return _half(digest.wrapper)
        return half if half in tracked else digest.identity

    return [digest._replace(identity=identity(digest)) for digest in digests]


def _half(identity: str) -> str:
    return identity.partition(".")[0]


def _shows_the_same(stored: Digest, digest: Digest) -> bool:
    """The first half covers the plain part, but not HTML beside it."""
    if "text/html" not in digest.parts or stored.measure("size") == digest.measure("size"):
        return True
    words, known = digest.text[:3000].split(), set(stored.text.split())
    return sum(word in known for word in words) > _SAME_WORDS * len(words)
