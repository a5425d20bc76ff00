"""Judge, teach and forget, for any number of users.

Contract: a Filter is safe to share between threads, and any number of processes may open one
store. A lesson is on disk when `teach` returns, and every later `judge` in any process uses it.
The only expected failure is StoreError, after which the store is as it was.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call
from pathlib import Path
from typing import Final, NamedTuple, Self

from msgspec.structs import replace

from mailfilter.config.load import check_name, find_config, load_settings
from mailfilter.config.settings import DEFAULT_USER, Settings
from mailfilter.errors import logging_failure
from mailfilter.filter import verdict as rules
from mailfilter.filter.batch import Batch
from mailfilter.filter.learner import Learner
from mailfilter.filter.verdict import LABELS, Choice, Judgement
from mailfilter.message.digest import Digest
from mailfilter.message.files import as_message
from mailfilter.message.parse import parse
from mailfilter.message.wrappers import unwrap
from mailfilter.store import history, ledger, messages, senders
from mailfilter.store.database import LOCK_SECONDS, Database
from mailfilter.store.history import Event
from mailfilter.store.ledger import RANKS, Row, Source, Task
from mailfilter.text import printable

# Later lessons' steps were worked out with the forgotten ones in place. For a few, that hardly
# matters. For many, only a rebuild gives the model that the remaining lessons would.
BULK_FORGET: Final = 50

Later = Callable[[Callable[[], None]], object]

log: Final = logging.getLogger(__name__)


class Lesson(NamedTuple):
    label: str
    """`spam`, `ham`, or a category."""
    source: Source = Source.USER
    rescue: bool = False
    """The user took the message out of Junk, which protects its sender."""
    is_category: bool = False
    """Even if the label is `spam` or `ham`, as it can be in a corpus of many classes."""

    @property
    def task(self) -> Task:
        return Task.CATEGORY if self.is_category or self.label not in LABELS else Task.SPAM


class SenderLists(NamedTuple):
    own: frozenset[str]
    allow: frozenset[str]
    block: frozenset[str]


class Filter:
    def __init__(
        self,
        settings: Settings,
        *,
        clock: Callable[[], float] = time.time,
        lock_seconds: float = LOCK_SECONDS,
    ) -> None:
        """With `settings.state_dir` unset, the store lives in memory."""
        self.settings = settings
        self.clock = clock
        self.db = Database(settings.state_dir, lock_seconds=lock_seconds)
        self._learners: dict[tuple[str, Task], Learner] = {}
        self._lists: dict[str, SenderLists] = {}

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
        return cls(
            replace(load_settings(Path(config) if config else None), state_dir=Path(state_dir))
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for learner in list(self._learners.values()):
            learner.save_snapshot()
        self.db.close()

    def judge(self, message: bytes | str, user: str = DEFAULT_USER) -> Judgement:
        """Changes nothing. Bytes are a whole message. A string may also be plain text."""
        return self.judge_batch(self.prepare([parse(_as_bytes(message))]), user)[0]

    def teach(
        self, message: bytes | str, label: str, user: str = DEFAULT_USER, *, via: str | None = None
    ) -> bool:
        """`label` is `spam`, `ham` or a category. False if the user had said so already."""
        batch = self.prepare([parse(unwrap(_as_bytes(message)))])
        return self.teach_batch(batch, [Lesson(label)], user, via) == 1

    def forget(self, message: bytes | str, user: str = DEFAULT_USER) -> bool:
        """Remove the message's lessons and erase its excerpt. False if it had no lesson."""
        return self.forget_identities([parse(unwrap(_as_bytes(message))).identity], user) > 0

    def screen(
        self, message: bytes, users: Sequence[str], via: str, later: Later | None = None
    ) -> list[Judgement | None]:
        """Judge mail that is being delivered, for each user, and put that in their history.

        It never raises, since the mail must go on. A failure is logged, and gives None. If there
        is a `later`, writing the history is handed to it.
        """
        judgements: list[Judgement | None] = []
        with logging_failure(f"{via}: delivering untagged"):
            batch = self.prepare([parse(message)])
            for user in users:
                judged = self.judge_batch(batch, user)
                record = partial(self.record, batch, judged, user, via)
                (later or call)(record)
                judgements += judged
        return judgements + [None] * (len(users) - len(judgements))

    def prepare(self, digests: Sequence[Digest]) -> Batch:
        return Batch.of(digests, self.settings.model.kind)

    def learner(self, user: str, task: Task = Task.SPAM, *, create: bool = False) -> Learner:
        """Up to date with the ledger. Use it inside `db.exclusive()`."""
        with self.db.exclusive():
            learner = self._learners.get((user, task))
            if learner is None:
                learner = Learner(
                    self.db, check_name(user, "a user"), task, self.settings.model.kind
                )
                self._learners[user, task] = learner
            learner.refresh(create=create)
            return learner

    def judge_batch(self, batch: Batch, user: str) -> list[Judgement]:
        with self.db.exclusive():
            learner = self.learner(user)
            held = learner.certain_lessons()
            scale = rules.scale_for(self.settings.model.kind, held["ham"], held["spam"])
            ready = not rules.lessons_missing(held["ham"], held["spam"])
            if self._is_flooded(user, scale, ready=ready):
                scale, ready = scale._replace(threshold=rules.FLOOD_THRESHOLD), True
            scores = learner.model.scores(batch.features)
            identities = [digest.identity for digest in batch.digests]
            said = ledger.users_labels(self.db, user, Task.SPAM, identities)
            judgements = [
                self._apply_rules(
                    rules.by_score(spam - ham, scale, ready=ready), digest, said, learner
                )
                for digest, (ham, spam) in zip(batch.digests, scores.tolist(), strict=True)
            ]
            for index, choice in enumerate(self.choose_categories(batch, user)):
                if choice.confident and judgements[index].verdict == "ham":
                    judgements[index] = judgements[index]._replace(category=choice.category)
            return judgements

    def choose_categories(self, batch: Batch, user: str) -> list[Choice]:
        """Empty for a user who has taught no category."""
        with self.db.exclusive():
            learner = self.learner(user, Task.CATEGORY)
            model = learner.model
            if not any(model.lessons):
                return []
            held = list(learner.certain_lessons().values())
            identities = [digest.identity for digest in batch.digests]
            said = ledger.users_labels(self.db, user, Task.CATEGORY, identities)
            return [
                Choice(said[identity], 1, confident=True)
                if identity in said
                else rules.choose(self.settings.model.kind, model.labels, held, scores)
                for identity, scores in zip(identities, model.scores(batch.features), strict=True)
            ]

    def protection(self, digest: Digest, user: str) -> str | None:
        """Why the message is at worst unsure, if it is."""
        own, allow, block = self.sender_lists(user)
        if allow and rules.listed(digest, allow, block, own) == "ham":
            return "the sender is on your allow list"
        with self.db.exclusive():
            return rules.protection(digest, senders.standing(self.db, user, digest), own)

    def record(self, batch: Batch, judgements: Sequence[Judgement], user: str, via: str) -> None:
        now = self.clock()
        with self.db.writing(durable=False):
            held = messages.remember(self.db, user, batch.digests, now, batch.packed)
            events, verdicts = [], []
            for (message, _), judged in zip(held, judgements, strict=True):
                points = judged.points
                detail = judged.rule or judged.category
                events.append(
                    Event(
                        now,
                        user,
                        "verdict",
                        message,
                        judged.verdict,
                        None,
                        via,
                        detail,
                        points,
                        judged.probability,
                    )
                )
                # A model that is not ready doubts everything, which says nothing of the message.
                if judged.ready or judged.verdict == "spam":
                    verdicts.append((judged.verdict, points, message))
            history.record(self.db, events)
            messages.set_verdicts(self.db, verdicts)
        for digest, judged in zip(batch.digests, judgements, strict=True):
            note = judged.rule or judged.category
            self.log_decision(via, f"{judged.verdict} {judged.points:.1f}", digest, note)

    def teach_batch(
        self,
        batch: Batch,
        lessons: Sequence[Lesson],
        user: str,
        via: str | None = None,
    ) -> int:
        """Returns how many lessons were new."""
        for label in {lesson.label for lesson in lessons}:
            if not (label.strip() and label.isprintable()):
                raise ValueError(f"{label!r} cannot be the name of a category")
        now = self.clock()
        events = []
        with self.db.writing():
            learners = {
                task: self.learner(user, task, create=True)
                for task in {lesson.task for lesson in lessons}
            }
            held = messages.remember(self.db, user, batch.digests, now, batch.packed)
            for index, ((message, is_new), lesson) in enumerate(zip(held, lessons, strict=True)):
                row = Row(0, message, lesson.label, lesson.source, lesson.rescue, now, b"")
                if is_new:
                    learners[lesson.task].add(batch.features.message(index), row)
                if is_new or self._teach_again(learners[lesson.task], row):
                    events.append(
                        Event(now, user, "lesson", message, lesson.label, lesson.source, via)
                    )
                    if via and lesson.source is not Source.SEED:
                        self.log_decision(
                            via, f"learned {lesson.label}", batch.digests[index], lesson.source
                        )
            for learner in learners.values():
                learner.commit_head()
            history.record(self.db, events)
        return len(events)

    def forget_identities(self, identities: Iterable[str], user: str) -> int:
        with self.db.exclusive():
            found = messages.find(self.db, user, identities)
        return self.forget_messages(list(found.values()), user)

    def forget_messages(self, ids: Sequence[int], user: str) -> int:
        """Also erases the excerpts of those that have no lesson."""
        return self.forget_where(user, f"message IN ({','.join(map(str, ids))})", erase=ids)

    def forget_where(
        self, user: str, condition: str, *parameters: object, erase: Sequence[int] = ()
    ) -> int:
        """Remove the lessons that an SQL condition picks. Returns how many there were."""
        now = self.clock()
        removed: list[Row] = []
        stale = []
        with self.db.writing():
            for task in Task:
                learner = self.learner(user, task)
                if learner.head and (
                    rows := ledger.select(self.db, learner.head.id, condition, *parameters)
                ):
                    learner.remove(rows)
                    learner.commit_head()
                    removed += rows
                    if len(rows) > BULK_FORGET:
                        stale.append(learner)
            history.record(
                self.db, [Event(now, user, "forget", r.message, r.label, r.source) for r in removed]
            )
            messages.erase(self.db, {*erase, *(row.message for row in removed)})
        for learner in stale:
            with self.db.exclusive():
                learner.rebuild()
        if not self.db.scrub():
            log.warning(
                "the store is in use, so erased excerpts stay in its log until it is next idle"
            )
        return len(removed)

    def sender_lists(self, user: str) -> SenderLists:
        if user not in self._lists:
            accounts, shared = self.settings.accounts_of(user), self.settings.senders
            self._lists[user] = SenderLists(
                frozenset().union(*(account.addresses for account in accounts)),
                frozenset(shared.allow).union(*(account.allow for account in accounts)),
                frozenset(shared.block).union(*(account.block for account in accounts)),
            )
        return self._lists[user]

    @staticmethod
    def log_decision(via: str, decision: str, digest: Digest, note: str | None = None) -> None:
        if log.isEnabledFor(logging.INFO):
            about = printable(f"{digest.message_id or '<no id>'} from {digest.sender or 'nobody'}")
            log.info("%s: %s%s: %s", via, decision, f" ({note})" if note else "", about)

    def _teach_again(self, learner: Learner, row: Row) -> bool:
        """A lesson on a message that the store has seen before. False if it changes nothing."""
        assert learner.head is not None
        old = ledger.lesson_of(self.db, learner.head.id, row.message)
        if old and RANKS[row.source] < RANKS[old.source]:
            return False
        is_same = old is not None and old.label == row.label
        if old and is_same and RANKS[row.source] == RANKS[old.source] and row.rescue <= old.rescue:
            return False
        if old:
            learner.remove([old])
        if row.label == "ham" and row.source is Source.USER and not is_same:
            was_spam = old is not None or messages.verdict_of(self.db, row.message)[0] == "spam"
            row = row._replace(rescue=row.rescue or was_spam)
        # A removal subtracts the stored excerpt's features, so those are the ones to add. Today's
        # copy of the message may have more Received lines.
        learner.add(learner.stored_features([row]), row)
        return True

    def _is_flooded(self, user: str, scale: rules.Scale, *, ready: bool) -> bool:
        if self.settings.model.kind != "adaptive" or (
            ready and scale.threshold <= rules.FLOOD_THRESHOLD
        ):
            return False
        return history.confirmed_spam(self.db, user, rules.FLOOD_WINDOW) >= rules.FLOOD_SPAM

    def _repeats_junk(self, judgement: Judgement, digest: Digest, learner: Learner) -> bool:
        # Comparing texts is slow, so what looks like ham must first match in its subject.
        doubtful = judgement.verdict == "unsure" or not judgement.ready
        junked = [
            one
            for one in learner.lately_junked().get(digest.sender_domain, ())
            if doubtful or rules.subjects_match(digest.subject, one.subject)
        ]
        if not junked:
            return False
        # Ham from the sender since then suggests that the junking was a slip.
        ham_at = senders.standing(self.db, learner.user, digest).ham_at
        others = [messages.digest_of(self.db, one.message) for one in junked if one.time > ham_at]
        return bool(others) and rules.is_near_copy(digest, [other for other in others if other])

    def _apply_rules(
        self, judgement: Judgement, digest: Digest, said: dict[str, str], learner: Learner
    ) -> Judgement:
        user = learner.user
        if label := said.get(digest.identity):
            verdict: rules.Verdict = "spam" if label == "spam" else "ham"
            return rules.overruled(judgement, verdict, f"you said that this message is {label}")
        own, allow, block = self.sender_lists(user)
        if (allow or block) and (entry := rules.listed(digest, allow, block, own)):
            name = "allow" if entry == "ham" else "block"
            return rules.overruled(judgement, entry, f"the sender is on your {name} list")
        if judgement.verdict != "spam" and self._repeats_junk(judgement, digest, learner):
            judgement = rules.overruled(judgement, "spam", "a near-copy of mail that you junked")
        if judgement.verdict == "spam" and (reason := self.protection(digest, user)):
            return rules.overruled(judgement, "unsure", reason)
        return judgement


def _as_bytes(message: bytes | str) -> bytes:
    return as_message(message.encode()) if isinstance(message, str) else message
