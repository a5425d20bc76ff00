"""The addresses and domains that each user has allowed or blocked by command."""

import json
from collections.abc import Iterable
from typing import Literal

from mailfilter.store.database import Database

ListName = Literal["allow", "block"]


def put(db: Database, user: str, entry: str, name: ListName, now: float) -> None:
    db.run("INSERT OR REPLACE INTO listed_senders VALUES (?, ?, ?, ?)", user, entry, name, now)


def remove(db: Database, user: str, entry: str) -> None:
    db.run("DELETE FROM listed_senders WHERE user = ? AND entry = ?", user, entry)


def of_user(db: Database, user: str, name: ListName) -> dict[str, float]:
    """Each entry, and when it was made."""
    query = "SELECT entry, time FROM listed_senders WHERE user = ? AND list = ?"
    return dict(db.run(query, user, name))


def among(db: Database, user: str, entries: Iterable[str]) -> dict[str, ListName]:
    query = (
        "SELECT entry, list FROM json_each(?2) CROSS JOIN listed_senders"
        " WHERE user = ?1 AND entry = value"
    )
    return dict(db.run(query, user, json.dumps(list(entries))))
