"""Bring a model in memory up to its ledger, from where it is, from a snapshot, or from nothing."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Final, NamedTuple

import numpy as np

from mailfilter.bayes import features as feature_set
from mailfilter.bayes.features import Features
from mailfilter.bayes.model import CountModel
from mailfilter.bayes.roster import Fit
from mailfilter.config.settings import Kind
from mailfilter.filter.batch import KINDS, batched
from mailfilter.filter.lesson import LABELS
from mailfilter.store import excerpts, ledger, senders, snapshot
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head, Source, Task

# Memory grows with each category, and sorting matters less than a spam verdict.
CATEGORY_SLOT_BITS: Final = 19
# Rehearsal keeps returning to the same hard lessons, and each takes some 5 KB.
CACHED_LESSONS: Final = 500
# While lessons keep coming it goes round more of them. `shrink_cache` follows when they have ended.
CACHED_LESSONS_WHILE_BUSY: Final = 3000
CACHED_LESSONS_IN_BULK: Final = 20_000
_BYTES_A_CACHED_LESSON: Final = 6000
# In bulk, rehearsal only keeps the model from leaning to one label. The rest comes at the end.
BULK_VISITS_PER_LESSON: Final = 0.25
SETTLING_VISITS: Final = 3000

log: Final = logging.getLogger(__name__)


def recipe_of(kind: Kind) -> str:
    """Processes with different recipes share the lessons, and each keeps its own fits."""
    return f"{kind}-{feature_set.VERSION}"


def outdated_recipes() -> list[str]:
    return [f"{kind}-{version}" for kind in KINDS for version in range(feature_set.VERSION)]


class Loaded(NamedTuple):
    model: CountModel
    position: int


class Loader:
    """For one user's model of one task. Call its methods inside a transaction."""

    def __init__(self, db: Database, task: Task, kind: Kind) -> None:
        self._db, self._task, self._kind = db, task, KINDS[kind]
        self.recipe = recipe_of(kind)
        self._cache: dict[int, Features] = {}
        self._logged: set[int] = set()

    @property
    def nbytes(self) -> int:
        return len(self._cache) * _BYTES_A_CACHED_LESSON

    def empty_model(self, head: Head | None = None, labels: Sequence[str] = ()) -> CountModel:
        if self._task is Task.CATEGORY:
            return self._kind(labels, bits=CATEGORY_SLOT_BITS)
        model = self._kind(LABELS, two_labels=True)
        if head:
            model.backing = lambda key: senders.backing(self._db, head.id, key)
        return model

    def from_nothing(self, head: Head) -> CountModel:
        self.shrink_cache(0)
        model = self.empty_model(head)
        self.advance(Loaded(model, 0), head)
        return model

    def advance(self, start: Loaded, head: Head) -> bool:
        """Replay the ledger's changes. False, with nothing done, if a removal is off the record.

        Lessons that have no fit by this recipe are taught. One whose excerpt is damaged keeps
        what it has in the model, which is nothing if it is new.
        """
        model, position = start
        changes = ledger.changes_after(self._db, head.id, self.recipe, position)
        removals = ledger.removals_after(self._db, head.id, self.recipe, position)
        added = sum(change.position > position for change in changes)
        if len(model.roster) + added - len(removals) != ledger.count(self._db, head.id):
            return False
        for label in json.loads(head.labels):
            model.column(label)
        for key, packed in removals:
            model.drop(key, Features.unpack(packed))
        untaught = 0
        for group in batched(changes):
            fits = {key: Fit(*fit) for key, _, _, fit in group if fit}
            keys = [
                key for key, *_ in group if key not in fits or model.is_changed_by(key, fits[key])
            ]
            if features := self._extract(head, keys):
                model.table.reserve(np.concatenate([one.slots for one in features.values()]))
            for key, label, source, _ in group:
                guess = source == Source.UNLABELLED
                if key in fits or key not in features:
                    model.hold(key, features.get(key), label, fits.get(key, Fit()), guess=guess)
                else:
                    model.teach(key, features[key], label, guess=guess)
                    self.remember(key, features[key], bulk=model.rehearses)
            model.take_in()
            untaught += len(group) - len(fits)
            self._rehearse(model, head, int(BULK_VISITS_PER_LESSON * (len(group) - len(fits))))
        self._rehearse(model, head, untaught and self.settling_visits(model))
        self.shrink_cache()
        return True

    @staticmethod
    def settling_visits(model: CountModel) -> int:
        return SETTLING_VISITS + len(model.roster) // 2

    def recall(self, head: Head, keys: Sequence[int]) -> list[Features | None]:
        found = {key: self._cache.pop(key) for key in keys if key in self._cache}
        missing = [key for key in keys if key not in found]
        found |= self._extract(head, missing)
        for key, features in found.items():
            self.remember(key, features, bulk=len(self._cache) > CACHED_LESSONS_WHILE_BUSY)
        return [found.get(key) for key in keys]

    def remember(self, key: int, features: Features, *, bulk: bool) -> None:
        # A copy, or it would keep the whole batch's array alive.
        self._cache[key] = features._replace(slots=features.slots.copy())
        if len(self._cache) > (CACHED_LESSONS_IN_BULK if bulk else CACHED_LESSONS_WHILE_BUSY):
            del self._cache[next(iter(self._cache))]

    def shrink_cache(self, size: int = CACHED_LESSONS) -> None:
        if len(self._cache) > size:
            self._cache = dict(list(self._cache.items())[len(self._cache) - size :])

    def snapshot_path(self, head: Head) -> Path | None:
        return self._db.folder and snapshot.path_of(self._db.folder, head.id, self.recipe)

    def snapshot_position(self, head: Head) -> int:
        """0 without a snapshot of this ledger."""
        with suppress(OSError, ValueError), open(self.snapshot_path(head) or "", "rb") as stream:
            header = snapshot.read_header(stream)
            return header.position if header.epoch == head.epoch else 0
        return 0

    def load_snapshot(self, head: Head) -> Loaded | None:
        path = self.snapshot_path(head)
        if path is None or not path.exists():
            return None
        try:
            with path.open("rb") as stream:
                header = snapshot.read_header(stream)
                # It is ahead if another process saved it just now, or the store was put back.
                if header.epoch != head.epoch or header.position > head.position:
                    return None
                model = self.empty_model(head, header.labels)
                model.make_room(header.lessons, header.rows)
                snapshot.read_arrays(stream, header, model.arrays())
        except (OSError, ValueError) as error:
            log.warning("ignoring the damaged snapshot %s: %s", path, error)
            with suppress(OSError):
                path.unlink()
            return None
        model.restore()
        return Loaded(model, header.position)

    @staticmethod
    def write_snapshot(stream: BinaryIO, model: CountModel, head: Head) -> None:
        model.table = model.table.packed()
        sizes = len(model.roster), len(model.table.arrays()[1])
        header = snapshot.Header(head.epoch, head.position, model.labels, *sizes)
        snapshot.write(stream, header, model.arrays())

    def _rehearse(self, model: CountModel, head: Head, most: int) -> None:
        for _ in model.rehearse(lambda keys: self.recall(head, keys), most):
            pass

    def _extract(self, head: Head, keys: Sequence[int]) -> dict[int, Features]:
        """Leaving out the lessons whose excerpts are damaged."""
        packed = ledger.excerpts(self._db, head.id, keys) if keys else {}
        digests = {key: found for key in keys if (found := excerpts.readable(packed.get(key)))}
        for key in set(keys).difference(digests, self._logged):
            self._logged.add(key)
            log.warning(
                "passing over lesson %d of model %d, whose excerpt is damaged:"
                " `mailfilter rebuild` removes it",
                key,
                head.id,
            )
        if not digests:
            return {}
        features = self._kind.extract(list(digests.values()))
        return {key: features.message(index) for index, key in enumerate(digests)}
