"""Who sent each message in a user's mailboxes, and when. It shows who the regular senders are.

A row has a hash of the address, so that `forget` leaves none behind. `failed` is for failed
authentication, and `junked` for mail that was last seen in Junk.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Final, NamedTuple

from mailfilter.store.database import Database
from mailfilter.units import DAY

# Long enough to know a sender who writes each quarter.
KEPT_SECONDS: Final = 730 * DAY


class State(IntEnum):
    DONE = 0
    """It counts for its sender, but will give no further lesson."""
    SETTLING = 1
    """It is new, and the user may yet junk it."""
    WAITING = 2
    """For its sender to become regular."""


class Sighting(NamedTuple):
    identity: str
    sender: int
    date: float
    failed: bool
    junked: bool
    state: State


class Record(NamedTuple):
    """What has been seen of one sender."""

    messages: int = 0
    span: float = 0
    """From their first message to their last."""
    barred: bool = False
    """Some mail of theirs is junked, or failed authentication."""


def key_of(address: str) -> int:
    return int.from_bytes(hashlib.sha256(address.encode()).digest()[:8], signed=True)


def add(db: Database, user: str, sightings: Iterable[Sighting]) -> None:
    db.run_many(
        "INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(user, *sighting) for sighting in sightings],
    )


def known(db: Database, user: str, identities: Iterable[str]) -> set[str]:
    rows = db.run(
        "SELECT identity FROM sightings"
        " WHERE user = ? AND identity IN (SELECT value FROM json_each(?))",
        user,
        json.dumps(list(identities)),
    )
    return {identity for (identity,) in rows}


def set_junked(db: Database, user: str, places: Iterable[tuple[str, bool]]) -> None:
    db.run_many(
        "UPDATE sightings SET junked = ?3 WHERE user = ?1 AND identity = ?2 AND junked != ?3",
        [(user, *place) for place in places],
    )


def set_state(db: Database, user: str, identities: Collection[str], state: State) -> None:
    db.run_many(
        "UPDATE sightings SET state = ? WHERE user = ? AND identity = ?",
        [(state, user, identity) for identity in identities],
    )


def settled(db: Database, user: str, before: float, most: int) -> list[tuple[str, int]]:
    """The identity and sender of each that is `SETTLING` and came before that time."""
    return db.run(
        "SELECT identity, sender FROM sightings INDEXED BY settling_sightings"
        " WHERE user = ? AND state = 1 AND date <= ? LIMIT ?",
        user,
        before,
        most,
    )


def newest_in_state(db: Database, user: str, sender: int, state: State, most: int) -> list[str]:
    rows = db.run(
        "SELECT identity FROM sightings INDEXED BY sightings_by_sender"
        " WHERE user = ? AND sender = ? AND state = ? ORDER BY date DESC LIMIT ?",
        user,
        sender,
        state,
        most,
    )
    return [identity for (identity,) in rows]


def record_of(db: Database, user: str, sender: int) -> Record:
    ((messages, span, barred),) = db.run(
        "SELECT count(*), coalesce(max(date) - min(date), 0), EXISTS (SELECT 1 FROM sightings"
        " INDEXED BY barring_sightings WHERE user = ?1 AND sender = ?2 AND (failed OR junked))"
        " FROM sightings INDEXED BY sightings_by_sender WHERE user = ?1 AND sender = ?2",
        user,
        sender,
    )
    return Record(messages, span, bool(barred))


def has_sent_spam(db: Database, user: str, address: str) -> bool:
    """By a lesson, or by a verdict that no lesson corrects. Such mail need not be in Junk."""
    return bool(
        db.run(
            "SELECT 1 FROM messages LEFT JOIN lessons ON message = messages.id"
            " AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'spam')"
            " WHERE user = ?1 AND sender = ?2 AND coalesce(label, verdict) = 'spam' LIMIT 1",
            user,
            address,
        )
    )


def expire(db: Database, now: float) -> None:
    db.run("DELETE FROM sightings WHERE date < ? AND NOT junked", now - KEPT_SECONDS)
    db.run("DELETE FROM sightings WHERE date < ?", now - 2 * KEPT_SECONDS)
