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
from typing import Final

import numpy as np

from mailfilter import private_files
from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel
from mailfilter.bayes.roster import Fit
from mailfilter.config.settings import Model
from mailfilter.errors import StoreError
from mailfilter.filter.batch import batched
from mailfilter.filter.loader import BULK_VISITS_PER_LESSON, Loaded, Loader
from mailfilter.filter.near_copies import Examples
from mailfilter.filter.scale import Scale, scale_for
from mailfilter.filter.threshold import heeds_guarded
from mailfilter.store import ledger, senders, snapshot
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
LATELY_JUNKED: Final = 50
LATELY_SET_ASIDE: Final = 200

log: Final = logging.getLogger(__name__)


class FairLock:
    """A thread that takes a plain lock again and again can starve one that is waiting for it."""

    def __init__(self) -> None:
        self._queue, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._queue:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Learner:
    def __init__(self, db: Database, user: str, task: Task, settings: Model) -> None:
        self._db, self.user, self.task, self._settings = db, user, task, settings
        self._loader = Loader(db, task, settings.kind)
        self.head: Head | None = None
        self._model = self._loader.empty_model()
        # Held by whoever changes the model, until their transaction ends. Take it after the store.
        self._changing = threading.RLock()
        self._stepping = FairLock()
        self._saved_visits = 0
        self._bulk_lessons = itertools.count(1)
        self._scale: Scale | None = None
        self._held: dict[str, int] | None = None
        self._guarded: tuple[Head | None, int] | None = None
        self._examples: tuple[Head, Examples] | None = None
        self._has_remains = False
        """Of a lesson that was removed without its features."""
        self._snapshot_is_void = False

    @property
    def nbytes(self) -> int:
        model = self._model
        return model.table.nbytes + model.roster.nbytes + self._loader.nbytes

    @property
    def is_settled(self) -> bool:
        """If not, unloading it would lose work."""
        return not (self._model.revised or self._model.is_unsettled)

    def is_at_hand(self) -> bool:
        """Whether a hurried `refresh` has no model to load."""
        head, mine = ledger.read_head(self._db, self.user, self.task), self.head
        if head is None or mine is None or mine[:2] != head[:2]:
            return head is None
        return head.position - mine.position <= QUICK_CHANGES

    @contextmanager
    def model(self) -> Iterator[CountModel]:
        """To read it. Do nothing slow inside."""
        with self._stepping:
            yield self._model

    def refresh(self, *, hurried: bool = False) -> None:
        """If `hurried`, the model in memory will do while catching up would take long."""
        if self._is_at(ledger.read_head(self._db, self.user, self.task)):
            return
        with self._db.reading():
            if not self._changing.acquire(blocking=not (hurried and self.head)):
                return
            try:
                head = ledger.read_head(self._db, self.user, self.task)
                if head is None:
                    self._drop()
                elif not self._is_at(head):
                    self._catch_up(head, hurried=hurried and self.head is not None)
            finally:
                self._changing.release()

    def held(self) -> dict[str, int]:
        """Lessons by label, leaving out guesses, which must not make a model look ready."""
        with self.model() as model:
            return dict(self._counted(model))

    def scale(self) -> Scale:
        if scale := self._scale:
            return scale
        with self._db.reading():
            head = ledger.read_head(self._db, self.user, self.task)
            guarded = self.guarded() if heeds_guarded(self.held()) else 0
        with self.model() as model:
            scale = scale_for(self._settings, self._counted(model), model.calibration(), guarded)
            # As in `examples`, what was read may be from before a change that the model has.
            if head == self.head:
                self._scale = scale
        return scale

    def guarded(self) -> int:
        """The ham lessons from senders whom the rules protect whatever the score."""
        if (guarded := self._guarded) is None or guarded[0] != self.head:
            with self._db.reading():
                head = ledger.read_head(self._db, self.user, self.task)
                self._guarded = guarded = head, senders.guarded_ham(self._db, self.user)
        return guarded[1]

    def examples(self) -> Examples:
        """The user's lessons that the model may not have taken in enough."""
        kept = self._examples
        if kept and kept[0] == self.head:
            return kept[1]
        with self.model() as model:
            mine, rows = self.head, model.roster.rows
            aside = rows["key"][~rows["counted"]][-LATELY_SET_ASIDE:].tolist()
        with self._db.reading():
            head = ledger.read_head(self._db, self.user, self.task)
            examples = Examples(
                ledger.examples(self._db, head.id, LATELY_JUNKED, aside) if head else ()
            )
        # Until another thread's change is committed, the model is ahead of what was read.
        if head and head == mine:
            self._examples = head, examples
        return examples

    def weight(self, row: Row) -> int:
        """How much correcting a lesson does."""
        with self.model() as model:
            index = model.roster.find(row.position)
            return 0 if index is None else int(np.abs(model.roster.steps[index]).sum())

    @contextmanager
    def changing(self) -> Iterator[Head]:
        """Around `add` and `remove`, inside a transaction. It makes the ledger if there is none."""
        self._db.until_commit(self._dropped_on_rollback())
        self.refresh()
        if self.head is None:
            ledger.create_head(self._db, self.user, self.task, self._model.labels)
            self.refresh()
        assert self.head is not None
        yield self.head
        with self._stepping:
            self._model.take_in()
        roster, keys = self._model.roster, sorted(self._model.revised)
        indexes = [index for key in keys if (index := roster.find(key)) is not None]
        changed = roster.rows["changed"][indexes] > self._saved_visits
        head = self._advance(int(changed.sum()) or min(len(keys), 1))
        fits = zip(keys, map(roster.fit, indexes), strict=True)
        ledger.save_fits(self._db, head, self._loader.recipe, fits)
        self.head = head._replace(labels=json.dumps(self._model.labels))
        ledger.write_head(self._db, self.head)
        self._model.revised.clear()
        model = self._loader.from_nothing(self.head) if self._has_remains else self._model
        self._adopt(model, self.head)

    def expect(self, features: Features) -> None:
        """Before adding many of these messages, to make that faster."""
        with self._stepping:
            self._model.table.reserve(features.slots)

    def add(self, features: Features | None, row: Row, *, bulk: bool = False) -> None:
        """Without `features`, the stored excerpt's. After `bulk`, call `finish_rehearsal`."""
        head = self._advance(1)
        ledger.add(self._db, head.id, row._replace(position=head.position))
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
                ledger.remove(self._db, self._advance(1), key, self._loader.recipe, packed)
        if not bulk:
            self._rehearse(VISITS_PER_STEP)

    def finish_rehearsal(self) -> None:
        """Do the rehearsal that is still owed, and store any fits that are only in memory."""
        left = self._loader.settling_visits(self._model)
        while self._model.revised or (self._model.is_unsettled and left > 0):
            with self._db.writing(durable=False), self.changing():
                for _ in range(SETTLING_STEPS_PER_TRANSACTION):
                    self._rehearse(VISITS_PER_STEP)
                    if (left := left - VISITS_PER_STEP) <= 0:
                        break
        with self._changing:
            self._model.consider_settled()
            self._loader.shrink_cache()

    def rebuild(self) -> None:
        """Sum the model up from the ledger alone. That holds no write lock, so others carry on."""
        with self._db.reading(), self._changing:
            if head := ledger.read_head(self._db, self.user, self.task):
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
        return bool(self._db.folder) and changes >= max(SNAPSHOT_AFTER_CHANGES, spared)

    def erase_removed(self) -> None:
        """Leave no feature of a removed lesson on disk. Other processes load the new snapshot."""
        self._snapshot_is_void = True
        self.save()
        if head := self.head:
            if folder := self._db.folder:
                saved = None if self._snapshot_is_void else self._loader.snapshot_path(head)
                snapshot.remove_all(folder, head.id, but=saved)
            with self._db.writing(durable=False):
                ledger.drop_removals(self._db, head.id, head.position)

    def _save_snapshot(self, head: Head) -> None:
        path = self._loader.snapshot_path(head)
        assert path is not None
        private_files.make_folder(path.parent)
        with private_files.folder_lock(path.parent) as alone:
            if not alone:
                return
            # The slow flush to the disk comes after lessons are free to go on.
            with private_files.replacing(path) as stream, self._changing:
                model = self._model
                if self.head is None or self.head[:2] != head[:2] or model.revised:
                    raise StoreError("it changed while it was being saved")
                head, model.table = self.head, model.table.packed()
                sizes = len(model.roster), len(model.table.arrays()[1])
                header = snapshot.Header(head.epoch, head.position, model.labels, *sizes)
                snapshot.write(stream, header, model.arrays())
            self._snapshot_is_void = False
        with self._db.writing(durable=False):
            ledger.drop_removals(self._db, head.id, head.position)

    def _counted(self, model: CountModel) -> dict[str, int]:
        if self._held is None:
            certain = model.count_by_label(~model.roster.rows["guess"])
            self._held = dict(zip(model.labels, certain, strict=True))
        return self._held

    def _is_at(self, head: Head | None) -> bool:
        """The model is ahead of what others see while a transaction of ours is open."""
        mine = self.head
        if head is None or mine is None:
            return head is mine
        return mine[:2] == head[:2] and mine.position >= head.position

    def _catch_up(self, head: Head, *, hurried: bool) -> None:
        loader, mine = self._loader, self.head
        if mine and mine[:2] != head[:2]:
            mine = None
            loader.shrink_cache(0)
        near = head.position - SNAPSHOT_AFTER_CHANGES
        if mine and mine.position >= near:
            # Half of the changes could make a tipped model, so no score sees that.
            with self._dropped_on_rollback(), self._stepping:
                advanced = loader.advance(Loaded(self._model, mine.position), head)
            if advanced:
                self._adopt(self._model, head)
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

    def _adopt(self, model: CountModel, head: Head | None) -> None:
        with self._stepping:
            self._model, self.head = model, head
            self._held = self._scale = self._examples = None
        self._saved_visits, self._has_remains = 0 if model.revised else model.visits, False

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
