"""Keep the store bounded and sound: ageing, expiry, snapshots, rebuilds and backups."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

from mailfilter.filter.batch import batched
from mailfilter.filter.learner import Learner
from mailfilter.filter.models import Models
from mailfilter.store import backup, history, ledger, messages, replaced, sightings
from mailfilter.store.ledger import Selection, Source, Task
from mailfilter.units import DAY

EXCERPT_DAYS: Final = 30
HISTORY_DAYS: Final = 180
# Ageing a share at a time, rather than a lesson at a time, spares snapshots and so the disk.
AGEING_SHARE: Final = 0.05
_AGED_PER_TRANSACTION: Final = 200
_AUTOMATIC: Final = frozenset(Source) - {Source.USER}


class Maintenance:
    def __init__(self, models: Models) -> None:
        self._models, self._db = models, models.db

    def load_and_save(self) -> None:
        """Bring every model up to date, and write the snapshots that are due."""
        for user, task in ledger.models(self._db):
            self._models.of(user, task).save()

    def trim(self) -> None:
        for user, task in ledger.models(self._db):
            self._age(self._models.of(user, task))
        now = self._models.clock()
        with self._db.writing(durable=False):
            history.expire(self._db, now - HISTORY_DAYS * DAY)
            messages.expire(self._db, now - EXCERPT_DAYS * DAY)
            replaced.expire(self._db, now - EXCERPT_DAYS * DAY)
            sightings.expire(self._db, now)
        self.load_and_save()

    def rebuild(self, only_user: str | None = None) -> Iterator[tuple[str, Task, int]]:
        """Yields each model as it is done, with its number of lessons."""
        for user, task in ledger.models(self._db):
            if only_user in (None, user):
                learner = self._models.unloaded(user, task)
                learner.rebuild()
                with learner.model() as model:
                    lessons = len(model.roster)
                yield user, task, lessons

    def check(self) -> int:
        """That the store is sound and writable, and its models load. Returns their lessons."""
        self._db.check()
        self._db.flush()
        learners = [self._models.of(*model) for model in ledger.models(self._db)]
        return sum(ledger.count(self._db, one.head.id) for one in learners if one.head)

    def back_up(self, target: Path) -> None:
        backup.back_up(self._db, target)

    def restore(self, source: Path) -> Path | None:
        """Before any other use of the store. Returns where the old one has been set aside."""
        assert self._db.folder is not None
        aside = backup.restore(source, self._db.folder)
        self.load_and_save()
        return aside

    def _age(self, learner: Learner) -> None:
        cap = self._models.settings.model.max_automatic_lessons
        for label in learner.held():
            assert learner.head is not None
            automatic = Selection(label, sources=_AUTOMATIC)
            rows = ledger.select(self._db, learner.head.id, automatic)
            if len(rows) <= cap:
                continue
            # Lessons that correct nothing go first. But only among the oldest, or in time the
            # model would hold nothing but hard mail, and take that for the usual.
            excess = len(rows) - int(cap * (1 - AGEING_SHARE))
            oldest = sorted(rows[: 2 * excess], key=learner.weight)[:excess]
            for group in batched([row.message for row in oldest], _AGED_PER_TRANSACTION):
                with self._db.writing(durable=False), learner.changing() as head:
                    still = automatic._replace(messages=group)
                    learner.remove(ledger.select(self._db, head.id, still))
