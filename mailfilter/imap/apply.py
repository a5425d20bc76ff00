"""Carry out plans: in the store first, and only then on the server."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.filter import Filter, Lesson
from mailfilter.filter.batch import batched
from mailfilter.imap.memory import Memory
from mailfilter.imap.plan import intents
from mailfilter.imap.plan.changes import Fetched, Plan
from mailfilter.imap.plan.kept_mail import Facts
from mailfilter.imap.plan.roles import Layout
from mailfilter.imap.session import JUNK_KEYWORD, Session, is_refusal
from mailfilter.message.digest import Digest
from mailfilter.store import history, messages, senders
from mailfilter.store.history import Event
from mailfilter.text import printable
from mailfilter.tracking import Intent, Tracked

UIDS_PER_COMMAND: Final = 500
SEEN_OFTEN: Final = 4

log: Final = logging.getLogger(__name__)


class Applier:
    def __init__(self, filter_: Filter, account: Account) -> None:
        self._filter, self._db, self._account = filter_, filter_.db, account
        self.memory = Memory(filter_.db, account)
        self.trouble = ""
        """Why the last intent could not be run, until one can."""

    def commit(
        self,
        plans: Sequence[Plan],
        digests: Mapping[str, Digest] = {},
        new_mail: Sequence[Fetched] = (),
        layout: Layout | None = None,
    ) -> list[Tracked]:
        """Call inside `db.writing()`. `new_mail` is judged after the lessons that came with it."""
        user, via = self._account.user, self._account.name
        latest = {planned.message.identity: planned.message for planned in plans}
        lessons = [
            (self._digest(p.message, digests), lesson) for p in plans for lesson in p.lessons
        ]
        self.teach([(digest, lesson) for digest, lesson in lessons if digest])

        for group in batched(new_mail):
            assert layout is not None
            batch = self._filter.prepare([mail.digest for mail in group])
            judgements = self._filter.judge_batch(batch, user)
            self._filter.record(batch, judgements, user, via)
            for mail, judgement in zip(group, judgements, strict=True):
                identity = mail.digest.identity
                latest[identity] = intents.judged(
                    latest[identity], mail, judgement, self._account.action, layout
                )

        # A later lesson needs the excerpt, and by then the message may be gone.
        waiting = [
            digests[identity]
            for identity, message in latest.items()
            if message.open and identity in digests
        ]
        held = messages.find(self._db, user, [digest.identity for digest in waiting])
        messages.remember(
            self._db, user, [d for d in waiting if d.identity not in held], self._filter.clock()
        )
        self._record_moves(
            [(planned.message, planned.moved_to) for planned in plans if planned.moved_to]
        )
        self.memory.save(list(latest.values()))
        return list(latest.values())

    def teach(self, lessons: Sequence[tuple[Digest, Lesson]]) -> None:
        for group in batched(lessons):
            batch = self._filter.prepare([digest for digest, _ in group])
            self._filter.teach_batch(
                batch, [lesson for _, lesson in group], self._account.user, self._account.name
            )

    def facts(self, message: Tracked) -> Facts | None:
        """None when its excerpt has been forgotten."""
        user = self._account.user
        held = messages.find(self._db, user, [message.identity]).get(message.identity)
        digest = messages.digest_of(self._db, held) if held else None
        if held is None or digest is None:
            return None
        standing = senders.standing(self._db, user, digest)
        trusted = (
            digest.authentication == "pass"
            and standing.seen >= SEEN_OFTEN
            and not standing.junked_at
        )
        protected = self._filter.protection(digest, user) is not None
        return Facts(*messages.verdict_of(self._db, held), protected, trusted)

    def carry_out(self, tracked: Iterable[Tracked], open_folder: Callable[[str], Session]) -> int:
        """Their intents must be committed already. Returns how many were run."""
        groups: defaultdict[tuple[str, Intent, str], list[tuple[int, str]]] = defaultdict(list)
        for message in tracked:
            for copy in message.copies:
                if copy.intent not in (Intent.NONE, Intent.MOVE_NEXT):
                    groups[copy.folder, copy.intent, copy.target].append(
                        (copy.uid, message.identity)
                    )
        done = 0
        for (folder, intent, target), copies in groups.items():
            for group in batched(copies, UIDS_PER_COMMAND):
                succeeded = self._run(
                    open_folder(folder), intent, target, [uid for uid, _ in group]
                )
                with self._db.writing(durable=False):
                    self._finish(folder, intent, group, succeeded=succeeded)
                done += len(group) * succeeded
        return done

    def _run(self, session: Session, intent: Intent, target: str, uids: list[int]) -> bool:
        try:
            if intent is Intent.MOVE:
                session.move(uids, target)
            elif intent is Intent.REMOVE:
                session.remove(uids)
            else:
                session.tag(uids, junk=intent is Intent.TAG)
        except IMAPClientError as error:
            if not is_refusal(error) or "EXPUNGEISSUED" in str(error):
                raise
            trouble = printable(f"cannot {intent} mail{target and f' to {target}'}: {error}")
            if trouble.partition(" (")[0] != self.trouble.partition(" (")[0]:
                log.warning("%s: %s; will try again", self._account.name, trouble)
            self.trouble = trouble
            return False
        self.trouble = ""
        return True

    def _finish(
        self, folder: str, intent: Intent, group: Sequence[tuple[int, str]], *, succeeded: bool
    ) -> None:
        known = self.memory.load(identity for _, identity in group)
        for uid, identity in group:
            if not (message := known.get(identity)):
                continue
            if not succeeded:
                # Until the next try, an arrival at the target can only be the user's move.
                known[identity] = message._replace(awaited="")
            elif intent in (Intent.MOVE, Intent.REMOVE):
                known[identity] = message._replace(
                    copies=tuple(c for c in message.copies if c[:2] != (folder, uid))
                )
            else:
                moved = self._filter.clock() if intent is Intent.TAG else 0
                known[identity] = intents.with_intent(message, folder, uid, Intent.NONE)._replace(
                    moved=moved
                )
        if succeeded and intent is Intent.TAG:
            self._record_moves([(message, JUNK_KEYWORD) for message in known.values()])
        self.memory.save(list(known.values()))

    def _record_moves(self, moves: Sequence[tuple[Tracked, str]]) -> None:
        user, via, now = self._account.user, self._account.name, self._filter.clock()
        held = messages.find(self._db, user, [message.identity for message, _ in moves])
        events = []
        for message, target in moves:
            if message.identity in held:
                label = "spam" if target == JUNK_KEYWORD or message.role == "junk" else "ham"
                events.append(
                    Event(now, user, "move", held[message.identity], label, None, via, target)
                )
        history.record(self._db, events)
        for target in {target for _, target in moves}:
            count = sum(target == other for _, other in moves)
            verb = "tagged" if target == JUNK_KEYWORD else "moved"
            log.info("%s: %s %d: %s", via, verb, count, printable(target))

    def _digest(self, message: Tracked, digests: Mapping[str, Digest]) -> Digest | None:
        if message.identity in digests:
            return digests[message.identity]
        held = messages.find(self._db, self._account.user, [message.identity])
        return messages.digest_of(self._db, held[message.identity]) if held else None
