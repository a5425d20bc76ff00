"""The store and the models in memory, which the parts of a Filter share."""

import time
from collections.abc import Callable, Sequence

from mailfilter.config.load import check_name
from mailfilter.config.settings import Settings
from mailfilter.filter.acquaintance import Acquaintance
from mailfilter.filter.learner import Learner
from mailfilter.message.digest import Digest
from mailfilter.store import first_identities
from mailfilter.store.database import Database
from mailfilter.store.ledger import Task


class Models:
    def __init__(
        self, settings: Settings, db: Database, clock: Callable[[], float] = time.time
    ) -> None:
        self.settings, self.db, self.clock = settings, db, clock
        self._learners: dict[tuple[str, Task], Learner] = {}
        self.acquaintance = Acquaintance(settings, db)
        self._was_upgraded: bool | None = None

    def of(self, user: str, task: Task = Task.SPAM, *, hurried: bool = False) -> Learner:
        """Up to date with the ledger, unless `hurried` and that would take long."""
        learner = self.unloaded(user, task)
        learner.refresh(hurried=hurried)
        return learner

    def unloaded(self, user: str, task: Task) -> Learner:
        if (user, task) not in self._learners:
            learner = Learner(self.db, check_name(user, "a user"), task, self.settings.model)
            self._learners.setdefault((user, task), learner)
        return self._learners[user, task]

    def as_known(self, digests: Sequence[Digest], user: str) -> Sequence[Digest]:
        """Each under the identity that the store has for it, which may be of the first format."""
        if self._was_upgraded is None:
            self._was_upgraded = first_identities.are_held(self.db)
        return first_identities.applied(self.db, user, digests) if self._was_upgraded else digests

    def settle(self, user: str) -> None:
        for task in Task:
            self.unloaded(user, task).settle()

    def save(self) -> None:
        for learner in list(self._learners.values()):
            learner.save()
