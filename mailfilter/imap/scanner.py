"""Observe an account's folders, and hand what changed to the planner.

Contract: each observation, its lessons and its intents are committed in one transaction, so any
step can be cut short and made again. The inbox and Junk are looked at whenever the server has
news. A survey of the other folders follows, in small steps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Final

from mailfilter.config.settings import Account, without_tag
from mailfilter.filter import Filter
from mailfilter.filter.batch import batched
from mailfilter.imap import errands, plan, settling
from mailfilter.imap.apply import Applier
from mailfilter.imap.baseline import MESSAGES_PER_STEP, Baseline
from mailfilter.imap.download import Downloader
from mailfilter.imap.link import Link
from mailfilter.imap.plan import Moment, Plan, Presence
from mailfilter.imap.state import INBOX, Fetched, Stage, Tracked
from mailfilter.message.folders import Role
from mailfilter.store import senders

# What the user touches with pauses shorter than this is touched "at once".
PAUSE_SECONDS: Final = 2.0
# Without CONDSTORE, STATUS does not show that mail was flagged or answered.
SWEEP_SECONDS: Final = 900.0
# A quiet mailbox must not wear the disk, and `last_scan` has a day of slack.
SAVE_SCAN_SECONDS: Final = 3600.0
EXPIRE_SECONDS: Final = 86_400.0
# More than this in another folder is an import, of which only the newest is read.
MAX_ARRIVALS_ELSEWHERE: Final = 10_000

# Trash explains a disappearance, and All Mail is only what is left when nothing else does.
_SURVEY_ORDER: Final = {Role.JUNK: 0, Role.SENT: 1, Role.TRASH: 2, Role.SORTED: 3, Role.ALL: 5}


class Scanner:
    def __init__(
        self,
        filter_: Filter,
        account: Account,
        downloader: Downloader,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        self._filter, self._db, self._account, self._downloader = (
            filter_,
            filter_.db,
            account,
            downloader,
        )
        self.link = Link(filter_, account, beat)
        self.applier = Applier(filter_, account)
        self.baseline = Baseline(filter_, account, self.link, self.applier, downloader)
        self._memory = self.applier.memory
        self._looked_at: dict[str, float] = {}
        self._surveyed: dict[str, dict[bytes, int]] = {}
        self._swept_at = self._saved_at = self._expired_at = 0.0
        self._inbox_backlog = False
        self.stirred = True
        """Something has happened since the last survey began."""
        self.unsettled = False
        """The user touched mail too lately to tell whether they are tidying."""

    def look(self) -> bool:
        """Deal with some arrivals in Junk and the inbox. True if there are more."""
        link = self.link
        # Junk is first, so that its lessons count for the inbox. But it waits for the next look
        # when only the inbox has news, or has a backlog whose spam is most of what Junk gets.
        inbox_first = self._inbox_backlog or (link.inbox.has_news() and not link.junk.has_news())
        junk_backlog = inbox_first or self._take_arrivals(link.junk_folder)
        self._inbox_backlog = self._take_arrivals(INBOX)
        self.stirred |= link.inbox.take_changes() | link.junk.take_changes()
        return junk_backlog or self._inbox_backlog

    def survey(self) -> Iterator[None]:
        """Look at each changed folder, finish errands, and infer lessons. Yields between steps."""
        link = self.link
        started = self._filter.clock()
        stirred, self.stirred = self.stirred, False
        link.refresh_folders()
        self.baseline.take()
        sweep_all = started - self._swept_at >= SWEEP_SECONDS
        changed = [
            name for name, status in link.statuses.items() if status != self._surveyed.get(name)
        ]
        for name in sorted(changed, key=lambda name: _SURVEY_ORDER.get(link.layout.roles[name], 4)):
            more = name != INBOX and link.statuses[name][b"UIDNEXT"] > link.folders[name].next_uid
            while more:
                more = self._take_arrivals(name)
                yield
        for name in link.statuses:
            if name not in (INBOX, link.junk_folder):
                self._looked_at[name] = max(started, self._looked_at.get(name, 0))
            if sweep_all or name in changed or (stirred and name in (INBOX, link.junk_folder)):
                self._sweep(name)
                yield
        link.roaming.release()
        self._retry_errands()
        yield from self._settle(started)
        self._surveyed, link.last_scan = link.statuses, started
        self._swept_at = started if sweep_all else self._swept_at
        self._keep_house(started, changed=bool(changed))

    def _take_arrivals(self, name: str) -> bool:
        folder, began = self.link.folders[name], self._filter.clock()
        if folder.stage is not Stage.WATCH:
            return False
        session = self.link.open(name)
        waiting = session.uids_from(folder.next_uid)
        if folder.role not in (Role.INBOX, Role.JUNK):
            waiting = waiting[-MAX_ARRIVALS_ELSEWHERE:]
        if uids := waiting[:MESSAGES_PER_STEP]:
            at = self.link.moment(self._looked_at.get(name, self.link.last_scan))
            mails = self._downloader.download(
                session,
                uids,
                headers_only=folder.role is Role.SENT,
                may_be_judged=lambda mail: name == INBOX and plan.is_new(mail, at),
            )
            if name == INBOX:
                self._take_sent()
            present = self._check_copies(mails)
            with self._db.writing():
                tracked = self._commit_arrivals(name, mails, present, at)
                self.link.save(folder._replace(next_uid=uids[-1] + 1))
            if name == INBOX:
                # Older errands wait for the survey, which first finds out how far they had got.
                fresh = [
                    m._replace(
                        copies=tuple(c for c in m.copies if c.folder == INBOX and c.uid >= uids[0])
                    )
                    for m in tracked
                ]
                self.applier.run_errands(fresh, self.link.open)
            self.stirred |= name in (INBOX, self.link.junk_folder)
        if len(waiting) == len(uids):
            self._looked_at[name] = began
        return len(waiting) > len(uids)

    def _take_sent(self) -> None:
        """A reply can come seconds after the mail that protects it, long before a survey."""
        link = self.link
        for name in link.statuses:
            folder = link.folders[name]
            if folder.role is Role.SENT and link.roaming.status(name)[b"UIDNEXT"] > folder.next_uid:
                self._take_arrivals(name)
                link.roaming.release()

    def _check_copies(self, mails: list[Fetched]) -> dict[str, dict[int, int | None]]:
        """Whether an arrival is a move or a second copy depends on what is still there now."""
        with self._db.reading():
            known = self._memory.load(mail.digest.identity for mail in mails)
        uids: defaultdict[str, list[int]] = defaultdict(list)
        for message in known.values():
            for copy in message.copies:
                uids[copy.folder].append(copy.uid)
        return {
            name: self.link.open(name).marks(uids[name])
            for name in uids.keys() & self.link.statuses
        }

    def _commit_arrivals(
        self,
        name: str,
        mails: list[Fetched],
        present: Presence,
        at: Moment,
    ) -> list[Tracked]:
        user, role = self._account.user, at.layout.roles[name]
        if role is Role.SENT:
            senders.note_sent(self._db, user, [mail.digest for mail in mails])
            return []
        if role is Role.ALL:
            own = self._filter.sender_lists(user).own
            mails = [
                mail
                for mail in mails
                if without_tag(mail.digest.sender) not in own or not mail.marks
            ]
        known = self._memory.load(mail.digest.identity for mail in mails)
        plans, new_mail = [], []
        for mail in mails:
            if planned := plan.arrived(known.get(mail.digest.identity), name, mail, present, at):
                known[mail.digest.identity] = planned.message
                plans.append(planned)
                new_mail += [mail] * planned.judge
        return self.applier.commit(
            plans, {mail.digest.identity: mail.digest for mail in mails}, new_mail, at.layout
        )

    def _sweep(self, name: str) -> None:
        """Notice which of the copies that we know in a folder were read, flagged or removed."""
        with self._db.reading():
            copies = self._memory.copies_in(name)
        if not copies:
            return
        marks = self.link.open(name).marks([uid for uid, _, _ in copies])
        altered = list({identity for uid, identity, before in copies if marks[uid] != before})
        for group in batched(altered, 1000):
            back = self._undeleted(group) if name == self.link.junk_folder else {}
            with self._db.writing():
                at = self.link.moment()
                known = [
                    plan.undeleted(message, back[identity], at) if identity in back else message
                    for identity, message in self._memory.load(group).items()
                ]
                self.applier.commit([plan.changed(message, name, marks, at) for message in known])

    def _undeleted(self, identities: Sequence[str]) -> dict[str, int]:
        """Of messages in Junk, the marks of those whose vanished original is in the inbox again."""
        with self._db.reading():
            known = self._memory.load(identities).values()
        originals = {
            message.inbox_uid: message.identity
            for message in known
            if message.role is Role.JUNK and message.inbox_uid and not message.has_copy_in(INBOX)
        }
        found = self.link.open(INBOX).marks(originals)
        return {originals[uid]: marks for uid, marks in found.items() if marks is not None}

    def _retry_errands(self) -> None:
        """Only after a survey: that has found any copy which an interrupted move had made."""
        with self._db.reading():
            pending = self._memory.with_errands()
        if not pending:
            self.applier.trouble = ""
            return
        with self._db.writing():
            pending = [
                errands.resumed(message, self._account.action, self.link.layout)
                for message in self._memory.with_errands()
            ]
            self._memory.save(pending)
        if self.applier.run_errands(pending, lambda name: self.link.open(name, writable=True)):
            self.stirred = True

    def _settle(self, surveyed_from: float) -> Iterator[None]:
        with self._db.reading():
            touched = self._memory.touched()
        self.unsettled = any(message.touched > surveyed_from - PAUSE_SECONDS for message in touched)
        if touched and not self.unsettled:
            with self._db.writing(durable=False):
                self._memory.save(settling.after_burst(self._memory.touched()))
        before = surveyed_from - self._account.settle_days * 86_400
        while True:
            with self._db.reading():
                if not self._memory.ripe(before, 1):
                    return
            with self._db.writing():
                self.applier.commit(
                    [
                        self._settled(message)
                        for message in self._memory.ripe(before, MESSAGES_PER_STEP)
                    ]
                )
            yield

    def _settled(self, message: Tracked) -> Plan:
        facts = self.applier.facts(message)
        return (
            settling.settled(message, facts, self.link.layout)
            if facts
            else Plan(message._replace(open=False))
        )

    def _keep_house(self, now: float, *, changed: bool) -> None:
        if changed or now - self._saved_at >= SAVE_SCAN_SECONDS:
            with self._db.writing(durable=False):
                self.link.save_scan_times()
                if now - self._expired_at >= EXPIRE_SECONDS:
                    self._memory.expire(now)
                    self._expired_at = now
            self._saved_at = now
