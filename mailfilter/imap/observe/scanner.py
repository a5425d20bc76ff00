"""Observe an account's folders, and hand what changed to the planner.

Contract: each observation, its lessons and its intents are committed in one unit of work, so any
step can be cut short and made again. The inbox and Junk are looked at whenever the server has
news. A survey of the other folders follows, in small steps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.filter import Filter
from mailfilter.filter.batch import batched
from mailfilter.filter.kept import KEPT_HAM
from mailfilter.imap.apply import Applier, Arrivals
from mailfilter.imap.observe.departures import Departures
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.first_scan import MESSAGES_PER_STEP, FirstScan
from mailfilter.imap.observe.mailbox import Connect, Mailbox
from mailfilter.imap.plan import changes, intents, kept_mail
from mailfilter.imap.plan.changes import Fetched, Plan, Presence
from mailfilter.imap.review_mail import ReviewPoster
from mailfilter.imap.session import Session
from mailfilter.message.folders import Role
from mailfilter.message.seal import is_review_mail
from mailfilter.tracking import DELETED, INBOX, Stage, Tracked
from mailfilter.units import DAY

# What the user touches with pauses shorter than this is touched "at once".
PAUSE_SECONDS: Final = 2.0
# Without CONDSTORE, STATUS does not show that mail was flagged or answered.
SWEEP_SECONDS: Final = 900.0
# A quiet mailbox must not wear the disk, and `last_scan` has a day of slack.
SAVE_SCAN_SECONDS: Final = 3600.0
# For the same reason mail settles in steps: lessons that are written together share most pages.
SETTLE_STEP_SECONDS: Final = 3600.0
EXPIRE_SECONDS: Final = DAY
# More than this in another folder is an import, of which only the newest is read.
MAX_ARRIVALS_ELSEWHERE: Final = 10_000
# An upload counts as going on for this long after the last message that we knew from before.
UPLOAD_SECONDS: Final = 600.0

# Trash explains a disappearance, and All Mail is only what is left when nothing else does.
_SURVEY_ORDER: Final = {
    Role.JUNK: 0,
    Role.UNSURE: 0,
    Role.SENT: 1,
    Role.TRASH: 2,
    Role.SORTED: 3,
    Role.ALL: 5,
}


class Scanner:
    def __init__(
        self,
        filter_: Filter,
        account: Account,
        downloader: Downloader,
        beat: Callable[[], None] = lambda: None,
        connect: Connect = Session,
        *,
        polled: bool = False,
    ) -> None:
        """If `polled`, there is time between two looks for mail to come and be dragged away."""
        self._polled = polled
        self._store = store = filter_.account_store(account)
        self._account, self._downloader = account, downloader
        self.mailbox = Mailbox(store, account, beat, connect)
        self.applier = Applier(store, account)
        self.first_scan = FirstScan(store, self.mailbox, self.applier, downloader)
        self._records = store.mailbox
        self._reviews = ReviewPoster(filter_, account)
        self._looked_at: dict[str, float] = {}
        self._surveyed: dict[str, dict[bytes, int]] = {}
        self._swept_at = self._saved_at = self._expired_at = 0.0
        self._inbox_backlog = False
        self._uploaded_at = 0.0
        self._newest_date = lru_cache(maxsize=1)(self._records.newest_date)
        self._departures = Departures(store, self.mailbox)
        self._brings_back = account.bring_back_from_junk and account.action != "watch"
        self.stirred = True
        """Something has happened since the last survey began."""
        self.unsettled = False
        """The user touched mail too lately to tell whether they are tidying."""

    def look(self) -> bool:
        """Deal with some arrivals in Junk and the inbox. True if there are more."""
        mailbox = self.mailbox
        # Junk is first, so that its lessons count for the inbox. But it waits for the next look
        # when only the inbox has news, or has a backlog whose spam is most of what Junk gets.
        inbox_first = self._inbox_backlog or (
            mailbox.inbox.has_news() and not mailbox.junk.has_news()
        )
        junk_backlog = inbox_first or self._take_arrivals(mailbox.junk_folder)
        self._inbox_backlog = self._take_arrivals(INBOX)
        self.stirred |= mailbox.inbox.take_changes() | mailbox.junk.take_changes()
        return junk_backlog or self._inbox_backlog

    def survey(self) -> Iterator[None]:
        """Look at each changed folder, finish intents, infer lessons, and post the weekly digest.

        Yields between steps.
        """
        mailbox = self.mailbox
        started = self._store.clock()
        stirred, self.stirred = self.stirred, False
        yield from mailbox.refresh_folders()
        yield from self.first_scan.steps()
        sweep_all = started - self._swept_at >= SWEEP_SECONDS
        changed = [
            name for name, status in mailbox.statuses.items() if status != self._surveyed.get(name)
        ]
        for name in sorted(
            changed, key=lambda name: _SURVEY_ORDER.get(mailbox.layout.roles[name], 4)
        ):
            more = (
                name != INBOX
                and mailbox.statuses[name][b"UIDNEXT"] > mailbox.folders[name].next_uid
            )
            while more:
                more = self._take_arrivals(name)
                yield
        for name in mailbox.statuses:
            if name not in (INBOX, mailbox.junk_folder):
                self._looked_at[name] = max(started, self._looked_at.get(name, 0))
            if sweep_all or name in changed or (stirred and name in (INBOX, mailbox.junk_folder)):
                self._sweep(name)
                yield
        self.stirred |= self._departures.note_survey()
        mailbox.roaming.release()
        self._retry_intents()
        yield from self._settle(started)
        self._surveyed, mailbox.last_scan = mailbox.statuses, started
        self._swept_at = started if sweep_all else self._swept_at
        self._save_and_expire(started, changed=bool(changed))
        self._reviews.post_if_due(mailbox.roaming)

    def _take_arrivals(self, name: str) -> bool:
        folder, began = self.mailbox.folders[name], self._store.clock()
        if folder.stage is not Stage.WATCH:
            return False
        session = self.mailbox.open(name)
        waiting = session.uids_from(folder.next_uid)
        if folder.role not in (Role.INBOX, Role.JUNK):
            waiting = waiting[-MAX_ARRIVALS_ELSEWHERE:]
        if uids := waiting[:MESSAGES_PER_STEP]:
            at = self.mailbox.moment(self._looked_at.get(name, self.mailbox.last_scan))
            at = at._replace(newest_date=self._newest_date(at.last_scan))
            brings_back = self._brings_back and folder.role is Role.JUNK
            may_move = name == INBOX or brings_back
            mails = self._downloader.download(
                session,
                uids,
                headers_only=folder.role is Role.SENT,
                may_be_judged=lambda mail: may_move and changes.is_new(mail, at),
            )
            read = sum(not mail.marks & DELETED for mail in mails)
            mails = [mail for mail in mails if not is_review_mail(mail.digest)]
            if may_move:
                self._take_sent()
            dragged = self._dragged(mails) if folder.role is Role.JUNK else set()
            brings_back = brings_back and not self._departures.have_left_inbox()
            watching = bool(self._surveyed) and not self._polled
            unseen = self._departures.moved_among(name, mails, at, watching=watching)
            arrivals = Arrivals(name, (), at, len(uids) - read, brings_back, unseen)
            present = self._check_copies(mails)
            with self._store.unit_of_work():
                tracked = self._commit_arrivals(arrivals, mails, present, dragged)
                self.mailbox.save(folder._replace(next_uid=uids[-1] + 1))
                gaps = uids[-1] + 1 - folder.next_uid - read
                self._departures.note_taken(name, gaps, unseen.explained)
            self.applier.rehearse()
            if may_move:
                # Older intents wait for the survey, which first finds out how far they had got.
                fresh = [
                    m._replace(
                        copies=tuple(c for c in m.copies if c.folder == name and c.uid >= uids[0])
                    )
                    for m in tracked
                ]
                if self.applier.carry_out(fresh, self._open_to_write):
                    self._confirm_unsure(fresh)
            if folder.role is Role.JUNK and len(waiting) == len(uids):
                self._departures.note_junk_taken()
            self.stirred |= name in (INBOX, self.mailbox.junk_folder)
        if len(waiting) == len(uids):
            self._looked_at[name] = began
        return len(waiting) > len(uids)

    def _dragged(self, mails: Sequence[Fetched]) -> set[str]:
        """What we neither know nor called spam, if as much has passed through the inbox unseen."""
        if not (self._polled and self._surveyed):
            return set()
        strangers = {mail.digest.identity for mail in mails}
        strangers -= self._records.load(strangers).keys() | self._store.judged_spam(strangers)
        is_proven = strangers and self._departures.could_be_junked(len(strangers))
        return strangers if is_proven else set()

    def _open_to_write(self, name: str) -> Session:
        return self.mailbox.open(name, writable=True)

    def _confirm_unsure(self, moved: Sequence[Tracked]) -> None:
        """At once: until then, an older copy in another folder would pass for the user's move."""
        unsure = self.mailbox.layout.unsure
        if unsure and unsure in self.mailbox.statuses and not self.applier.trouble:
            more = any(message.awaited == unsure for message in moved)
            while more:
                more = self._take_arrivals(unsure)
            self.mailbox.roaming.release()

    def _take_sent(self) -> None:
        """A reply can come seconds after the mail that protects it, long before a survey."""
        mailbox = self.mailbox
        for name in mailbox.statuses:
            folder = mailbox.folders[name]
            if (
                folder.role is Role.SENT
                and mailbox.roaming.status(name)[b"UIDNEXT"] > folder.next_uid
            ):
                self._take_arrivals(name)
                mailbox.roaming.release()

    def _check_copies(self, mails: list[Fetched]) -> dict[str, dict[int, int | None]]:
        """Whether an arrival is a move or a second copy depends on what is still there now."""
        known = self._records.load(mail.digest.identity for mail in mails)
        uids: defaultdict[str, list[int]] = defaultdict(list)
        for message in known.values():
            for copy in message.copies:
                uids[copy.folder].append(copy.uid)
        return {
            name: self.mailbox.open(name).marks(uids[name]) for name in self.mailbox.reachable(uids)
        }

    def _commit_arrivals(
        self, arrivals: Arrivals, mails: list[Fetched], present: Presence, dragged: set[str]
    ) -> list[Tracked]:
        name, at = arrivals.folder, arrivals.at
        role = at.layout.roles[name]
        if role is Role.SENT:
            self._store.note_sent([mail.digest for mail in mails])
            return []
        if role is Role.ALL:
            is_own = self._store.is_own
            mails = [mail for mail in mails if not (mail.marks and is_own(mail.digest.sender))]
        known = self._records.load(mail.digest.identity for mail in mails)
        uploaded = [
            (mail, was)
            for mail in mails
            if (was := known.get(mail.digest.identity)) and changes.is_uploaded(was, role)
        ]
        self._uploaded_at = at.now if uploaded else self._uploaded_at
        at = at._replace(uploading=at.now - self._uploaded_at < UPLOAD_SECONDS)
        # An upload that gives mail new dates makes the old mail among it look new.
        redated_to = max((mail.uid for mail, was in uploaded if mail.date > was.date), default=0)
        plans, new_mail = [], []
        for mail in mails:
            before = known.get(mail.digest.identity)
            # What comes to Junk and is not new is put down to the user.
            then = at._replace(unindexed_until=mail.date) if mail.digest.identity in dragged else at
            if planned := (
                Plan(changes.recognised(None, name, mail, at))
                if before is None and mail.uid < redated_to
                else changes.arrived(before, name, mail, present, then)
            ):
                if mail.uid in arrivals.unseen.rescued and not at.uploading:
                    planned = changes.rescued(planned.message, name, at)
                known[mail.digest.identity] = planned.message
                plans.append(planned)
                new_mail += [mail] * planned.judge
        digests = {mail.digest.identity: mail.digest for mail in mails}
        return self.applier.commit(plans, digests, arrivals._replace(new_mail=new_mail))

    def _sweep(self, name: str) -> None:
        """Notice which of the copies that we know in a folder were read, flagged or removed."""
        copies = self._records.copies_in(name)
        if not copies:
            return
        marks = self.mailbox.open(name).marks([uid for uid, _, _ in copies])
        altered = list({identity for uid, identity, before in copies if marks[uid] != before})
        gone = [uid for uid, _, _ in copies if marks[uid] is None]
        opened = self._read_and_deleted(name, gone)
        unproven = {identity for uid, identity, _ in copies if uid in opened}
        for group in batched(altered, 1000):
            back = self._undeleted(group) if name == self.mailbox.junk_folder else {}
            with self._store.unit_of_work():
                at = self.mailbox.moment()
                known = [
                    changes.undeleted(message, back[identity], at) if identity in back else message
                    for identity, message in self._records.load(group).items()
                ]
                known = [m._replace(open=False) if m.identity in unproven else m for m in known]
                self.applier.commit(
                    [changes.changed(message, name, marks, at) for message in known]
                )
            self.applier.rehearse()

    def _read_and_deleted(self, name: str, gone: Sequence[int]) -> set[int]:
        """Mail in Junk that is only flagged \\Deleted still shows whether it was opened."""
        if not gone or self.mailbox.layout.roles[name] is not Role.JUNK:
            return set()
        return set(self.mailbox.open(name).search(f"UID {min(gone)}:{max(gone)} DELETED SEEN"))

    def _undeleted(self, identities: Sequence[str]) -> dict[str, int]:
        """Of messages in Junk, the marks of those whose vanished original is in the inbox again."""
        known = self._records.load(identities).values()
        originals = {
            message.inbox_uid: message.identity
            for message in known
            if message.role is Role.JUNK and message.inbox_uid and not message.has_copy_in(INBOX)
        }
        found = self.mailbox.open(INBOX).marks(originals)
        return {originals[uid]: marks for uid, marks in found.items() if marks is not None}

    def _retry_intents(self) -> None:
        """Only after a survey: that has found any copy which an interrupted move had made."""
        pending = self._records.with_intents()
        if not pending:
            self.applier.trouble = ""
            return
        with self._store.unit_of_work():
            pending = [
                intents.resumed(message, self._account.action, self.mailbox.layout)
                for message in self._records.with_intents()
            ]
            self._records.save(pending)
        if self.applier.carry_out(pending, self._open_to_write):
            self.stirred = True

    def _settle(self, surveyed_from: float) -> Iterator[None]:
        touched = self._records.touched()
        self.unsettled = any(message.touched > surveyed_from - PAUSE_SECONDS for message in touched)
        if touched and not self.unsettled:
            with self._store.unit_of_work(durable=False):
                self._records.save(kept_mail.after_burst(self._records.touched()))
        settling = self._account.settle_days * DAY
        before = surveyed_from - settling
        before -= before % min(SETTLE_STEP_SECONDS, settling / 10) if settling else 0
        while self._records.ripe(before, 1):
            with self._store.unit_of_work():
                ripe = self._records.ripe(before, MESSAGES_PER_STEP)
                pasts, layout = self._store.pasts([m.identity for m in ripe]), self.mailbox.layout
                self.applier.commit(
                    [kept_mail.settled(m, pasts.get(m.identity), layout) for m in ripe]
                )
            self.applier.rehearse()
            yield
        while not self.unsettled and self._store.regulars.has_settled(before):
            with self._store.unit_of_work():
                wanted = self._store.regulars.take_settled(before, MESSAGES_PER_STEP)
                self._store.teach([(digest, KEPT_HAM) for digest in wanted])
            yield

    def _save_and_expire(self, now: float, *, changed: bool) -> None:
        if changed or now - self._saved_at >= SAVE_SCAN_SECONDS:
            with self._store.unit_of_work(durable=False):
                self.mailbox.save_scan_times()
                if now - self._expired_at >= EXPIRE_SECONDS:
                    self._records.expire(now)
                    self._expired_at = now
            self._saved_at = now
