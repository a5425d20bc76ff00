"""What the IMAP watcher remembers of an account: its folders, and where each message is."""

import json
from collections.abc import Iterable, Sequence
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.message.folders import Role
from mailfilter.store.database import Database
from mailfilter.tracking import INBOX, Copy, Evidence, Folder, Intent, Stage, Tracked
from mailfilter.units import DAY

# After this, a message is as good as unknown: too old to be new, and its excerpt has expired.
TRACKED_SECONDS: Final = 30 * DAY
# But what is in Junk or a sorting folder must be recognised when it leaves.
FILED_SECONDS: Final = 730 * DAY

_TRACKED: Final = Tracked._fields[:-1]
_IDENTITIES: Final = "account = ? AND identity IN (SELECT value FROM json_each(?))"


class MailboxRecords:
    def __init__(self, db: Database, account: Account) -> None:
        self._db = db
        self._name = account.name
        self._mailbox = json.dumps([account.host.lower(), account.username, account.user])

    def scan_times(self) -> tuple[float, float]:
        """`last_scan` and `unindexed_until`. If the name is now another mailbox's, start over."""
        rows = self._db.run(
            "SELECT last_scan, unindexed_until FROM accounts WHERE name = ? AND mailbox = ?",
            self._name,
            self._mailbox,
        )
        if not rows:
            for table in ("folders", "tracked", "copies"):
                self._db.utils.table(table).delete_where("account = ?", [self._name])
            self.save_scan_times(0, 0)
        return rows[0] if rows else (0, 0)

    def is_known(self) -> bool:
        query = "SELECT 1 FROM accounts WHERE name = ? AND mailbox = ?"
        return bool(self._db.value(query, self._name, self._mailbox))

    def save_scan_times(self, last_scan: float, unindexed_until: float) -> None:
        row = (self._name, self._mailbox, last_scan, unindexed_until)
        self._db.run("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?, ?)", *row)

    def folders(self) -> dict[str, Folder]:
        query = f"SELECT {', '.join(Folder._fields)} FROM folders WHERE account = ?"
        folders = map(Folder._make, self._db.run(query, self._name))
        return {f.name: f._replace(role=Role(f.role), stage=Stage(f.stage)) for f in folders}

    def save_folder(self, folder: Folder) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?, ?, ?)", self._name, *folder
        )

    def drop_folder(self, name: str) -> None:
        """Its UIDs mean nothing any more, and its mail's vanishing teaches nothing."""
        self._db.run("DELETE FROM folders WHERE account = ? AND name = ?", self._name, name)
        self._db.run("DELETE FROM copies WHERE account = ? AND folder = ?", self._name, name)
        if name == INBOX:
            self._db.run("UPDATE tracked SET inbox_uid = 0 WHERE account = ?", self._name)

    def load(self, identities: Iterable[str]) -> dict[str, Tracked]:
        wanted = (self._name, json.dumps(list(identities)))
        copies: dict[str, tuple[Copy, ...]] = {}
        for identity, folder, uid, marks, intent, target in self._db.run(
            "SELECT identity, folder, uid, marks, errand, target FROM copies"
            f" INDEXED BY copies_by_identity WHERE {_IDENTITIES}",
            *wanted,
        ):
            copies[identity] = (
                *copies.get(identity, ()),
                Copy(folder, uid, marks, Intent(intent), target),
            )
        return {
            row[0]: (
                Tracked(*row)._replace(
                    role=Role(row[2]), evidence=Evidence(row[7]), copies=copies.get(row[0], ())
                )
            )
            for row in self._db.run(
                f"SELECT {', '.join(_TRACKED)} FROM tracked WHERE {_IDENTITIES}", *wanted
            )
        }

    def save(self, messages: Sequence[Tracked]) -> None:
        self._db.run(
            f"DELETE FROM copies INDEXED BY copies_by_identity WHERE {_IDENTITIES}",
            self._name,
            json.dumps([message.identity for message in messages]),
        )
        self._db.run_many(
            f"INSERT OR REPLACE INTO tracked VALUES (?{', ?' * len(_TRACKED)})",
            [(self._name, *message[:-1]) for message in messages],
        )
        self._db.run_many(
            "INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (self._name, *copy[:2], message.identity, *copy[2:])
                for message in messages
                for copy in message.copies
            ],
        )

    def copies_in(self, folder: str) -> list[tuple[int, str, int]]:
        """The UID, identity and marks of each."""
        query = "SELECT uid, identity, marks FROM copies WHERE account = ? AND folder = ?"
        return self._db.run(query, self._name, folder)

    def with_intents(self) -> list[Tracked]:
        return self._select("copies INDEXED BY errands", "errand != ''")

    def touched(self) -> list[Tracked]:
        return self._select("tracked INDEXED BY touched_tracked", "touched")

    def ripe(self, settled_before: float, most: int) -> list[Tracked]:
        return self._select(
            "tracked INDEXED BY open_tracked",
            f"open AND NOT touched AND awaited = '' AND (evidence > {Evidence.READ}"
            f" OR since <= ? AND (evidence = {Evidence.READ} OR role = 'junk')) LIMIT ?",
            settled_before,
            most,
        )

    def moved_since(self, time: float) -> list[Tracked]:
        return self._select("tracked", "moved AND moved >= ?", time)

    def unconfirmed_moves(self) -> int:
        query = "SELECT count(*) FROM tracked WHERE account = ? AND awaited NOT IN ('', 'INBOX')"
        return int(self._db.value(query, self._name))

    def expire(self, now: float) -> None:
        self._db.run(
            "DELETE FROM copies WHERE account = ?1 AND identity IN"
            " (SELECT identity FROM tracked WHERE account = ?1 AND since < ?2)",
            self._name,
            now - TRACKED_SECONDS,
        )
        self._db.run(
            "DELETE FROM tracked WHERE account = ?"
            " AND since < iif(role IN ('junk', 'sorted'), ?, ?)",
            self._name,
            now - FILED_SECONDS,
            now - TRACKED_SECONDS,
        )

    def _select(self, table: str, condition: str, *parameters: object) -> list[Tracked]:
        rows = self._db.run(
            f"SELECT identity FROM {table} WHERE account = ? AND {condition}",
            self._name,
            *parameters,
        )
        identities = [identity for (identity,) in rows]
        return list(self.load(identities).values()) if identities else []
