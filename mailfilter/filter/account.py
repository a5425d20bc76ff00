"""The store as one account's watcher uses it."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from mailfilter.config.settings import Account
from mailfilter.filter import judging, rules, teaching
from mailfilter.filter.batch import Batch, batched
from mailfilter.filter.judgement import Judgement
from mailfilter.filter.kept import Past
from mailfilter.filter.lesson import Lesson
from mailfilter.filter.models import Models
from mailfilter.filter.recorder import Judged, Recorder
from mailfilter.filter.regulars import Regulars
from mailfilter.filter.taking_back import take_back
from mailfilter.message.digest import Digest
from mailfilter.store import history, messages, senders
from mailfilter.store.history import Aside, Event
from mailfilter.store.ledger import Selection, Source, Task
from mailfilter.store.mailboxes import MailboxRecords


class AccountStore:
    """Anything can be read at any time. Every change must be inside a `unit_of_work`."""

    def __init__(self, models: Models, recorder: Recorder, account: Account) -> None:
        self._models, self._db, self._recorder = models, models.db, recorder
        self._user, self._via = account.user, account.name
        self.clock = models.clock
        others = (*models.settings.accounts_of(account.user), *models.settings.account)
        self.mailbox = MailboxRecords(models.db, account, others)
        self.regulars = Regulars(models, account.user)
        self.is_own = judging.sender_lists(models.settings, account.user).is_own

    def unit_of_work(self, *, durable: bool = True) -> AbstractContextManager[None]:
        """Lessons, history and the mailbox's records are committed together, or not at all."""
        return self._db.writing(durable=durable)

    def as_known(self, digests: Sequence[Digest]) -> Sequence[Digest]:
        """Pass fetched mail through this, to get the identities that the store has for it."""
        return self._models.as_known(digests, self._user)

    def judge(self, digests: Sequence[Digest]) -> list[Judgement]:
        """The verdicts go into history, unless it has the same from the mail's delivery."""
        return [one for group in batched(digests) for one in self.judge_batch(self._batch(group))]

    def judge_batch(self, batch: Batch) -> list[Judgement]:
        began = time.perf_counter()
        judgements = judging.judge(self._models, batch, self._user)
        pairs, seconds = zip(batch.digests, judgements, strict=True), time.perf_counter() - began
        given = self.verdicts_at_delivery([digest.identity for digest in batch.digests])
        self._recorder.record(
            [
                Judged(self.clock(), self._user, self._via, digest, judgement, seconds)
                for digest, judgement in pairs
                if given.get(digest.identity) != judgement.verdict
            ]
        )
        return judgements

    def teach(self, lessons: Sequence[tuple[Digest, Lesson]], *, bulk: bool = False) -> None:
        """After `bulk`, call `rehearse` outside the unit of work."""
        self._recorder.flush()
        for group in batched(lessons):
            digests, taught = zip(*group, strict=True)
            teaching.teach(self._models, self._batch(digests), taught, self._user, self._via, bulk)

    def take_back_moves(self, identities: Collection[str], since: float) -> None:
        """Undo what their junking and rescue taught since then. Call `rehearse` after it."""
        ids = self.message_ids(identities).values()
        moves = Selection(sources=[Source.USER], messages=ids, since=since)
        take_back(
            self._models,
            self._user,
            Task.SPAM,
            moves,
            self._via,
            only=lambda row: row.label == "spam" or row.rescue,
        )

    def rehearse(self) -> None:
        """Refit the model to all its lessons, after many have changed."""
        self._models.finish_rehearsal(self._user)

    def keep_excerpts(self, digests: Sequence[Digest]) -> None:
        messages.remember(self._db, self._user, digests, self.clock())

    def note_sent(self, digests: Iterable[Digest]) -> None:
        senders.note_sent(self._db, self._user, digests)

    def record_moves(self, moves: Mapping[str, tuple[str, str]]) -> None:
        """`moves` has, by identity, the label that a move stands for and its target folder."""
        held = self.message_ids(moves)
        events = [
            Event(self.clock(), self._user, "move", held[identity], label, None, self._via, target)
            for identity, (label, target) in moves.items()
            if identity in held
        ]
        history.record(self._db, events)

    def set_aside(self, identities: Collection[str], why: Aside) -> None:
        """Say in history why their latest verdicts junked nothing."""
        history.set_aside(self._db, self.message_ids(identities).values(), why)

    def judged_spam(self, identities: Collection[str]) -> set[str]:
        """Those of these messages whose last verdict, by any front end, was spam."""
        self._recorder.flush()
        return {
            identity
            for identity, message in self.message_ids(identities).items()
            if messages.verdict_of(self._db, message)[0] == "spam"
        }

    def verdicts_at_delivery(self, identities: Collection[str]) -> dict[str, str]:
        """By identity, each last verdict that came from a delivery front end or `pipe`."""
        self._recorder.flush()
        return history.verdicts_at_delivery(self._db, self._user, identities)

    def served_since(self) -> float | None:
        """For a user whom [server] has found, when mail for them first passed us."""
        return None

    def message_ids(self, identities: Collection[str]) -> dict[str, int]:
        return messages.find(self._db, self._user, identities) if identities else {}

    def excerpt(self, identity: str) -> Digest | None:
        message = self.message_ids([identity]).get(identity)
        return messages.digest_of(self._db, message) if message else None

    def pasts(self, identities: Collection[str]) -> dict[str, Past]:
        """By identity, for the messages whose excerpts are still held."""
        models, user, found = self._models, self._user, {}
        ham_lessons = models.of(user).held()["ham"]
        for group in batched(list(self.message_ids(identities).items())):
            with self._db.reading():
                held = [
                    (identity, messages.verdict_of(self._db, message), digest)
                    for identity, message in group
                    if (digest := messages.digest_of(self._db, message))
                ]
            if not (digests := [digest for _, _, digest in held]):
                continue
            judgements = judging.judge(models, self._batch(digests), user)
            facts = judging.facts_of(models, digests, user)
            for (identity, first, _), now, fact in zip(held, judgements, facts, strict=True):
                protected = rules.protection(fact) is not None
                found[identity] = Past(*first, protected, now.verdict, now.ready, ham_lessons)
        return found

    def is_protected(self, digest: Digest) -> bool:
        return bool(rules.protection(*judging.facts_of(self._models, [digest], self._user)))

    def may_be_forged(self, digest: Digest) -> bool:
        return judging.facts_of(self._models, [digest], self._user)[0].may_be_forged

    def _batch(self, digests: Sequence[Digest]) -> Batch:
        return Batch.of(digests, self._models.settings.model.kind)
