"""One model in memory, kept in step with its ledger.

Contract: the ledger is the truth. After `refresh`, the model holds every lesson that any process
has committed. Changes go to both inside the caller's transaction, and if that rolls back, the
model is dropped and loaded again. Scoring waits for one short step of a change at most.
"""

import copy
import itertools
import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

import numpy as np

from mailfilter import private_files
from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel
from mailfilter.bayes.roster import Fit
from mailfilter.config.settings import Model
from mailfilter.errors import StoreError
from mailfilter.filter.batch import batched
from mailfilter.filter.fair_lock import FairLock
from mailfilter.filter.loader import BULK_VISITS_PER_LESSON, Loaded, Loader
from mailfilter.store import ledger, snapshot
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head, Row, Source, Task

# A snapshot is some megabytes to write, and each change after it is some 0.1 ms to replay. So this
# is also the most that is replayed while mail waits.
SNAPSHOT_AFTER_CHANGES: Final = 400
# A daemon that keeps the model in memory spares the disk, and writes only this much for a change.
SNAPSHOT_BYTES_A_CHANGE: Final = 4000
# So few can be replayed on an event loop.
QUICK_CHANGES: Final = 20
# Other processes wait for each transaction.
VISITS_PER_STEP: Final = 300
SETTLING_STEPS_PER_TRANSACTION: Final = 4
BULK_LESSONS_PER_REHEARSAL: Final = 64

log: Final = logging.getLogger(__name__)


def lessons_by_label(model: CountModel) -> dict[str, int]:
    """Leaving out guesses, which must not make a model look ready."""
    return dict(zip(model.labels, model.count_by_label(~model.roster.rows["guess"]), strict=True))


class Learner:
    def __init__(self, db: Database, user: str, task: Task, settings: Model) -> None:
        self.db, self.user, self.task, self.settings = db, user, task, settings
        self._loader = Loader(db, task, settings.kind)
        self.head: Head | None = None
        self.readings: dict[object, Any] = {}
        """The cache of readings.py. It is replaced, never emptied, when lessons may have gone."""
        self._model = self._loader.empty_model()
        # Held by whoever changes the model, until their transaction ends. Take it after the store.
        self._changing = threading.RLock()
        # Held for each reading of the model, and for each step of a change.
        self._stepping = FairLock()
        self._saved_visits = 0
        self._bulk_lessons = itertools.count(1)
        self._held: dict[str, int] | None = None
        # A lesson whose excerpt is damaged was removed, and its features could not be subtracted.
        self._has_remains = False
        self._snapshot_is_void = False

    @property
    def nbytes(self) -> int:
        model = self._model
        return model.table.nbytes + model.roster.nbytes + self._loader.nbytes

    @property
    def is_settled(self) -> bool:
        """Whether all its rehearsal is done and stored. If not, unloading it would lose work."""
        return not (self._model.revised or self._model.is_unsettled)

    def stored_head(self) -> Head | None:
        return ledger.read_head(self.db, self.user, self.task)

    def is_at_hand(self) -> bool:
        """Whether a hurried `refresh` has no model to load."""
        head, mine = self.stored_head(), self.head
        if head is None or mine is None or mine.epoch != head.epoch:
            return head is None
        return head.position - mine.position <= QUICK_CHANGES

    @contextmanager
    def model(self) -> Iterator[CountModel]:
        """To read it. Do nothing slow inside."""
        with self._stepping:
            yield self._model

    def refresh(self, *, hurried: bool = False) -> None:
        """If `hurried`, the model in memory will do while catching up would take long."""
        if self._is_at(self.stored_head()):
            return
        with self.db.reading():
            if not self._changing.acquire(blocking=not (hurried and self.head)):
                return
            try:
                head = self.stored_head()
                if head is None:
                    self._drop()
                elif not self._is_at(head):
                    self._catch_up(head, hurried=hurried and self.head is not None)
            finally:
                self._changing.release()

    def held(self) -> dict[str, int]:
        """Its lessons by label."""
        with self.model() as model:
            self._held = self._held or lessons_by_label(model)
            return dict(self._held)

    def weight(self, row: Row) -> int:
        """The total size of the weights by which this lesson corrects the counts."""
        with self.model() as model:
            index = model.roster.find(row.position)
            return 0 if index is None else int(np.abs(model.roster.steps[index]).sum())

    @contextmanager
    def changing(self) -> Iterator[Head]:
        """Around `add` and `remove`, inside a transaction. It makes the ledger if there is none."""
        self.db.until_commit(self._dropped_on_rollback())
        self.refresh()
        if self.head is None:
            ledger.create_head(self.db, self.user, self.task, self._model.labels)
            self.refresh()
        assert self.head is not None
        yield self.head
        self._store_fits()
        if self._has_remains:
            self._adopt(self._loader.from_nothing(self.head), self.head)

    def expect(self, features: Features) -> None:
        """Before adding many of these messages, to make that faster."""
        with self._stepping:
            self._model.table.reserve(features.slots)

    def add(self, features: Features | None, row: Row, *, bulk: bool = False) -> None:
        """Without `features`, it reads the excerpt. After `bulk`, call `finish_rehearsal`."""
        head = self._advance(1)
        ledger.add(self.db, head.id, row._replace(position=head.position))
        features = features or self._loader.recall(head, [head.position])[0]
        with self._stepping:
            guess = row.source == Source.UNLABELLED
            if features is None:
                self._model.hold(head.position, None, row.label, Fit(), guess=guess)
                return
            self._model.teach(head.position, features, row.label, guess=guess)
        if self._model.rehearses:
            self._loader.remember(head.position, features, bulk=bulk)
        if not bulk:
            self._rehearse(VISITS_PER_STEP)
        elif next(self._bulk_lessons) % BULK_LESSONS_PER_REHEARSAL == 0:
            self._rehearse(int(BULK_LESSONS_PER_REHEARSAL * BULK_VISITS_PER_LESSON))

    def remove(self, rows: Sequence[Row], *, bulk: bool = False) -> None:
        for group in batched([row.position for row in rows]):
            recalled = self._loader.recall(self._advance(0), group)
            for key, features in zip(group, recalled, strict=True):
                if features is None:
                    self._has_remains = self._snapshot_is_void = True
                with self._stepping:
                    self._model.release(key, features)
                packed = features.pack() if features else None
                ledger.remove(self.db, self._advance(1), key, self._loader.recipe, packed)
        self.readings = {}
        if not bulk:
            self._rehearse(VISITS_PER_STEP)

    def finish_rehearsal(self) -> None:
        """Do the rehearsal that is still owed, and store any fits that are only in memory."""
        left = self._loader.settling_visits(self._model)
        while self._model.revised or (self._model.is_unsettled and left > 0):
            with self.db.writing(durable=False), self.changing():
                for _ in range(SETTLING_STEPS_PER_TRANSACTION):
                    self._rehearse(VISITS_PER_STEP)
                    if (left := left - VISITS_PER_STEP) <= 0:
                        break
        with self._changing:
            self._model.consider_settled()
            self._loader.shrink_cache()

    def rebuild(self) -> None:
        """Sum the model up from the ledger alone. That holds no write lock, so others carry on."""
        with self.db.reading(), self._changing:
            if head := self.stored_head():
                self._adopt(self._loader.from_nothing(head), head)
                self._snapshot_is_void = True
        self.save()

    def save(self, *, sparing: bool = False) -> None:
        """Settle, and write a snapshot if one is due. A failure costs only time, so is logged."""
        try:
            if self.head:
                # Its user may have been removed, and must not get a snapshot again.
                self.refresh()
            self.finish_rehearsal()
            if self.head and self.is_snapshot_due(self.head, sparing=sparing):
                self._save_snapshot(self.head)
        except (OSError, StoreError) as error:
            log.warning("cannot save the %s model of %s: %s", self.task, self.user, error)

    def is_snapshot_due(self, head: Head, *, sparing: bool = False) -> bool:
        saved_at = self._loader.snapshot_position(head)
        if self._snapshot_is_void and saved_at:
            return True
        spared = self._model.table.nbytes // SNAPSHOT_BYTES_A_CHANGE if sparing and saved_at else 0
        changes = head.position - saved_at
        return bool(self.db.folder) and changes >= max(SNAPSHOT_AFTER_CHANGES, spared)

    def erase_removed(self) -> None:
        """Leave no feature of a removed lesson on disk. Other processes load the new snapshot."""
        self._snapshot_is_void = True
        self.save()
        if head := self.head:
            if folder := self.db.folder:
                saved = None if self._snapshot_is_void else self._loader.snapshot_path(head)
                snapshot.remove_all(folder, head.id, but=saved)
            with self.db.writing(durable=False):
                ledger.drop_removals(self.db, head.id, head.position)

    def _store_fits(self) -> None:
        model = self._model
        with self._stepping:
            model.take_in()
            self._held = None
        roster, keys = model.roster, sorted(model.revised)
        indexes = [index for key in keys if (index := roster.find(key)) is not None]
        # The position grows by as many lessons as another process will have to read again.
        changed = roster.rows["changed"][indexes] > self._saved_visits
        head = self._advance(int(changed.sum()) or min(len(keys), 1))
        fits = zip(keys, map(roster.fit, indexes), strict=True)
        ledger.save_fits(self.db, head, self._loader.recipe, fits)
        self.head = head._replace(labels=json.dumps(model.labels))
        ledger.write_head(self.db, self.head)
        model.revised.clear()
        self._saved_visits = model.visits

    def _save_snapshot(self, head: Head) -> None:
        path = self._loader.snapshot_path(head)
        assert path is not None
        private_files.make_folder(path.parent)
        with private_files.folder_lock(path.parent) as alone:
            if not alone:
                return
            # The slow flush to the disk comes after lessons are free to go on.
            with private_files.replacing(path) as stream, self._changing:
                if self.head is None or self.head.epoch != head.epoch or self._model.revised:
                    raise StoreError("it changed while it was being saved")
                head = self.head
                self._loader.write_snapshot(stream, self._model, head)
            self._snapshot_is_void = False
        with self.db.writing(durable=False):
            ledger.drop_removals(self.db, head.id, head.position)

    def _is_at(self, head: Head | None) -> bool:
        """The model is ahead of what others see while a transaction of ours is open."""
        mine = self.head
        if head is None or mine is None:
            return head is mine
        return mine.epoch == head.epoch and mine.position >= head.position

    def _catch_up(self, head: Head, *, hurried: bool) -> None:
        """By the quickest way: replay a few changes, start from the snapshot, or start afresh."""
        loader, mine = self._loader, self.head
        if mine and mine.epoch != head.epoch:
            mine = None
            loader.shrink_cache(0)
        near = head.position - SNAPSHOT_AFTER_CHANGES
        if mine and mine.position >= near:
            held = len(self._model.roster)
            # In one step, since half of the changes could leave the model leaning to one label.
            with self._dropped_on_rollback(), self._stepping:
                advanced = loader.advance(Loaded(self._model, mine.position), head)
            if advanced:
                still_held = np.count_nonzero(self._model.roster.rows["key"] <= mine.position)
                self._adopt(self._model, head, has_only_grown=still_held == held)
                return
            mine = None
        saved_at = loader.snapshot_position(head)
        if hurried and saved_at < near:
            return
        start: Loaded | None
        if mine and mine.position >= saved_at:
            start = Loaded(copy.deepcopy(self._model), mine.position)
        else:
            start = loader.load_snapshot(head)
        if start is None or not loader.advance(start, head):
            if hurried and near > 0:
                return
            self._snapshot_is_void |= 0 < saved_at <= head.position
            start = Loaded(loader.from_nothing(head), 0)
        self._adopt(start.model, head)

    def _adopt(self, model: CountModel, head: Head | None, *, has_only_grown: bool = False) -> None:
        with self._stepping:
            if not has_only_grown:
                self.readings = {}
            self._model, self.head, self._held = model, head, None
        self._saved_visits = 0 if model.revised else model.visits
        self._has_remains = False

    def _drop(self) -> None:
        self._adopt(self._loader.empty_model(), None)
        self._loader.shrink_cache(0)

    def _rehearse(self, most: int) -> None:
        head = self._advance(0)
        with self._stepping:
            self._model.take_in()
        steps = self._model.rehearse(lambda keys: self._loader.recall(head, keys), most)
        while True:
            with self._stepping:
                if next(steps, StopIteration):
                    return

    def _advance(self, changes: int) -> Head:
        assert self.head is not None
        self.head = self.head._replace(position=self.head.position + changes)
        return self.head

    @contextmanager
    def _dropped_on_rollback(self) -> Iterator[None]:
        with self._changing:
            try:
                yield
            except BaseException:
                self._drop()
                raise
