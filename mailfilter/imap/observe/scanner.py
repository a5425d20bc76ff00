"""Decide which of an account's folders to look at, and notice what became of known mail.

Contract: each observation, its lessons and its intents are committed in one unit of work, so any
step can be cut short and made again. The inbox and Junk are looked at whenever the server has
news. A survey of the other folders follows, in small steps.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.filter import Filter
from mailfilter.filter.batch import batched
from mailfilter.filter.kept import KEPT_HAM
from mailfilter.imap.apply import Applier
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.first_scan import MESSAGES_PER_STEP, FirstScan
from mailfilter.imap.observe.intake import Intake
from mailfilter.imap.observe.mailbox import Connect, Mailbox
from mailfilter.imap.plan import changes, intents, kept_mail
from mailfilter.imap.review_mail import ReviewPoster
from mailfilter.imap.session import Session
from mailfilter.message.folders import Role
from mailfilter.tracking import INBOX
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

# Trash explains a disappearance, and All Mail is only what is left when nothing else does.
_SURVEY_ORDER: Final = {
    Role.JUNK: 0,
    Role.UNSURE: 0,
    Role.SENT: 1,
    Role.TRASH: 2,
    Role.SORTED: 3,
    Role.ALL: 5,
}
_OTHERS: Final = 4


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
        self._store = store = filter_.account_store(account)
        self._account = account
        self.mailbox = Mailbox(store, account, beat, connect)
        self.applier = Applier(store, account)
        self.first_scan = FirstScan(store, self.mailbox, self.applier, downloader)
        self._records = store.mailbox
        self._reviews = ReviewPoster(filter_, account)
        self._intake = Intake(store, account, self.mailbox, self.applier, downloader, polled=polled)
        self._surveyed: dict[str, dict[bytes, int]] = {}
        self._swept_at = self._saved_at = self._expired_at = 0.0
        self._inbox_backlog = False
        self.stirred = True
        """Something has happened since the last survey began."""
        self.unsettled = False
        """The user touched mail too lately to tell whether they are tidying."""

    def look(self) -> bool:
        """Deal with some arrivals in Junk and the inbox. True if there are more."""
        mailbox = self.mailbox
        # Junk is first, so that its lessons count for the inbox. But it waits for the next look
        # when only the inbox has news, or has a backlog whose spam is most of what Junk gets.
        # What happened before we connected is not told as news.
        inbox_first = self._inbox_backlog or (
            self._intake.has_caught_up and mailbox.inbox.has_news() and not mailbox.junk.has_news()
        )
        junk_backlog = inbox_first or self._take_arrivals(mailbox.junk_folder)
        self._inbox_backlog = self._take_arrivals(INBOX)
        self.stirred |= mailbox.inbox.take_changes() | mailbox.junk.take_changes()
        return junk_backlog or self._inbox_backlog

    def survey(self) -> Iterator[None]:
        """Look at each changed folder, finish intents, infer lessons, and post the weekly digest.

        Yields between steps.
        """
        mailbox, intake = self.mailbox, self._intake
        started = self._store.clock()
        stirred, self.stirred = self.stirred, False
        yield from mailbox.refresh_folders()
        yield from self.first_scan.steps()
        sweep_all = started - self._swept_at >= SWEEP_SECONDS
        changed = [
            name for name, status in mailbox.statuses.items() if status != self._surveyed.get(name)
        ]
        changed.sort(key=lambda name: _SURVEY_ORDER.get(mailbox.layout.roles[name], _OTHERS))
        for name in changed:
            more = mailbox.statuses[name][b"UIDNEXT"] > mailbox.folders[name].next_uid
            while more and name != INBOX:
                more = self._take_arrivals(name)
                yield
        for name in mailbox.statuses:
            if name not in (INBOX, mailbox.junk_folder):
                intake.looked_at[name] = max(started, intake.looked_at.get(name, 0))
            if sweep_all or name in changed or (stirred and name in (INBOX, mailbox.junk_folder)):
                self._sweep(name)
                yield
        self.stirred |= intake.departures.note_survey()
        mailbox.roaming.release()
        self._retry_intents()
        yield from self._settle(started)
        self._surveyed, mailbox.last_scan = mailbox.statuses, started
        intake.has_caught_up = True
        self._swept_at = started if sweep_all else self._swept_at
        self._save_and_expire(started, changed=bool(changed))
        self._reviews.post_if_due(mailbox.roaming)

    def _take_arrivals(self, name: str) -> bool:
        """True if there are more."""
        before = self.mailbox.folders[name].next_uid
        more = self._intake.take(name)
        if name in (INBOX, self.mailbox.junk_folder):
            self.stirred |= self.mailbox.folders[name].next_uid != before
        return more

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
        """The marks of each junked message whose deleted original is back in the inbox."""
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
        if not self._records.with_intents():
            self.applier.trouble = ""
            return
        with self._store.unit_of_work():
            pending = [
                intents.resumed(message, self._account.action, self.mailbox.layout)
                for message in self._records.with_intents()
            ]
            self._records.save(pending)
        if self.applier.carry_out(pending, self.mailbox.open_to_write):
            self.stirred = True

    def _settle(self, surveyed_from: float) -> Iterator[None]:
        """Learn from mail that has stayed where it is, or that the user kept or answered."""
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
