"""What health checks and metrics ask of the store. None of it reads through all of history."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from mailfilter.store.database import Database
from mailfilter.store.history import UNDO, Aside

# What the server filed in Junk says nothing of how we do.
_VERDICTS: Final = (
    "events INDEXED BY verdicts_by_user WHERE user = ? AND event = 'verdict'"
    f" AND source IS NOT '{Aside.FILED}'"
)
_LESSONS: Final = "lessons WHERE model = (SELECT id FROM models WHERE user = ? AND task = 'spam')"


class Failure(NamedTuple):
    """An account that does not work."""

    account: str
    user: str
    since: float
    cause: str
    worked_at: float
    """0 if it is not known to have worked."""


class Verdicts(NamedTuple):
    judged: int
    spam: int
    first: float


class Taught(NamedTuple):
    """How many lessons were alike."""

    label: str
    source: str
    verdict: str | None
    """The last that a ready model gave the message."""
    lessons: int


def failures(db: Database, user: str | None = None) -> list[Failure]:
    query = "SELECT * FROM failing_accounts WHERE user = coalesce(?, user) ORDER BY account"
    return list(map(Failure._make, db.run(query, user)))


def replace_failures(db: Database, current: Iterable[Failure]) -> None:
    db.run("DELETE FROM failing_accounts")
    db.run_many("INSERT INTO failing_accounts VALUES (?, ?, ?, ?, ?)", current)


def verdicts(db: Database, user: str, since: float, until: float) -> Verdicts:
    (row,) = db.run(
        "SELECT count(*), coalesce(sum(label = 'spam'), 0), coalesce(min(time), ?)"
        f" FROM {_VERDICTS} AND time >= ? AND time < ?",
        until,
        user,
        since,
        until,
    )
    return Verdicts(*row)


def first_verdict_time(db: Database, user: str) -> float | None:
    time: float | None = db.value(f"SELECT time FROM {_VERDICTS} ORDER BY time LIMIT 1", user)
    return time


def latest_verdicts_began(db: Database, user: str, count: int) -> float | None:
    """When the first of the last `count` was given. None if there have not been so many."""
    query = f"SELECT time FROM {_VERDICTS} ORDER BY time DESC LIMIT 1 OFFSET ?"
    time: float | None = db.value(query, user, count - 1)
    return time


def has_learned(db: Database, user: str, label: str, since: float) -> bool:
    query = f"SELECT 1 FROM {_LESSONS} AND label = ? AND time >= ? ORDER BY position DESC LIMIT 1"
    return bool(db.run(query, user, label, since))


def first_lessons_ended(db: Database, user: str, label: str, count: int) -> float | None:
    """When the user first had `count` lessons of that label. None if they have fewer."""
    query = f"SELECT time FROM {_LESSONS} AND label = ? ORDER BY position LIMIT 1 OFFSET ?"
    time: float | None = db.value(query, user, label, count - 1)
    return time


def last_entry(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(id), 0) FROM events"))


def taught_after(db: Database, entry: int) -> list[Taught]:
    rows = db.run(
        "SELECT label, source, verdict, count(*) FROM events CROSS JOIN messages"
        " WHERE events.id > ? AND event = 'lesson' AND via IS NOT ? AND messages.id = message"
        " GROUP BY label, source, verdict",
        entry,
        UNDO,
    )
    return list(map(Taught._make, rows))
