"""When the store was last trimmed, by any process."""

from mailfilter.store.database import Database


def last(db: Database) -> float | None:
    time: float | None = db.value("SELECT time FROM last_trim")
    return time


def note(db: Database, now: float) -> None:
    db.run("INSERT OR REPLACE INTO last_trim (rowid, time) VALUES (1, ?)", now)
