"""Carry out plans: in the store first, and only then on the server."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.filter import AccountStore
from mailfilter.filter.batch import batched
from mailfilter.imap.plan import intents
from mailfilter.imap.plan.changes import Fetched, Plan
from mailfilter.imap.plan.roles import Layout
from mailfilter.imap.refusals import is_refusal
from mailfilter.imap.session import JUNK_KEYWORD, Session
from mailfilter.message.digest import Digest
from mailfilter.text import printable
from mailfilter.tracking import Intent, Tracked

UIDS_PER_COMMAND: Final = 500

log: Final = logging.getLogger(__name__)


class Applier:
    def __init__(self, store: AccountStore, account: Account) -> None:
        self._store, self._account = store, account
        self.trouble = ""
        """Why the last intent could not be run, until one can."""

    def commit(
        self,
        plans: Sequence[Plan],
        digests: Mapping[str, Digest] = {},
        new_mail: Sequence[Fetched] = (),
        layout: Layout | None = None,
    ) -> list[Tracked]:
        """Inside a unit of work. `new_mail` is judged after the lessons that came with it."""
        store = self._store
        latest = {planned.message.identity: planned.message for planned in plans}
        lessons = [
            (digests.get(message.identity) or store.excerpt(message.identity), lesson)
            for message, lessons, _, _ in plans
            for lesson in lessons
        ]
        store.teach([(digest, lesson) for digest, lesson in lessons if digest])

        judgements = store.judge([mail.digest for mail in new_mail])
        for mail, judgement in zip(new_mail, judgements, strict=True):
            assert layout is not None
            identity = mail.digest.identity
            latest[identity] = intents.judged(
                latest[identity], mail, judgement, self._account.action, layout
            )

        # A later lesson needs the excerpt, and by then the message may be gone.
        store.keep_excerpts([d for key, d in digests.items() if key in latest and latest[key].open])
        self._record_moves(
            [(planned.message, planned.moved_to) for planned in plans if planned.moved_to]
        )
        store.mailbox.save(list(latest.values()))
        return list(latest.values())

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
                with self._store.unit_of_work(durable=False):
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
        known = self._store.mailbox.load(identity for _, identity in group)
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
                moved = self._store.clock() if intent is Intent.TAG else 0
                known[identity] = intents.with_intent(message, folder, uid, Intent.NONE)._replace(
                    moved=moved
                )
        if succeeded and intent is Intent.TAG:
            self._record_moves([(message, JUNK_KEYWORD) for message in known.values()])
        self._store.mailbox.save(list(known.values()))

    def _record_moves(self, moves: Sequence[tuple[Tracked, str]]) -> None:
        self._store.record_moves(
            {
                message.identity: (
                    "spam" if to == JUNK_KEYWORD or message.role == "junk" else "ham",
                    to,
                )
                for message, to in moves
            }
        )
        for target in {target for _, target in moves}:
            count = sum(target == other for _, other in moves)
            verb = "tagged" if target == JUNK_KEYWORD else "moved"
            log.info("%s: %s %d: %s", self._account.name, verb, count, printable(target))
