"""What became of judged mail, and how far each account's weekly digest has got."""

import json
from collections.abc import Sequence
from typing import Final, NamedTuple

from mailfilter.message.folders import Role
from mailfilter.store.accounts import MAILBOX_USER
from mailfilter.store.database import Database
from mailfilter.store.history import Outcome
from mailfilter.store.ledger import Source
from mailfilter.tracking import ReviewState


class Place(NamedTuple):
    """Where an account's watcher last knew a message to be, or is moving it."""

    folder: str
    role: Role | None
    """None once it is gone."""
    since: float
    by_server: bool
    """The server delivered it to Junk, without a verdict of ours."""


class Case(NamedTuple):
    """A judged message, and what has become of it."""

    outcome: Outcome
    message: int = 0
    rule: str = ""
    """What overruled the score."""
    ready: bool = True
    """Whether the model was ready when it judged."""
    lesson: Source | None = None
    place: Place | None = None
    """None if no watcher has seen it."""
    probability: float = 0.5


_CASES: Final = f"""
    SELECT events.id, events.message, coalesce(detail, ''), messages.verdict IS NOT NULL,
        lessons.source, probability, iif(awaited != '', awaited, tracked.folder), folders.role,
        awaited != '' OR EXISTS (
            SELECT 1 FROM copies INDEXED BY copies_by_identity WHERE account = tracked.account
            AND identity = tracked.identity AND folder = tracked.folder
        ), since, coalesce(filed_in, '') != ''
    FROM json_each(?2) CROSS JOIN events ON events.id = value
    JOIN messages ON messages.id = events.message
    LEFT JOIN lessons ON lessons.message = messages.id
        AND model = (SELECT id FROM models WHERE user = ?1 AND task = 'spam')
    LEFT JOIN tracked ON tracked.identity = messages.identity AND tracked.account IN (
        SELECT name FROM accounts WHERE {MAILBOX_USER} = ?1 AND name = coalesce(?3, name)
    )
    LEFT JOIN tracked_details AS details
        ON details.account = tracked.account AND details.identity = tracked.identity
    LEFT JOIN folders ON folders.account = tracked.account
        AND folders.name = iif(awaited != '', awaited, tracked.folder)
"""


def cases(db: Database, user: str, outcomes: Sequence[Outcome], account: str | None) -> list[Case]:
    """With their places in that account, or else in any account of the user's."""
    by_entry, found = {outcome.id: outcome for outcome in outcomes}, {}
    rows = db.run(_CASES, user, json.dumps(list(by_entry)), account)
    for entry, message, detail, ready, source, probability, *tracked in rows:
        folder, role, is_there, since, filed = tracked
        outcome, place = by_entry[entry], None
        if since is not None:
            place = Place(folder, Role(role) if role and is_there else None, since, bool(filed))
        # The detail is the rule, or for ham perhaps a category, and then why nothing was moved.
        rule = detail.rpartition("; ")[0] if outcome.aside else detail
        rule = "" if outcome.verdict == "ham" else rule
        if entry not in found or (place and place.role is Role.JUNK):
            lesson = Source(source) if source else None
            found[entry] = Case(outcome, message, rule, bool(ready), lesson, place, probability)
    return list(found.values())


class ReviewRecords:
    def __init__(self, db: Database, account: str) -> None:
        self._db, self.account = db, account

    def state(self) -> ReviewState | None:
        query = f"SELECT {', '.join(ReviewState._fields)} FROM reviews WHERE account = ?"
        return next(map(ReviewState._make, self._db.run(query, self.account)), None)

    def save(self, state: ReviewState) -> None:
        query = "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._db.run(query, self.account, *state)
