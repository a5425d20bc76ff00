"""One model in memory, kept in step with its ledger.

Contract: the ledger is the truth. After `refresh`, the model holds every lesson that any process
has committed. `add` and `remove` change both inside the caller's transaction, and if that rolls
back, the model is dropped and loaded again.
"""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import numpy as np

from mailfilter.bayes import features as feature_set
from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel, Steps
from mailfilter.config.settings import Kind
from mailfilter.errors import StoreError
from mailfilter.filter.batch import BATCH_SIZE, KINDS, batched
from mailfilter.filter.verdict import LABELS
from mailfilter.store import files, ledger, messages, senders, snapshot
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head, Removal, Row, Source, Task

# A snapshot is 48 MB to write, and each change after it is some 0.1 ms to replay at start-up.
SNAPSHOT_AFTER_CHANGES: Final = 400
# Memory grows with each category, and sorting matters less than a spam verdict.
CATEGORY_SLOT_BITS: Final = 19

log: Final = logging.getLogger(__name__)


class Learner:
    def __init__(self, db: Database, user: str, task: Task, kind: Kind) -> None:
        self._db, self.user, self.task = db, user, task
        self._kind = KINDS[kind]
        self._recipe = f"{kind}/{feature_set.VERSION}"
        self.head: Head | None = None
        self.model = self._empty_model()
        self._guesses: dict[str, int] | None = None
        self._junked: dict[str, list[senders.Junked]] | None = None

    def refresh(self, *, create: bool = False) -> None:
        """Call inside `db.writing()` to `create` the ledger when there is none."""
        head = ledger.read_head(self._db, self.user, self.task)
        if head is None and create:
            head = ledger.create_head(
                self._db, self.user, self.task, self._recipe, self.model.labels
            )
            self._db.on_rollback(self._drop)
        if head is None or head == self.head:
            return
        try:
            with self._db.reading():
                obstacle = self._catch_up()
        except BaseException:
            self._drop()
            raise
        if obstacle:
            log.warning("rebuilding the %s model of %s: %s", self.task, self.user, obstacle)
            self.rebuild()

    def certain_lessons(self) -> dict[str, int]:
        """By label, leaving out guesses, which must not make a model look ready."""
        if self._guesses is None:
            self._guesses = ledger.guesses(self._db, self.head.id) if self.head else {}
        held = zip(self.model.labels, self.model.lessons, strict=True)
        return {label: count - self._guesses.get(label, 0) for label, count in held}

    def lately_junked(self) -> dict[str, list[senders.Junked]]:
        if self._junked is None:
            self._junked = senders.lately_junked(self._db, self.head.id) if self.head else {}
        return self._junked

    def add(self, features: Features, row: Row) -> None:
        head = self._advance()
        steps = _learn(self.model, features, row.label, row.source)
        ledger.add(self._db, head.id, row._replace(position=head.position, steps=steps))

    def remove(self, rows: Sequence[Row], *, keep_steps: bool = False) -> None:
        """Ageing keeps the steps: a few old lessons carry most of the corrective weights."""
        for group in batched(rows):
            features = self.stored_features(group)
            for index, row in enumerate(group):
                head = self._advance(aged=keep_steps)
                packed = features.message(index).pack()
                removal = Removal(
                    head.position, row.position, row.label, row.steps, keep_steps, packed
                )
                self._subtract(removal)
                ledger.remove(self._db, head.id, row)
                ledger.add_removal(self._db, head.id, removal)

    def stored_features(self, rows: Sequence[Row]) -> Features:
        digests = [messages.digest_of(self._db, row.message) for row in rows]
        if None in digests:
            raise StoreError("a lesson in the store has lost its excerpt: restore a backup")
        return self._kind.extract([digest for digest in digests if digest])

    def commit_head(self) -> None:
        """Call after `add` or `remove`, before the transaction ends."""
        if self.head:
            self.head = self.head._replace(labels=json.dumps(self.model.labels))
            ledger.write_head(self._db, self.head)
        self._forget_summaries()

    def rebuild(self) -> None:
        """Teach the lessons held to an empty model, as if there had been no others."""
        self._drop()
        # The long part holds no write lock, so a daemon beside us carries on.
        with self._db.reading():
            started = ledger.read_head(self._db, self.user, self.task)
            if started is None:
                return
            model = self._empty_model()
            steps = self._relearn(model, started.id, 0)
        with self._db.writing():
            head = ledger.read_head(self._db, self.user, self.task) or started
            if len(steps) != ledger.count(self._db, head.id, "position <= ?", started.position):
                model = self._empty_model()
                steps = self._relearn(model, head.id, 0)
            else:
                steps += self._relearn(model, head.id, started.position)
            self._db.run_many(
                "UPDATE lessons SET steps = ? WHERE model = ? AND position = ?", steps
            )
            self._db.run("DELETE FROM removals WHERE model = ?", head.id)
            self._db.on_rollback(self._drop)
            self.model = model
            self.head = head._replace(
                recipe=self._recipe, epoch=ledger.new_epoch(), floor=0, aged=0
            )
            self.commit_head()
        self.save_snapshot()

    def save_snapshot(self) -> None:
        """If one is due. A failure costs only time at the next start, so it is just logged."""
        path = self._snapshot_path()
        if path is None or self.head is None or not self._snapshot_is_due(path, self.head):
            return
        try:
            files.make_folder(path.parent)
            with files.folder_lock(path.parent) as alone:
                if not alone:
                    return
                # The slow flush to the disk comes after the store is free again.
                with files.replacing(path) as stream, self._db.exclusive():
                    head = self.head
                    if head is None:
                        raise StoreError("the model changed while it was being saved")
                    header = snapshot.Header(
                        head.epoch, head.position, self.model.labels, self.model.lessons
                    )
                    snapshot.write(stream, header, self.model.table)
                with self._db.writing():
                    ledger.raise_floor(self._db, head.id, head.position)
        except (OSError, StoreError) as error:
            log.warning("cannot write the snapshot %s: %s", path, error)

    def _snapshot_is_due(self, path: Path, head: Head) -> bool:
        saved = 0
        with suppress(OSError, ValueError), path.open("rb") as stream:
            header = snapshot.read_header(stream)
            if header.epoch == head.epoch:
                saved = header.position
        return head.position - saved >= SNAPSHOT_AFTER_CHANGES or bool(head.aged and not saved)

    def _catch_up(self) -> str | None:
        """Returns why only a rebuild will do, if so."""
        head = ledger.read_head(self._db, self.user, self.task)
        assert head is not None
        if head.recipe != self._recipe:
            return f"it was built as {head.recipe}, and {self._recipe} is now in use"
        position = self.head.position if self.head and self.head.epoch == head.epoch else None
        if (
            position is None
            or not max(head.floor, head.position - 5 * SNAPSHOT_AFTER_CHANGES) <= position
        ):
            self._drop()
            position = self._load_snapshot(head)
        if position is None and head.aged:
            return "its snapshot is missing or damaged"
        for label in json.loads(head.labels):
            self.model.column(label)
        for _, label, _, steps, features in self._lessons_after(head.id, position or 0):
            self.model.add(features, label, _unpack(steps))
        # Without a snapshot, the lessons held are the whole model.
        for removal in ledger.removals_after(self._db, head.id, position) if position else ():
            if position and removal.added_at > position:
                self.model.add(
                    Features.unpack(removal.features), removal.label, _unpack(removal.steps)
                )
            self._subtract(removal)
        self.head = head
        self._forget_summaries()
        return None

    def _load_snapshot(self, head: Head) -> int | None:
        """Returns its position."""
        path = self._snapshot_path(head)
        if path is None or not path.exists():
            return None
        try:
            with path.open("rb") as stream:
                header = snapshot.read_header(stream)
                if header.epoch != head.epoch or header.position < head.floor:
                    return None
                if header.position > head.position:
                    # Another process saved it just now, or the database was put back by hand.
                    return None
                model = self._empty_model(header.labels)
                snapshot.read_table(stream, header, model.table)
        except (OSError, ValueError) as error:
            log.warning("ignoring the damaged snapshot %s: %s", path, error)
            with suppress(OSError):
                path.unlink()
            return None
        model.restore(header.lessons)
        self.model = model
        return header.position

    def _snapshot_path(self, head: Head | None = None) -> Path | None:
        head = head or self.head
        return snapshot.path_of(self._db.folder, head.id) if self._db.folder and head else None

    def _relearn(
        self, model: CountModel, ledger_id: int, after: int
    ) -> list[tuple[bytes, int, int]]:
        return [
            (_learn(model, features, label, source), ledger_id, position)
            for position, label, source, _, features in self._lessons_after(ledger_id, after)
        ]

    def _lessons_after(
        self, ledger_id: int, position: int
    ) -> Iterator[tuple[int, str, Source, bytes, Features]]:
        while rows := ledger.lessons_after(self._db, ledger_id, position, BATCH_SIZE):
            features = self._kind.extract([messages.unpack(row[-1]) for row in rows])
            for index, (at, label, source, steps, _) in enumerate(rows):
                yield at, label, source, steps, features.message(index)
            position = rows[-1][0]

    def _subtract(self, removal: Removal) -> None:
        steps = _unpack(b"" if removal.keeps_steps else removal.steps)
        self.model.unlearn(Features.unpack(removal.features), removal.label, steps)

    def _advance(self, *, aged: bool = False) -> Head:
        assert self.head is not None
        self._db.on_rollback(self._drop)
        self.head = self.head._replace(position=self.head.position + 1, aged=self.head.aged + aged)
        return self.head

    def _forget_summaries(self) -> None:
        self._guesses = self._junked = None

    def _drop(self) -> None:
        if self.head or any(self.model.lessons):
            self.head, self.model = None, self._empty_model()
            self._forget_summaries()

    def _empty_model(self, labels: Sequence[str] = ()) -> CountModel:
        if self.task is Task.SPAM:
            return self._kind(LABELS, two_labels=True)
        return self._kind(labels, bits=CATEGORY_SLOT_BITS)


def _learn(model: CountModel, features: Features, label: str, source: Source) -> bytes:
    """Returns the packed steps. A guess only counts: it is no ground for correcting anything."""
    if source == Source.UNLABELLED:
        model.add(features, label)
        return b""
    steps = model.learn(features, label)
    return steps.astype("<i4").tobytes() if steps.any() else b""


def _unpack(steps: bytes) -> Steps:
    return np.frombuffer(steps, "<i4")
