"""The store and the models in memory, which the parts of a Filter share.

A model is loaded when it is asked for. Those that have gone unused longest are unloaded for it.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Final
from weakref import WeakValueDictionary

from mailfilter.config.load import check_name
from mailfilter.config.settings import Settings
from mailfilter.filter.advice import MOST_ADVISERS
from mailfilter.filter.learner import Learner
from mailfilter.filter.sharing import SharedModel
from mailfilter.message.digest import Digest
from mailfilter.store import first_identities
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head, Task

MEMORY_BYTES: Final = 120_000_000
# However large they are. One verdict can need the user's two models and all their advisers'.
FEWEST_KEPT: Final = len(Task) + MOST_ADVISERS


class Models:
    def __init__(
        self, settings: Settings, db: Database, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings, self.db, self.clock = settings, db, clock
        self._kept: OrderedDict[tuple[str, Task], Learner] = OrderedDict()
        # An unloaded model lives on while a thread uses it, and must not be loaded a second time.
        self._alive: WeakValueDictionary[tuple[str, Task], Learner] = WeakValueDictionary()
        self._lock = threading.Lock()
        self.is_crowded = False
        """A model has been unloaded to save memory, so any may soon need its snapshot."""
        self.shared = SharedModel(settings, db)

    @cached_property
    def was_upgraded(self) -> bool:
        return first_identities.are_held(self.db)

    def of(self, user: str, task: Task = Task.SPAM, *, hurried: bool = False) -> Learner:
        """Up to date with the ledger, unless `hurried` and that would take long."""
        learner = self.unloaded(user, task)
        learner.refresh(hurried=hurried)
        return learner

    def unloaded(self, user: str, task: Task) -> Learner:
        key = user, task
        with self._lock:
            if learner := self._kept.get(key):
                self._kept.move_to_end(key)
                return learner
            learner = self._alive.get(key) or Learner(
                self.db, check_name(user, "a user"), task, self.settings.model
            )
            self._kept[key] = self._alive[key] = learner
        self.make_room()
        return learner

    def is_snapshot_due(self, user: str, task: Task, head: Head) -> bool:
        """It loads nothing, and pushes no other model out of memory."""
        return Learner(self.db, user, task, self.settings.model).is_snapshot_due(head)

    def in_memory(self) -> list[Learner]:
        with self._lock:
            return list(self._kept.values())

    def make_room(self) -> None:
        with self._lock:
            excess = sum(learner.nbytes for learner in self._kept.values()) - MEMORY_BYTES
            for key, learner in list(self._kept.items())[:-FEWEST_KEPT]:
                if excess > 0 and learner.is_settled:
                    excess -= self._kept.pop(key).nbytes
                    self.is_crowded = True

    def as_known(self, digests: Sequence[Digest], user: str) -> Sequence[Digest]:
        """Each under the identity that the store has for it, which may be of the first format."""
        return first_identities.applied(self.db, user, digests) if self.was_upgraded else digests

    def finish_rehearsal(self, user: str) -> None:
        for task in Task:
            self.unloaded(user, task).finish_rehearsal()

    def save(self) -> None:
        for learner in self.in_memory():
            learner.save()
