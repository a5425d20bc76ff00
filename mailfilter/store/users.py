"""Who the users are: those that [server] has found, and the removal of anyone's data."""

import json
from collections.abc import Collection
from typing import Final

from mailfilter.store.accounts import MAILBOX_USER
from mailfilter.store.database import Database

OWNER_COLUMNS: Final = ("user", "account", "model", "message")
"""A row is a user's if one of these columns names them or something of theirs."""


def enrolled(db: Database) -> dict[str, str]:
    """The user of each address. An alias's user has another address for a name."""
    return dict(db.run("SELECT address, user FROM enrolled ORDER BY address"))


def user_at(db: Database, address: str) -> str | None:
    user: str | None = db.value("SELECT user FROM enrolled WHERE address = ?", address)
    return user


def enrol(db: Database, address: str, user: str, mailbox_id: str | None) -> None:
    db.run("INSERT OR REPLACE INTO enrolled VALUES (?, ?, ?)", address, user, mailbox_id)


def with_mailbox(db: Database, mailbox_id: str | None) -> list[str]:
    rows = db.run("SELECT DISTINCT user FROM enrolled WHERE mailbox_id = ?", mailbox_id)
    return [user for (user,) in rows]


def with_records(db: Database) -> list[str]:
    """Users who have a model or a watched mailbox."""
    rows = db.run(
        "SELECT user FROM models UNION SELECT user FROM enrolled"
        f" UNION SELECT {MAILBOX_USER} FROM accounts"
    )
    return [user for (user,) in rows]


def last_visited(db: Database) -> str | None:
    user: str | None = db.value(
        "SELECT user FROM enrolled LEFT JOIN accounts ON name = user WHERE address = user"
        " ORDER BY last_scan DESC LIMIT 1"
    )
    return user


def lessons(db: Database, user: str) -> dict[str, int]:
    """How many spam and ham lessons they have."""
    query = (
        "SELECT label, count(*) FROM lessons"
        " WHERE model = (SELECT id FROM models WHERE user = ? AND task = 'spam') GROUP BY label"
    )
    return {"spam": 0, "ham": 0} | dict(db.run(query, user))


def has_messages(db: Database, user: str) -> bool:
    return bool(db.value("SELECT 1 FROM messages WHERE user = ? LIMIT 1", user))


def account_names(db: Database, user: str) -> list[str]:
    rows = db.run(f"SELECT name FROM accounts WHERE {MAILBOX_USER} = ?", user)
    return [name for (name,) in rows]


def remove(db: Database, user: str) -> list[int]:
    """Erase them from every table. Returns the models whose snapshots must go too."""
    accounts = account_names(db, user)
    models, messages = _ids(db, "models", user), _ids(db, "messages", user)
    _delete(db, "accounts", "name", accounts)
    # `models` goes before `lessons`, which spares the triggers that sum up each sender.
    theirs: list[Collection[object]] = [[user], accounts, models, messages]
    for column, owned in zip(OWNER_COLUMNS, theirs, strict=True):
        for table in _tables_with(db, column):
            _delete(db, table, column, owned)
    return models


def remove_outgoing(db: Database, senders: Collection[str], users: Collection[str]) -> None:
    """Erase mail from these addresses that was recorded under a recipient not among `users`."""
    rows = db.run(
        "SELECT id FROM messages WHERE sender IN (SELECT value FROM json_each(?))"
        " AND user NOT IN (SELECT value FROM json_each(?))",
        json.dumps(list(senders)),
        json.dumps(list(users)),
    )
    messages = [message for (message,) in rows]
    for table in _tables_with(db, "message"):
        _delete(db, table, "message", messages)
    _delete(db, "messages", "id", messages)


def _ids(db: Database, table: str, user: str) -> list[int]:
    return [number for (number,) in db.run(f"SELECT id FROM {table} WHERE user = ?", user)]


def _tables_with(db: Database, column: str) -> list[str]:
    rows = db.run(
        "SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"
        " WHERE tables.type = 'table' AND columns.name = ?",
        column,
    )
    return [table for (table,) in rows]


def _delete(db: Database, table: str, column: str, values: Collection[object]) -> None:
    query = f'DELETE FROM "{table}" WHERE "{column}" IN (SELECT value FROM json_each(?))'
    db.run(query, json.dumps(values))
