"""The store's tables. A released migration never changes: append a new one to `MIGRATIONS`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from sqlite_utils import Database


def _version_1(db: "Database") -> None:
    # One row per message that a user's lessons or history mention.
    db.table("messages").create(
        {
            "id": int,
            "user": str,
            "identity": str,
            "message_id": str,
            "sender": str,
            "subject": str,
            "authentication": str,
            "seen": float,
            "verdict": str,
            "points": float,
        },
        pk="id",
    ).create_index(["user", "identity"], unique=True)
    db.table("messages").create_index(["user", "sender"])
    db.table("digests").create({"message": int, "packed": bytes}, pk="message")

    # `position` counts a model's changes. `floor` is the oldest position that can still be
    # caught up from. A rebuild starts a new `epoch`.
    db.table("models").create(
        {
            "id": int,
            "user": str,
            "task": str,
            "recipe": str,
            "epoch": str,
            "labels": str,
            "position": int,
            "floor": int,
            "aged": int,
        },
        pk="id",
    ).create_index(["user", "task"], unique=True)
    db.table("lessons").create(
        {
            "model": int,
            "position": int,
            "message": int,
            "label": str,
            "source": str,
            "rescue": int,
            "time": float,
            "steps": bytes,
        },
        pk=("model", "position"),
    ).create_index(["message", "model"], unique=True)
    db.execute("CREATE INDEX guessed_lessons ON lessons (model, label) WHERE source = 'unlabelled'")
    db.execute(
        "CREATE INDEX junked_lessons ON lessons (model, position)"
        " WHERE label = 'spam' AND source = 'user'"
    )
    db.table("removals").create(
        {
            "model": int,
            "position": int,
            "added_at": int,
            "label": str,
            "steps": bytes,
            "keeps_steps": int,
            "features": bytes,
        },
        pk=("model", "position"),
    )

    # History entries are cited by id, so an id must never come back.
    db.execute(
        """CREATE TABLE events (
            id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, user TEXT, event TEXT, message INTEGER,
            label TEXT, source TEXT, via TEXT, detail TEXT, points REAL, probability REAL
        )"""
    )
    # Addresses that the user wrote to, and the Message-IDs of what they wrote.
    db.execute("CREATE TABLE sent (user TEXT, key TEXT, PRIMARY KEY (user, key)) WITHOUT ROWID")

    # The IMAP watcher's memory; mailfilter.tracking describes the columns.
    db.table("accounts").create(
        {"name": str, "mailbox": str, "last_scan": float, "unindexed_until": float}, pk="name"
    )
    db.table("folders").create(
        {
            "account": str,
            "name": str,
            "role": str,
            "validity": int,
            "next_uid": int,
            "stage": str,
            "indexed_from": int,
            "to_index": int,
        },
        pk=("account", "name"),
    )
    db.execute(
        """CREATE TABLE tracked (
            account TEXT, identity TEXT, folder TEXT, role TEXT, deliveries TEXT, date REAL,
            since REAL, open INTEGER, evidence INTEGER, touched REAL, awaited TEXT, copied_out REAL,
            moved REAL, inbox_uid INTEGER, PRIMARY KEY (account, identity)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX open_tracked ON tracked (account, since) WHERE open")
    db.execute("CREATE INDEX touched_tracked ON tracked (account) WHERE touched")
    db.execute(
        """CREATE TABLE copies (
            account TEXT, folder TEXT, uid INTEGER, identity TEXT, marks INTEGER, errand TEXT,
            target TEXT, PRIMARY KEY (account, folder, uid)
        ) WITHOUT ROWID"""
    )
    db.execute("CREATE INDEX copies_by_identity ON copies (account, identity)")
    db.execute("CREATE INDEX errands ON copies (account) WHERE errand != ''")


MIGRATIONS: Final[tuple[Callable[["Database"], None], ...]] = (_version_1,)
FORMAT: Final = len(MIGRATIONS)
# "mflt", which tells our files from other programs' databases.
APPLICATION_ID: Final = 0x6D666C74
