"""What was judged, moved, taught and forgotten."""

import json
import unicodedata
from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Final, Literal, NamedTuple

from mailfilter.store.database import Database, conditions

EventKind = Literal["verdict", "move", "lesson", "forget"]
# The `via` of what `undo` takes back and puts back.
UNDO: Final = "undo"
# The `via` of verdicts that were given before the mail reached a mailbox.
DELIVERY: Final = ("proxy", "milter", "spamd", "pipe")


class Aside(StrEnum):
    """Why a verdict moved nothing to Junk. It is the `source` of that verdict's event."""

    TOUCHED = "touched"
    FILED = "filed"
    DOUBTED = "doubted"


_IN_WORDS: Final = {
    Aside.TOUCHED: "not moved: already read, flagged or answered",
    Aside.FILED: "filed in Junk by the server",
    Aside.DOUBTED: "not moved: you may have put it in the inbox yourself",
}


class Event(NamedTuple):
    time: float
    user: str
    event: EventKind
    message: int
    label: str
    source: str | None = None
    via: str | None = None
    """The account or front end."""
    detail: str | None = None
    """The rule behind a verdict, or where a move went."""
    points: float | None = None
    probability: float | None = None


class Entry(NamedTuple):
    """An event with what is known of its message."""

    id: int
    time: float
    user: str
    event: EventKind
    label: str
    source: str | None
    via: str | None
    detail: str | None
    points: float | None
    probability: float | None
    message_id: str
    sender: str
    subject: str
    message: int


class Search(NamedTuple):
    user: str | None = None
    since: float | None = None
    until: float | None = None
    sender: str | None = None
    """Part of the address."""
    verdict: str | None = None
    event: str | None = None
    last: int | None = None
    subject: str | None = None
    """Part of it, in any letter case."""
    messages: Collection[int] | None = None


class Outcome(NamedTuple):
    """A message's verdict, and what the user said of it afterwards, if anything."""

    id: int
    time: float
    verdict: str
    points: float
    correction: str | None
    sender: str
    subject: str
    aside: str | None = None

    @property
    def junked(self) -> bool:
        """By us, and not by the server."""
        return self.verdict == "spam" and not self.aside

    @property
    def missed(self) -> bool:
        return self.verdict != "spam" and self.correction == "spam"

    @property
    def wrongly_junked(self) -> bool:
        return self.junked and self.correction == "ham"

    @property
    def caught(self) -> bool:
        return self.junked and self.correction != "ham"


_ENTRY: Final = (
    "SELECT events.id, time, events.user, event, label, source, via, detail, events.points,"
    " probability, message_id, sender, subject, message"
    " FROM events JOIN messages ON messages.id = message"
)
_USERS_LESSON: Final = (
    "lessons.message = judged.message AND lessons.source = 'user' AND lessons.time >= judged.time"
    " AND model = (SELECT id FROM models WHERE user = :user AND task = 'spam')"
)


def record(db: Database, events: Iterable[Event]) -> None:
    db.run_many("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", events)


def set_aside(db: Database, messages: Iterable[int], why: Aside) -> None:
    """Add the reason to each message's latest verdict, which is near the end of history."""
    db.run_many(
        "UPDATE events SET source = ?, detail = coalesce(detail || '; ', '') || ?"
        " WHERE source IS NULL AND id = (SELECT id FROM events"
        " WHERE message = ? AND event = 'verdict' ORDER BY id DESC LIMIT 1)",
        [(why, _IN_WORDS[why], message) for message in messages],
    )


def verdicts_at_delivery(db: Database, user: str, identities: Collection[str]) -> dict[str, str]:
    """By identity, each message's last verdict, if that was given on its way to the mailbox."""
    return dict(
        db.run(
            "SELECT identity, label FROM json_each(?2) CROSS JOIN messages"
            " CROSS JOIN events INDEXED BY verdicts_by_user"
            " WHERE messages.user = ?1 AND identity = value AND events.user = ?1 AND time = seen"
            f" AND event = 'verdict' AND message = messages.id AND via IN {DELIVERY}",
            user,
            json.dumps(list(identities)),
        )
    )


def first_delivery(db: Database, user: str) -> float | None:
    """The time of the earliest verdict that was given on the way to their mailbox."""
    time: float | None = db.value(
        "SELECT min(time) FROM events INDEXED BY verdicts_by_user"
        f" WHERE user = ? AND event = 'verdict' AND via IN {DELIVERY}",
        user,
    )
    return time


def entry(db: Database, number: int) -> Entry | None:
    return next(map(Entry._make, db.run(f"{_ENTRY} WHERE events.id = ?", number)), None)


def entries(db: Database, wanted: Search) -> list[Entry]:
    """Oldest first."""
    where, values = conditions(
        {
            "events.user = ?": wanted.user,
            "time >= ?": wanted.since,
            "time < ?": wanted.until,
            "instr(sender, ?)": wanted.sender and wanted.sender.lower(),
            "event = 'verdict' AND label = ?": wanted.verdict,
            "event = ?": wanted.event,
            "instr(folded(subject), ?)": wanted.subject and _folded(wanted.subject),
            "message IN (SELECT value FROM json_each(?))": (
                None if wanted.messages is None else json.dumps(list(wanted.messages))
            ),
        }
    )
    query = f"{_ENTRY} WHERE {where} ORDER BY events.id"
    if wanted.last is not None:
        query = f"SELECT * FROM ({query} DESC LIMIT {wanted.last:d}) ORDER BY id"
    with db.reading():
        # SQLite's own functions know the letter case of ASCII only.
        db.connection.create_function("folded", 1, _folded)
        return list(map(Entry._make, db.utils.execute(query, values)))


def outcomes(db: Database, user: str, since: float) -> list[Outcome]:
    """A verdict in the mailbox outranks one at delivery: it says where the message ended up."""
    rows = db.utils.execute(
        f"""
        SELECT judged.id, judged.time, judged.label, judged.points, lessons.label, sender, subject,
            judged.source
        FROM (
            SELECT min(id + iif(via IN {DELIVERY}, 1 << 62, 0)), id, time, message, label, points,
                source
            FROM events
            WHERE user = :user AND event = 'verdict' AND time >= :since GROUP BY message
        ) AS judged
        JOIN messages ON messages.id = judged.message LEFT JOIN lessons ON {_USERS_LESSON}
        ORDER BY judged.id
        """,
        {"user": user, "since": since},
    )
    return [Outcome(*row) for row in rows]


def expire(db: Database, before: float) -> None:
    db.utils.table("events").delete_where("time < ?", [before])


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
