"""Find the lessons that a correction concerns, and take them back."""

import math
from collections.abc import Collection, Iterable
from typing import Final, NamedTuple

from mailfilter.filter.models import Models
from mailfilter.filter.recorder import Recorder
from mailfilter.filter.taking_back import take_back
from mailfilter.message.digest import Digest
from mailfilter.store import history, ledger, mentions, messages, replaced
from mailfilter.store.history import UNDO, Entry, Search
from mailfilter.store.ledger import Row, Selection, Source, Task

# Seeds are never taken back: they show what the user did before we came, and are read only once.
_NOT_SEEDS: Final = frozenset(Source) - {Source.SEED}


class Span(NamedTuple):
    """What a user's models learned in a stretch of time, of all mail or of some."""

    user: str
    since: float
    until: float = math.inf
    messages: Collection[int] | None = None

    @classmethod
    def of(cls, lesson: Entry) -> "Span":
        after = math.nextafter(lesson.time, math.inf)
        return cls(lesson.user, lesson.time, after, [lesson.message])


class Change(NamedTuple):
    lesson: Row
    restored: Row | None = None


class TakenBack(NamedTuple):
    changes: list[Change]
    junked: set[str]
    """The identities of mail that the user moved to Junk then, unless it is still held as spam."""


class Corrections:
    def __init__(self, models: Models, recorder: Recorder) -> None:
        self._models, self._db, self._recorder = models, models.db, recorder

    def find(self, digests: Iterable[Digest], user: str) -> list[int]:
        """The numbers by which the user's lessons and history refer to these messages."""
        self._recorder.flush()
        known = (self._models.as_known([digest], user)[0] for digest in digests)
        names = [name for one in known for name in (one.identity, one.wrapper)]
        return list(messages.find(self._db, user, names).values())

    def lessons(self, wanted: Selection, user: str) -> list[Row]:
        return [row for task in Task for row in self._select(user, task, wanted)]

    def latest_lessons(self, named: Collection[int]) -> list[Span]:
        """Each message's last lesson, even one taken back, so that asking twice undoes only one."""
        entries = history.entries(self._db, Search(event="lesson", messages=named))
        latest = {entry.message: entry for entry in entries if entry.via != UNDO}
        return list(map(Span.of, latest.values()))

    def take_back(self, span: Span, *, dry_run: bool = False) -> TakenBack:
        """Each message gets the lesson that it had before, or none. A later lesson stands."""
        wanted = Selection(
            sources=_NOT_SEEDS, messages=span.messages, since=span.since, until=span.until
        )
        with self._db.reading() if dry_run else self._db.writing():
            changes = {task: self._changes(span, task, wanted) for task in Task}
            junked = self._junked(span, changes[Task.SPAM])
            for task in () if dry_run else Task:
                take_back(self._models, span.user, task, wanted, UNDO)
        if not dry_run and any(changes.values()):
            self._models.finish_rehearsal(span.user)
        return TakenBack([change for task in Task for change in changes[task]], junked)

    def _select(self, user: str, task: Task, wanted: Selection) -> list[Row]:
        head = ledger.read_head(self._db, user, task)
        return ledger.select(self._db, head.id, wanted) if head else []

    def _changes(self, span: Span, task: Task, wanted: Selection) -> list[Change]:
        if not (head := ledger.read_head(self._db, span.user, task)):
            return []
        rows = ledger.select(self._db, head.id, wanted)
        earlier = replaced.held_at(self._db, head.id, [row.message for row in rows], span.since)
        restored = {row.message: row for row in earlier}
        return [Change(row, restored.get(row.message)) for row in rows]

    def _junked(self, span: Span, changes: list[Change]) -> set[str]:
        """From history, so that a second try finds them after the server failed the first."""
        then = Search(span.user, span.since, span.until, event="lesson", messages=span.messages)
        dragged = {
            entry.message
            for entry in history.entries(self._db, then)
            if (entry.label, entry.source) == ("spam", Source.USER)
            and entry.via not in (None, UNDO)
        }
        held = self._select(span.user, Task.SPAM, Selection(messages=dragged))
        after: dict[int, Row | None] = {row.message: row for row in held}
        after |= {change.lesson.message: change.restored for change in changes}
        spam = {message for message, row in after.items() if row and row.label == "spam"}
        return {one.identity for one in mentions.of(self._db, dragged - spam).values()}
