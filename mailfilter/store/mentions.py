"""Find the messages that a user names, and say which they are."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from mailfilter.store.database import Database


class Mention(NamedTuple):
    message: int
    user: str
    identity: str
    message_id: str
    sender: str
    subject: str


def message_ids(db: Database, user: str) -> list[tuple[int, str]]:
    """Each as it stood in its header."""
    return db.run("SELECT id, message_id FROM messages WHERE user = ? AND message_id != ''", user)


def of(db: Database, messages: Iterable[int]) -> dict[int, Mention]:
    rows = db.run(
        "SELECT id, user, identity, message_id, sender, subject FROM messages"
        " WHERE id IN (SELECT value FROM json_each(?))",
        json.dumps(list(messages)),
    )
    return {row[0]: Mention(*row) for row in rows}
