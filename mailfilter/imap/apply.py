"""Carry out plans: in the store first, and only then on the server."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.filter import AccountStore, Aside
from mailfilter.filter.batch import batched
from mailfilter.imap import bulk_moves
from mailfilter.imap.plan import intents
from mailfilter.imap.plan.changes import Fetched, Moment, Plan
from mailfilter.imap.plan.unseen_moves import UnseenMoves
from mailfilter.imap.refusals import is_refusal
from mailfilter.imap.session import JUNK_KEYWORD, Session
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.text import printable
from mailfilter.tracking import Intent, Tracked

UIDS_PER_COMMAND: Final = 500
# So many at once are rehearsed together afterwards, which takes far less than one by one.
BULK_LESSONS: Final = 50

_LABEL_OF_A_MOVE_TO: Final = {Role.JUNK: "spam", Role.UNSURE: "unsure"}

log: Final = logging.getLogger(__name__)


class Arrivals(NamedTuple):
    """One step's new UIDs in a folder."""

    folder: str
    new_mail: Sequence[Fetched]
    """What is to be judged."""
    at: Moment
    missed: int = 0
    """How many were gone before they could be read."""
    may_bring_back: bool = False
    unseen: UnseenMoves = UnseenMoves()


class Applier:
    def __init__(self, store: AccountStore, account: Account) -> None:
        self._store, self._account = store, account
        self.trouble = ""
        """Why the server refused our last move or tag. Empty once one has worked."""
        self._rehearsal_owed = False

    def commit(
        self,
        plans: Sequence[Plan],
        digests: Mapping[str, Digest] = {},
        arrivals: Arrivals | None = None,
    ) -> list[Tracked]:
        """Inside a unit of work. New mail is judged after the lessons that came with it."""
        store = self._store
        latest = {planned.message.identity: planned.message for planned in plans}
        unmeant = bulk_moves.take_back_slips(store, plans, self._account.name)
        if arrivals:
            unmeant |= bulk_moves.take_back_uploads(store, plans, arrivals.at.now, arrivals.missed)
        self._rehearsal_owed |= bool(unmeant)
        lessons = [
            (digests.get(identity) or store.excerpt(identity), lesson)
            for planned in plans
            if (identity := planned.message.identity) not in unmeant
            for lesson in planned.lessons
        ]
        bulk = len(lessons) >= BULK_LESSONS and not (arrivals and arrivals.new_mail)
        self._rehearsal_owed |= bulk
        store.teach([(digest, lesson) for digest, lesson in lessons if digest], bulk=bulk)
        if arrivals and arrivals.at.layout.roles[arrivals.folder] is Role.JUNK:
            bulk_moves.note_taught(store, arrivals.at.now)
            self._judge_filed(latest, arrivals)
        elif arrivals:
            self._judge_in_inbox(latest, arrivals)
        store.set_aside([plan.message.identity for plan in plans if plan.spared], Aside.TOUCHED)

        # A later lesson needs the excerpt, and by then the message may be gone.
        may_teach = {key for key, message in latest.items() if message.open or message.copied_out}
        store.keep_excerpts([digest for key, digest in digests.items() if key in may_teach])
        self._record_moves(
            [(planned.message, planned.moved_to) for planned in plans if planned.moved_to]
        )
        tracked = list(latest.values())
        store.regulars.note(tracked, digests, arriving=arrivals is not None)
        store.mailbox.save(tracked)
        return tracked

    def rehearse(self) -> None:
        """Refit the model if a unit of work changed many lessons. Call it before judging more."""
        if self._rehearsal_owed:
            self._store.rehearse()
            self._rehearsal_owed = False

    def carry_out(self, tracked: Iterable[Tracked], open_folder: Callable[[str], Session]) -> int:
        """Their intents must be committed already. Returns how many were run."""
        groups: defaultdict[tuple[str, Intent, str], list[tuple[int, str]]] = defaultdict(list)
        for message in tracked:
            for copy in message.copies:
                if copy.intent not in (Intent.NONE, Intent.MOVE_NEXT):
                    key = copy.folder, copy.intent, copy.target
                    groups[key].append((copy.uid, message.identity))
        done = 0
        for (folder, intent, target), copies in groups.items():
            for group in batched(copies, UIDS_PER_COMMAND):
                uids = [uid for uid, _ in group]
                succeeded = self._run(open_folder(folder), intent, target, uids)
                with self._store.unit_of_work(durable=False):
                    self._finish(folder, intent, group, succeeded=succeeded)
                done += len(group) * succeeded
        return done

    def _judge_in_inbox(self, latest: dict[str, Tracked], arrivals: Arrivals) -> None:
        judgements = self._store.judge([mail.digest for mail in arrivals.new_mail])
        touched, doubted = list[str](), list[str]()
        for mail, judgement in zip(arrivals.new_mail, judgements, strict=True):
            identity = mail.digest.identity
            is_doubted = mail.uid in arrivals.unseen.doubted
            if not is_doubted:
                latest[identity] = intents.judged(
                    latest[identity], mail, judgement, self._account.action, arrivals.at.layout
                )
            is_unsure = intents.goes_to_unsure(judgement, arrivals.at.layout)
            if (mail.marks or is_doubted) and (judgement.verdict == "spam" or is_unsure):
                (touched if mail.marks else doubted).append(identity)
        self._store.set_aside(touched, Aside.TOUCHED)
        self._store.set_aside(doubted, Aside.DOUBTED)

    def _judge_filed(self, latest: dict[str, Tracked], arrivals: Arrivals) -> None:
        store = self._store
        # Sieve files what the proxy has tagged, and that is our own verdict.
        first_seen = [mail.digest.identity for mail in arrivals.new_mail]
        ours = store.judged_spam(
            [key for key in first_seen if latest[key].since == arrivals.at.now]
        )
        for identity in ours:
            latest[identity] = latest[identity]._replace(filed_in="", moved=arrivals.at.now)
        filed = [mail for mail in arrivals.new_mail if mail.digest.identity not in ours]
        judgements = store.judge([mail.digest for mail in filed])
        store.set_aside([mail.digest.identity for mail in filed], Aside.FILED)
        for mail, judgement in zip(filed, judgements, strict=True):
            if arrivals.may_bring_back:
                latest[mail.digest.identity] = intents.brought_back(
                    latest[mail.digest.identity],
                    mail,
                    judgement,
                    protected=store.is_protected(mail.digest),
                    may_be_forged=store.may_be_forged(mail.digest),
                )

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
                message = message._replace(moved=moved)
                known[identity] = intents.with_intent(message, folder, uid, Intent.NONE)
        if succeeded and intent is Intent.TAG:
            self._record_moves([(message, JUNK_KEYWORD) for message in known.values()])
        self._store.mailbox.save(list(known.values()))

    def _record_moves(self, moves: Sequence[tuple[Tracked, str]]) -> None:
        labelled = {}
        for message, target in moves:
            role = Role.JUNK if target == JUNK_KEYWORD else message.role
            labelled[message.identity] = (_LABEL_OF_A_MOVE_TO.get(role, "ham"), target)
        self._store.record_moves(labelled)
        for target, count in Counter(target for _, target in moves).items():
            verb = "tagged" if target == JUNK_KEYWORD else "moved"
            log.info("%s: %s %d: %s", self._account.name, verb, count, printable(target))
