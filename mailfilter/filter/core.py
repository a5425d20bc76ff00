"""Judge, teach and forget, for any number of users.

Contract: a Filter is safe to share between threads, and any number of processes may open one
store. A lesson is on disk when `teach` returns, and every later `judge` in any process uses it.
The only expected failure is StoreError, after which the store is as it was.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Final, Self

from msgspec.structs import replace

from mailfilter.config.load import find_config, load_settings
from mailfilter.config.settings import DEFAULT_USER, Account, Settings
from mailfilter.errors import MailfilterError, logging_failure
from mailfilter.filter import judging, teaching
from mailfilter.filter.account import AccountStore
from mailfilter.filter.activity import Activity
from mailfilter.filter.batch import Batch
from mailfilter.filter.categories import Choice
from mailfilter.filter.corrections import Corrections
from mailfilter.filter.deliveries import Deliveries
from mailfilter.filter.doubts import Doubts
from mailfilter.filter.explain import Explainer
from mailfilter.filter.health import Health
from mailfilter.filter.judgement import Judgement
from mailfilter.filter.lesson import Lesson, label_named
from mailfilter.filter.lists import Lists
from mailfilter.filter.maintenance import Maintenance
from mailfilter.filter.models import Models
from mailfilter.filter.recorder import Judged, Recorder
from mailfilter.filter.records import Records
from mailfilter.filter.unlabelled import guessed_lessons
from mailfilter.filter.users import Users
from mailfilter.message.digest import Digest
from mailfilter.message.files import as_message
from mailfilter.message.parse import parse
from mailfilter.message.wrappers import taught_by
from mailfilter.store.database import LOCK_SECONDS, Database
from mailfilter.store.ledger import Selection, Task

# Fewer commits are faster, but a daemon beside us waits for each transaction to end.
BATCHES_PER_TRANSACTION: Final = 9

log: Final = logging.getLogger(__name__)


class Filter:
    def __init__(
        self,
        settings: Settings,
        *,
        clock: Callable[[], float] = time.time,
        lock_seconds: float = LOCK_SECONDS,
    ) -> None:
        """With `settings.state_dir` unset, the store lives in memory."""
        self.clock, self.deliveries = clock, Deliveries()
        self._db = Database(settings.state_dir, lock_seconds=lock_seconds)
        self._recorder = Recorder(self._db)
        self._assemble(settings)

    def reconfigure(self, settings: Settings) -> None:
        """For the same store. The models in memory are let go, and load again as they are used."""
        old = self._models
        self._assemble(settings)
        old.save()

    def _assemble(self, settings: Settings) -> None:
        self.settings = settings
        self._models = Models(settings, self._db, self.clock)
        self.users = Users(self._models, self._recorder)
        self.records = Records(self._models)
        self.doubts = Doubts(self._models)
        self.explainer = Explainer(self._models)
        self.lists, self.health = Lists(self._models), Health(self._models)
        self.corrections = Corrections(self._models, self._recorder)
        self.activity = Activity(self._db, self._recorder)
        self.maintenance = Maintenance(self._models)
        self._has_delivered = False

    @classmethod
    def open(
        cls,
        state_dir: str | os.PathLike[str] | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
    ) -> Self:
        """The store in `state_dir`, or else the one that the `mailfilter` command would use."""
        if state_dir is None:
            return cls(load_settings(find_config(config)))
        settings = load_settings(Path(config) if config else None)
        return cls(replace(settings, state_dir=Path(state_dir)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._recorder.close()
        if self._has_delivered:
            with logging_failure("old history has to stay for now"):
                self.maintenance.trim_if_overdue()
        self._models.save()
        self._db.close()

    def judge(self, message: bytes | str, user: str = DEFAULT_USER) -> Judgement:
        """Changes nothing. Bytes are a whole message. A string may also be plain text."""
        return self.judge_batch(self.prepare([parse(_as_bytes(message))]), user)[0]

    def teach(
        self, message: bytes | str, label: str, user: str = DEFAULT_USER, *, via: str | None = None
    ) -> bool:
        """`label` is `spam`, `ham` or a category. False if the user had said so already."""
        digests, lesson = taught_by(_as_bytes(message)), Lesson(label_named(label))
        if not digests:
            return False
        return self.teach_batch(self.prepare(digests), [lesson] * len(digests), user, via) > 0

    def forget(self, message: bytes | str, user: str = DEFAULT_USER) -> bool:
        """Remove the message's lessons and erase its excerpt. False if it had no lesson."""
        return self.forget_messages(taught_by(_as_bytes(message)), user) > 0

    def user_for(self, recipient: str) -> str:
        return self.users.of_recipient(recipient)

    def enrol(self, recipient: str) -> None:
        """Have [server] look at the mailbox of a recipient who has just got mail. Never waits."""
        if self.settings.server:
            self.deliveries.add(recipient)

    def accounts(self) -> list[Account]:
        """Each [[account]], and one for each user that [server] has found."""
        return self.users.accounts()

    def has_lessons(self, user: str, task: Task) -> bool:
        return any(self._models.of(user, task).held().values())

    def account_store(self, account: Account) -> AccountStore:
        return self.users.account_store(account)

    def screen(self, message: bytes, users: Sequence[str], via: str) -> list[Judgement | None]:
        """Judge mail that is being delivered, for each user. History gets it a moment later.

        It never waits for the store, and never raises, since the mail must go on. A failure is
        logged, and gives None.
        """
        judgements: list[Judgement | None] = []
        with logging_failure(f"{via} for {', '.join(users)}: delivering untagged"):
            began = time.perf_counter()
            prepared = self.prepare([parse(message)])
            for user in users:
                batch = self._as_known(prepared, user)
                (judged,) = judging.judge(self._models, batch, user, hurried=True)
                judgements.append(judged)
                seconds = time.perf_counter() - began
                entry = Judged(self.clock(), user, via, batch.digests[0], judged, seconds)
                self._recorder.record([entry], later=True)
                self._has_delivered = True
        return judgements + [None] * (len(users) - len(judgements))

    def is_at_hand(self, user: str) -> bool:
        """False if `screen` may have to load a model first, which an event loop must not do."""
        try:
            return judging.is_at_hand(self._models, user)
        except MailfilterError:
            return False

    def before_fork(self, user: str) -> None:
        """Load what the processes can share, and close the store, which each must open itself."""
        self.judge(b"", user)
        if self._db.path:
            self._db.close()

    def prepare(self, digests: Sequence[Digest]) -> Batch:
        return Batch.of(digests, self.settings.model.kind)

    def judge_batch(self, batch: Batch, user: str) -> list[Judgement]:
        return judging.judge(self._models, self._as_known(batch, user), user)

    def choose_categories(self, batch: Batch, user: str) -> list[Choice]:
        return judging.choose_categories(self._models, self._as_known(batch, user), user)

    def teach_batch(
        self, batch: Batch, lessons: Sequence[Lesson], user: str, via: str | None = None
    ) -> int:
        """Returns how many lessons were new."""
        with self._db.writing():
            self._recorder.flush()
            return teaching.teach(self._models, batch, lessons, user, via, bulk=False)

    def teach_many(self, batches: Iterable[tuple[Batch, Sequence[Lesson]]], user: str) -> int:
        """Faster than `teach_batch`. The lessons are on disk only when it returns."""
        new, waiting = 0, iter(batches)
        while group := list(islice(waiting, BATCHES_PER_TRANSACTION)):
            with self._db.writing(durable=False):
                new += sum(teaching.teach(self._models, *one, user, None, True) for one in group)
        self._models.finish_rehearsal(user)
        self._db.flush()
        return new

    def guess(self, digests: Iterable[Digest], user: str) -> dict[str, int]:
        """Learn categories from mail without labels. Returns how many lessons of each are new."""
        return {
            label: self.teach_many(batches, user)
            for label, batches in guessed_lessons(self._models, digests, user).items()
        }

    def forget_messages(self, digests: Iterable[Digest], user: str) -> int:
        return self.forget_lessons(Selection(messages=self.corrections.find(digests, user)), user)

    def forget_lessons(self, wanted: Selection, user: str) -> int:
        """Their excerpts go too, as do those of messages that are named. Returns how many."""
        named = wanted.messages if wanted == Selection(messages=wanted.messages) else None
        with self._db.writing():
            self._recorder.flush()
            removed = teaching.forget(self._models, user, wanted, erase=named or ())
        for task in Task if removed or named else ():
            self._models.of(user, task).erase_removed()
        if not self._db.scrub():
            log.warning(
                "the store is in use, so erased excerpts stay in its log until it is next idle"
            )
        return removed

    def _as_known(self, batch: Batch, user: str) -> Batch:
        if not self._models.was_upgraded:
            return batch
        batch = batch.identified()
        return batch._replace(digests=self._models.as_known(batch.digests, user))


def _as_bytes(message: bytes | str) -> bytes:
    return as_message(message.encode()) if isinstance(message, str) else message
