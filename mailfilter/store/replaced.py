"""Lessons that later ones replaced, kept for a while so that they can be put back."""

import json
from collections.abc import Collection
from typing import Final

from mailfilter.store.database import Database
from mailfilter.store.ledger import Row, Source

_REPLACED_SINCE: Final = (
    "model = ?1 AND replaced_at >= ?2 AND message IN (SELECT value FROM json_each(?3))"
)


def note(db: Database, model: int, old: Row, now: float) -> None:
    db.run("INSERT INTO replaced_lessons VALUES (?, ?, ?, ?, ?, ?, ?)", model, now, *old[1:])


def held_at(db: Database, model: int, messages: Collection[int], time: float) -> list[Row]:
    """The lessons that these messages had at that time.

    A seed counts whenever it was learned, since it stands for what the user had done before.
    """
    rows = db.run(
        "SELECT message, label, source, rescue, max(time) FROM replaced_lessons"
        f" WHERE {_REPLACED_SINCE} AND (time < ?2 OR source = 'seed') GROUP BY message",
        model,
        time,
        json.dumps(list(messages)),
    )
    held = [
        Row(0, message, label, Source(source), bool(rescue), learned)
        for message, label, source, rescue, learned in rows
    ]
    return sorted(held, key=lambda row: (row.time, row.message))


def take(db: Database, model: int, messages: Collection[int], since: float) -> list[Row]:
    """As `held_at`, and what came after that time is forgotten."""
    held = held_at(db, model, messages, since)
    query = f"DELETE FROM replaced_lessons WHERE {_REPLACED_SINCE}"
    db.run(query, model, since, json.dumps(list(messages)))
    return held


def recount_senders(db: Database, model: int, user: str, messages: Collection[int]) -> None:
    """Sum up the senders of these messages afresh, as if no other lessons had ever been.

    A sender's standing depends on the order of their lessons, so subtracting one leaves a trace.
    """
    among = "IN (SELECT value FROM json_each(?))"
    senders = db.value(
        f"SELECT json_group_array(DISTINCT sender) FROM messages WHERE id {among} AND sender != ''",
        json.dumps(list(messages)),
    )
    db.run(f"DELETE FROM senders WHERE user = ? AND address {among}", user, senders)
    lessons = db.run(
        "DELETE FROM lessons WHERE +model = ? AND message IN"
        f" (SELECT id FROM messages WHERE user = ? AND sender {among})"
        " RETURNING time, position, model, message, label, source, rescue",
        model,
        user,
        senders,
    )
    db.run_many(
        "INSERT INTO lessons (time, position, model, message, label, source, rescue, steps)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, x'')",
        sorted(lessons),
    )


def expire(db: Database, before: float) -> None:
    db.run("DELETE FROM replaced_lessons WHERE replaced_at < ?", before)
