"""Keep the store bounded and sound: ageing, expiry, snapshots, rebuilds and backups."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from mailfilter.errors import StoreError
from mailfilter.filter import teaching
from mailfilter.filter.batch import batched
from mailfilter.filter.learner import Learner
from mailfilter.filter.loader import outdated_recipes
from mailfilter.filter.models import Models
from mailfilter.store import (
    backup,
    excerpts,
    history,
    ledger,
    messages,
    replaced,
    sightings,
    snapshot,
    trims,
)
from mailfilter.store.ledger import Head, Selection, Source, Task
from mailfilter.units import DAY

EXCERPT_DAYS: Final = 30
HISTORY_DAYS: Final = 180
# Ageing a share at a time, rather than a lesson at a time, spares snapshots and so the disk.
AGEING_SHARE: Final = 0.05
_AGED_PER_TRANSACTION: Final = 200
# After an upgrade every user's model is fitted again. In one round that would look like a hang.
LOADING_SECONDS: Final = 30.0
_AUTOMATIC: Final = frozenset(Source) - {Source.USER}

log: Final = logging.getLogger(__name__)


class Maintenance:
    def __init__(self, models: Models) -> None:
        self._models, self._db = models, models.db
        self._seen: dict[tuple[str, Task], Head] = {}

    def load_and_save(self) -> None:
        """Bring the models in memory up to date, and write the snapshots that are due."""
        models, heads = self._models, ledger.heads(self._db)
        not_loaded = dict(heads)
        for learner in models.in_memory():
            if learner.head:
                if learner.head != not_loaded.pop((learner.user, learner.task), None):
                    learner.refresh()
                learner.save(sparing=not models.is_crowded)
        deadline = time.monotonic() + LOADING_SECONDS
        for model, head in not_loaded.items():
            if self._seen.get(model) != head and models.is_snapshot_due(*model, head):
                models.of(*model).save()
            self._seen[model] = head
            if time.monotonic() > deadline:
                break
        models.make_room()

    def trim(self) -> None:
        self._trim()
        self.load_and_save()

    def trim_if_overdue(self) -> None:
        """For a store that no daemon looks after. Nearly always, it only reads one row."""
        if self._is_overdue():
            with self._db.writing(durable=False):
                # Of several processes that deliver at once, one does the work.
                if not self._is_overdue():
                    return
                trims.note(self._db, self._models.clock())
            self._trim()

    def rebuild(self, only_user: str | None = None) -> Iterator[tuple[str, Task, int]]:
        """Yields each model as it is done, with its number of lessons. Damaged ones are removed."""
        for user, damaged in excerpts.damaged(self._db).items():
            if only_user in (None, user):
                with self._db.writing():
                    lost = teaching.forget(self._models, user, Selection(messages=damaged), damaged)
                log.warning("removed the damaged excerpts of %s; lessons lost: %d", user, lost)
        for user, task in ledger.heads(self._db):
            if only_user in (None, user):
                learner = self._models.unloaded(user, task)
                learner.rebuild()
                with learner.model() as model:
                    lessons = len(model.roster)
                yield user, task, lessons

    def check(self) -> int:
        """Raise unless the store is sound and writable and its models load. Counts the lessons."""
        self._db.check()
        self._db.flush()
        if damaged := excerpts.damaged(self._db):
            counts = ", ".join(f"{len(found)} of {user}" for user, found in damaged.items())
            raise StoreError(
                f"the store {self._db.path} has damaged excerpts ({counts}): run"
                " `mailfilter rebuild` to remove them with their lessons, or restore a backup"
            )
        heads = ledger.heads(self._db)
        for model in heads:
            self._models.of(*model).save()
        return sum(ledger.count(self._db, head.id) for head in heads.values())

    def back_up(self, target: Path) -> None:
        backup.back_up(self._db, target)

    def restore(self, source: Path) -> Path | None:
        """Before any other use of the store. Returns where the old one has been set aside."""
        assert self._db.folder is not None
        aside = backup.restore(source, self._db.folder)
        self.load_and_save()
        return aside

    def _is_overdue(self) -> bool:
        last = trims.last(self._db)
        return last is None or abs(self._models.clock() - last) > DAY

    def _trim(self) -> None:
        models, now = self._models, self._models.clock()
        for model in ledger.overfull(self._db, models.settings.model.max_automatic_lessons):
            self._age(models.of(*model))
        with self._db.writing(durable=False):
            history.expire(self._db, now - HISTORY_DAYS * DAY)
            messages.expire(self._db, now - EXCERPT_DAYS * DAY)
            replaced.expire(self._db, now - EXCERPT_DAYS * DAY)
            sightings.expire(self._db, now)
            ledger.drop_fits(self._db, outdated_recipes())
            trims.note(self._db, now)
        if self._db.folder:
            held = [head.id for head in ledger.heads(self._db).values()]
            snapshot.remove_unused(self._db.folder, held, outdated_recipes())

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
