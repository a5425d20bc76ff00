"""The messages that lessons and history refer to, and their excerpts."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mailfilter.message.authentication import claim
from mailfilter.message.digest import Digest
from mailfilter.message.domains import is_open_to_all, organisation
from mailfilter.message.names import name_fit
from mailfilter.store import senders
from mailfilter.store.database import Database
from mailfilter.store.excerpts import readable


class Held(NamedTuple):
    id: int
    is_new: bool


class Origin(NamedTuple):
    authentication: str
    claim: str
    """Which server it says authenticated it; see mailfilter.message.authentication."""
    organisation: str
    name: str
    fits: bool
    """The name is the organisation's."""
    list_address: str
    """Of the mailing list that sent it on, if one did."""

    @classmethod
    def of(cls, digest: Digest) -> "Origin":
        """Without `authentication`, which depends on whose results the user believes."""
        owner, name = organisation(digest.sender_domain), digest.sender_name
        fits = name_fit(name, owner) == "fits" and not is_open_to_all(digest.sender_domain)
        return cls("", claim(digest), owner, name, fits, digest.list_address)


def find(db: Database, user: str, identities: Iterable[str]) -> dict[str, int]:
    return dict(
        db.run(
            "SELECT identity, id FROM messages"
            " WHERE user = ? AND identity IN (SELECT value FROM json_each(?))",
            user,
            json.dumps(list(identities)),
        )
    )


def remember(
    db: Database, user: str, digests: Sequence[Digest], now: float, packed: Sequence[bytes] = ()
) -> list[Held]:
    """What is held already stays as it is, since a lesson may rest on it."""
    held = []
    for index, digest in enumerate(digests):
        fresh = db.value(
            "INSERT INTO messages (user, identity, message_id, sender, subject, seen)"
            " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET (sender, subject, seen) = (excluded.sender, excluded.subject, excluded.seen)"
            " WHERE NOT EXISTS (SELECT 1 FROM digests WHERE message = id) RETURNING id",
            user,
            digest.identity,
            digest.message_id,
            digest.sender,
            digest.subject,
            now,
        )
        if fresh:
            excerpt = packed[index] if packed else digest.pack()
            db.run("INSERT INTO digests VALUES (?, ?)", fresh, excerpt)
            senders.note_received(db, user, digest)
        message = fresh or find(db, user, [digest.identity])[digest.identity]
        held.append(Held(message, is_new=bool(fresh)))
    return held


def set_origin(db: Database, message: int, origin: Origin) -> None:
    """Before the message gets a spam or ham lesson, which is summed up by sender."""
    columns = ", ".join(Origin._fields)
    db.run(f"UPDATE messages SET ({columns}) = (?, ?, ?, ?, ?, ?) WHERE id = ?", *origin, message)


def digest_of(db: Database, message: int) -> Digest | None:
    """None if its excerpt is not held, or is damaged."""
    return readable(db.value("SELECT CAST(packed AS BLOB) FROM digests WHERE message = ?", message))


def set_verdicts(db: Database, verdicts: Iterable[tuple[str, float, float, int]]) -> None:
    """Each is a verdict, its points, its time and the message."""
    db.run_many("UPDATE messages SET verdict = ?, points = ?, seen = ? WHERE id = ?", verdicts)


def verdict_of(db: Database, message: int) -> tuple[str | None, float | None]:
    """The last verdict that a ready model gave, and its points."""
    ((verdict, points),) = db.run("SELECT verdict, points FROM messages WHERE id = ?", message)
    return verdict, points


def erase(db: Database, messages: Iterable[int]) -> None:
    """Leave nothing of these messages but their Message-ID, unless a lesson still needs them."""
    for message in messages:
        if not db.value("SELECT 1 FROM lessons WHERE message = ?", message):
            for table in ("digests", "replaced_lessons"):
                db.run(f"DELETE FROM {table} WHERE message = ?", message)
            db.run(
                "UPDATE messages SET sender = '', subject = '', claim = NULL, organisation = NULL,"
                " name = NULL, list_address = NULL WHERE id = ?",
                message,
            )


def expire(db: Database, excerpts_before: float) -> None:
    """Drop old excerpts that no lesson needs, and then the rows that nothing mentions."""
    db.run(
        "DELETE FROM digests WHERE message IN (SELECT id FROM messages WHERE seen < ?"
        " AND NOT EXISTS (SELECT 1 FROM lessons WHERE message = messages.id))",
        excerpts_before,
    )
    db.run(
        "DELETE FROM messages WHERE seen < ? AND id NOT IN (SELECT message FROM events)"
        " AND NOT EXISTS (SELECT 1 FROM lessons WHERE message = messages.id)",
        excerpts_before,
    )
