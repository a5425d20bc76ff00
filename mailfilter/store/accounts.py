"""Which of the watcher's records belong to an account, though its name or its server changed."""

import json
from collections.abc import Mapping
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.store.database import Database

TABLES: Final = {"accounts": "name"} | dict.fromkeys(
    "folders tracked tracked_details copies gaps first_tries bursts junkings reviews".split(),
    "account",
)
"""All that the watcher remembers, and the column that names the account in each."""
MAILBOX_USER: Final = "json_extract(mailbox, '$[2]')"
"""SQL for the user in a row of `accounts`, as `mailbox_of` wrote it."""


def mailbox_of(account: Account) -> str:
    return json.dumps([account.host.lower(), account.username, account.user])


def stored_name(db: Database, name: str, configured: Mapping[str, str]) -> str | None:
    """The name that this very mailbox's records have. `configured` has mailboxes by name."""
    rows = db.run("SELECT name FROM accounts WHERE mailbox = ?", configured[name])
    names = [old for (old,) in rows if old == name or configured.get(old) != configured[name]]
    return name if name in names else next(iter(names), None)


def claim(db: Database, name: str, configured: Mapping[str, str]) -> None:
    """Give the account its records: its own under any name, or else those of one that it replaces.

    Of another mailbox only the messages are kept, to be recognised if they have been uploaded.
    """
    own = stored_name(db, name, configured)
    if own == name:
        return
    source = own or _predecessor(db, name, configured)
    if source != name and (other := db.value("SELECT mailbox FROM accounts WHERE name = ?", name)):
        # Two accounts may have swapped names, and the other has yet to claim these.
        _rename(db, name, f"{name} {other}")
    if source and source != name:
        _rename(db, source, name)
    if not own:
        for table in ("folders", "copies", "gaps", "first_tries"):
            db.run(f"DELETE FROM {table} WHERE account = ?", name)
        db.run("UPDATE tracked SET folder = '', inbox_uid = 0 WHERE account = ?", name)
        db.run("INSERT OR REPLACE INTO accounts VALUES (?, ?, 0, 0)", name, configured[name])


def _predecessor(db: Database, name: str, configured: Mapping[str, str]) -> str | None:
    """A mailbox that the settings no longer have, with the same name or else the same user."""
    rows = db.run(
        "SELECT name, mailbox FROM accounts WHERE name = ?1"
        f" OR {MAILBOX_USER} = json_extract(?2, '$[2]')"
        " ORDER BY name != ?1, last_scan DESC",
        name,
        configured[name],
    )
    return next((old for old, mailbox in rows if mailbox not in configured.values()), None)


def _rename(db: Database, old: str, new: str) -> None:
    for table, column in TABLES.items():
        db.run(f"UPDATE OR REPLACE {table} SET {column} = ? WHERE {column} = ?", new, old)
