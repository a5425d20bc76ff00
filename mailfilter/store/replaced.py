"""Lessons that later ones replaced, kept for a while so that they can be put back."""

import json
from collections.abc import Collection

from mailfilter.store.database import Database
from mailfilter.store.ledger import Row, Source


def note(db: Database, model: int, old: Row, now: float) -> None:
    db.run("INSERT INTO replaced_lessons VALUES (?, ?, ?, ?, ?, ?, ?)", model, now, *old[1:])


def take(db: Database, model: int, messages: Collection[int], since: float) -> list[Row]:
    """The lessons that these messages had at that time. What came after it is forgotten."""
    rows = db.run(
        "DELETE FROM replaced_lessons WHERE model = ? AND replaced_at >= ?"
        " AND message IN (SELECT value FROM json_each(?))"
        " RETURNING message, label, source, rescue, time",
        model,
        since,
        json.dumps(list(messages)),
    )
    held = [
        Row(0, message, label, Source(source), bool(rescue), time)
        for message, label, source, rescue, time in rows
        if time < since
    ]
    return sorted(held, key=lambda row: (row.time, row.message))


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
