"""What the IMAP watcher remembers of an account: its folders, and where each message is."""

import json
from collections.abc import Iterable, Sequence
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.message.folders import Role
from mailfilter.store import accounts
from mailfilter.store.bursts import BurstRecords
from mailfilter.store.database import Database
from mailfilter.store.reviews import ReviewRecords
from mailfilter.tracking import DORMANT, INBOX, Copy, Evidence, Folder, Intent, Stage, Tracked
from mailfilter.units import DAY

# After this, a message is as good as unknown: too old to be new, and its excerpt has expired.
TRACKED_SECONDS: Final = 30 * DAY
# But what is in Junk, the unsure folder or a sorting folder must be recognised when it leaves.
FILED_SECONDS: Final = 730 * DAY

# `tracked` holds the fields up to this one, and `tracked_details` the rest but for the copies.
_COLUMNS: Final = Tracked._fields.index("filed_in")
_TRACKED: Final = ", ".join(Tracked._fields[:_COLUMNS])
_DETAILS: Final = "coalesce(filed_in, ''), coalesce(tidied, 0), coalesce(read_alone, 0)"
_WITH_DETAILS: Final = "tracked LEFT JOIN tracked_details USING (account, identity)"
_IDENTITIES: Final = "account = ? AND identity IN (SELECT value FROM json_each(?))"
# The column `errand` holds a copy's intent.
_ADD_COPY: Final = "INSERT OR REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)"
_CHANGE_COPY: Final = (
    "UPDATE copies SET (marks, errand, target) = (?5, ?6, ?7)"
    " WHERE (account, folder, uid, identity) = (?1, ?2, ?3, ?4)"
)


class MailboxRecords:
    def __init__(self, db: Database, account: Account, others: Iterable[Account] = ()) -> None:
        """`others` are the accounts of the settings, whose records this one must not take."""
        self._db = db
        self._name = account.name
        self._configured = {one.name: accounts.mailbox_of(one) for one in (*others, account)}
        self._mailbox = self._configured[account.name]

    @property
    def bursts(self) -> BurstRecords:
        return BurstRecords(self._db, self._name)

    @property
    def reviews(self) -> ReviewRecords:
        return ReviewRecords(self._db, self._name)

    def scan_times(self) -> tuple[float, float]:
        """`last_scan` and `unindexed_until`. First it claims the records of an earlier name."""
        accounts.claim(self._db, self._name, self._configured)
        query = "SELECT last_scan, unindexed_until FROM accounts WHERE name = ?"
        ((last_scan, unindexed_until),) = self._db.run(query, self._name)
        return last_scan, unindexed_until

    def find(self) -> bool:
        """Use the mailbox's records under the name that they have: a daemon may be using it."""
        if name := accounts.stored_name(self._db, self._name, self._configured):
            self._name, self._configured[name] = name, self._mailbox
        return name is not None

    def save_scan_times(self, last_scan: float, unindexed_until: float) -> None:
        self._db.run(
            "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4)"
            " ON CONFLICT DO UPDATE SET (mailbox, last_scan, unindexed_until) = (?2, ?3, ?4)",
            self._name,
            self._mailbox,
            last_scan,
            unindexed_until,
        )

    def folders(self) -> dict[str, Folder]:
        query = f"SELECT {', '.join(Folder._fields)} FROM folders WHERE account = ?"
        folders = map(Folder._make, self._db.run(query, self._name))
        return {f.name: f._replace(role=Role(f.role), stage=Stage(f.stage)) for f in folders}

    def save_folder(self, folder: Folder) -> None:
        self._db.run(
            "INSERT INTO folders VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE"
            f" SET ({', '.join(Folder._fields[1:])}) = (?3, ?4, ?5, ?6, ?7, ?8)",
            self._name,
            *folder,
        )

    def drop_folder(self, name: str) -> None:
        """Its UIDs mean nothing any more, and its mail's vanishing teaches nothing."""
        self._db.run("DELETE FROM folders WHERE account = ? AND name = ?", self._name, name)
        for table in ("copies", "gaps"):
            self._db.run(f"DELETE FROM {table} WHERE account = ? AND folder = ?", self._name, name)
        self._db.run(
            "UPDATE tracked SET folder = '' WHERE account = ? AND folder = ?"
            " AND role IN ('inbox', 'junk', 'unsure', 'sorted')",
            self._name,
            name,
        )
        if name == INBOX:
            self._db.run("UPDATE tracked SET inbox_uid = 0 WHERE account = ?", self._name)

    def gaps(self) -> dict[str, int]:
        """By folder, the UIDs below `next_uid` that we never saw, less all that are explained."""
        return dict(self._db.run("SELECT folder, count FROM gaps WHERE account = ?", self._name))

    def add_gaps(self, folder: str, count: int) -> None:
        if count:
            self._db.run(
                "INSERT INTO gaps VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3",
                self._name,
                folder,
                count,
            )

    def load(self, identities: Iterable[str]) -> dict[str, Tracked]:
        wanted = (self._name, json.dumps(list(identities)))
        copies: dict[str, tuple[Copy, ...]] = {}
        for identity, folder, uid, marks, intent, target in self._db.run(
            "SELECT identity, folder, uid, marks, errand, target FROM copies"
            f" INDEXED BY copies_by_identity WHERE {_IDENTITIES}",
            *wanted,
        ):
            copy = Copy(folder, uid, marks, Intent(intent), target)
            copies[identity] = (*copies.get(identity, ()), copy)
        return {
            row[0]: Tracked(*row)._replace(
                role=Role(row[2]), evidence=Evidence(row[7]), copies=copies.get(row[0], ())
            )
            for row in self._db.run(
                f"SELECT {_TRACKED}, {_DETAILS} FROM {_WITH_DETAILS} WHERE {_IDENTITIES}", *wanted
            )
        }

    def save(self, messages: Sequence[Tracked]) -> None:
        """Only what differs, since each row and index entry costs a page on the disk."""
        stored = self.load(message.identity for message in messages)
        for message in messages:
            before = stored.get(message.identity)
            self._save_row(message, before)
            self._save_details(message, before)
            self._save_copies(message, before.copies if before else ())

    def copies_in(self, folder: str) -> list[tuple[int, str, int]]:
        """The UID, identity and marks of each that is not dormant."""
        return self._db.run(
            "SELECT uid, identity, marks FROM copies"
            f" WHERE account = ? AND folder = ? AND NOT marks & {DORMANT}",
            self._name,
            folder,
        )

    def newest_in(self, folder: str, most: int) -> list[Tracked]:
        """The mail of the folder's highest UIDs."""
        return self._select("copies", "folder = ? ORDER BY uid DESC LIMIT ?", folder, most)

    def newest_date(self, known_by: float) -> float:
        """The latest INTERNALDATE of the mail that we knew at that time, or 0."""
        query = "SELECT date FROM tracked WHERE account = ? AND since <= ? ORDER BY date DESC"
        return float(self._db.value(f"{query} LIMIT 1", self._name, known_by) or 0)

    def unknown_at_most(self) -> int:
        """How much mail that we do not know the folders other than Junk can ever have held."""
        return int(
            self._db.value(
                "SELECT total(next_uid - 1 - (SELECT count(*) FROM copies"
                " WHERE account = ?1 AND folder = name)) FROM folders"
                " WHERE account = ?1 AND role NOT IN ('junk', 'sent')",
                self._name,
            )
        )

    def first_try(self, now: float) -> float:
        """When the first scan first began, which is now unless it has been cut short."""
        self._db.run("INSERT OR IGNORE INTO first_tries VALUES (?, ?)", self._name, now)
        return float(self._db.value("SELECT time FROM first_tries WHERE account = ?", self._name))

    def with_intents(self) -> list[Tracked]:
        return self._select("copies INDEXED BY errands", "errand != ''")

    def touched(self) -> list[Tracked]:
        return self._select("tracked INDEXED BY touched_tracked", "touched")

    def ripe(self, settled_before: float, most: int) -> list[Tracked]:
        """Mail whose `kept` lesson can now be decided."""
        return self._select(
            "tracked INDEXED BY open_tracked",
            "open AND NOT touched AND awaited = '' AND folder != ''"
            f" AND (evidence > {Evidence.READ}"
            f" OR since <= ? AND (evidence = {Evidence.READ} OR role = 'junk')) LIMIT ?",
            settled_before,
            most,
        )

    def moved_since(self, time: float) -> list[Tracked]:
        return self._select("tracked", "moved AND moved >= ?", time)

    def unconfirmed_moves(self) -> int:
        """How many of our moves we have not seen arrive. Those of `undo` do not count."""
        query = (
            f"SELECT count(*) FROM {_WITH_DETAILS} WHERE account = ? AND awaited != ''"
            " AND (awaited = 'INBOX') = (coalesce(filed_in, '') != '')"
        )
        return int(self._db.value(query, self._name))

    def expire(self, now: float) -> None:
        old = "identity IN (SELECT identity FROM tracked WHERE account = ?1 AND since < ?2)"
        holding = "SELECT name FROM folders WHERE account = ?1 AND role IN ('junk', 'unsure')"
        before = now - TRACKED_SECONDS
        for change in (
            f"DELETE FROM copies WHERE folder NOT IN ({holding})",
            f"UPDATE copies SET marks = marks | {DORMANT}, errand = '' WHERE NOT marks & {DORMANT}",
        ):
            self._db.run(f"{change} AND account = ?1 AND {old}", self._name, before)
        gone = self._db.run(
            "DELETE FROM tracked WHERE account = ?"
            " AND since < iif(role IN ('junk', 'unsure', 'sorted'), ?, ?) RETURNING identity",
            self._name,
            now - FILED_SECONDS,
            before,
        )
        identities = json.dumps([identity for (identity,) in gone])
        for table in ("copies INDEXED BY copies_by_identity", "tracked_details"):
            self._db.run(f"DELETE FROM {table} WHERE {_IDENTITIES}", self._name, identities)
        self.bursts.expire(before)

    def _save_row(self, message: Tracked, before: Tracked | None) -> None:
        if before is None:
            query = f"INSERT INTO tracked VALUES (?{', ?' * _COLUMNS})"
            self._db.run(query, self._name, *message[:_COLUMNS])
        elif changed := [index for index in range(_COLUMNS) if message[index] != before[index]]:
            columns = ", ".join(f"{Tracked._fields[index]} = ?" for index in changed)
            self._db.run(
                f"UPDATE tracked SET {columns} WHERE account = ? AND identity = ?",
                *(message[index] for index in changed),
                self._name,
                message.identity,
            )

    def _save_details(self, message: Tracked, before: Tracked | None) -> None:
        key, details = (self._name, message.identity), message[_COLUMNS:-1]
        if before and details == before[_COLUMNS:-1]:
            return
        if any(details):
            query = "INSERT OR REPLACE INTO tracked_details VALUES (?, ?, ?, ?, ?)"
            self._db.run(query, *key, *details)
        else:
            self._db.run("DELETE FROM tracked_details WHERE account = ? AND identity = ?", *key)

    def _save_copies(self, message: Tracked, before: Sequence[Copy]) -> None:
        places = {copy[:2] for copy in message.copies}
        self._db.run_many(
            "DELETE FROM copies WHERE account = ? AND folder = ? AND uid = ? AND identity = ?",
            [(self._name, *old[:2], message.identity) for old in before if old[:2] not in places],
        )
        held = {copy[:2] for copy in before}
        for copy in message.copies:
            if copy not in before:
                query = _CHANGE_COPY if copy[:2] in held else _ADD_COPY
                self._db.run(query, self._name, *copy[:2], message.identity, *copy[2:])

    def _select(self, table: str, condition: str, *parameters: object) -> list[Tracked]:
        rows = self._db.run(
            f"SELECT identity FROM {table} WHERE account = ? AND {condition}",
            self._name,
            *parameters,
        )
        identities = [identity for (identity,) in rows]
        return list(self.load(identities).values()) if identities else []
