"""Take a folder's new UIDs: download them, plan what follows, commit that, and carry it out.

Contract: a step's mail, its lessons, its intents and the folder's next UID are committed together,
so a step that is cut short is simply made again.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from mailfilter.config.settings import Account
from mailfilter.filter import AccountStore
from mailfilter.imap.apply import Applier, Arrivals
from mailfilter.imap.observe.departures import Departures
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.first_scan import MESSAGES_PER_STEP
from mailfilter.imap.observe.mailbox import Mailbox
from mailfilter.imap.plan import changes
from mailfilter.imap.plan.arrivals import arrived, is_uploaded
from mailfilter.imap.plan.changes import Fetched, Plan, Presence
from mailfilter.message.folders import Role
from mailfilter.message.seal import is_review_mail
from mailfilter.tracking import DELETED, INBOX, Folder, Stage, Tracked

# More than this in another folder is an import, of which only the newest is read.
MAX_ARRIVALS_ELSEWHERE: Final = 10_000
# An upload counts as going on for this long after the last message that we knew from before.
UPLOAD_SECONDS: Final = 600.0


class Intake:
    def __init__(
        self,
        store: AccountStore,
        account: Account,
        mailbox: Mailbox,
        applier: Applier,
        downloader: Downloader,
        *,
        polled: bool,
    ) -> None:
        self._store, self._records, self._mailbox = store, store.mailbox, mailbox
        self._applier, self._downloader, self._polled = applier, downloader, polled
        self._brings_back = account.bring_back_from_junk and account.action != "watch"
        self._newest_date = lru_cache(maxsize=1)(self._records.newest_date)
        self._uploaded_at = 0.0
        self.departures = Departures(store, mailbox)
        self.looked_at: dict[str, float] = {}
        """By folder, when it was last known to hold no mail that we had not taken."""
        self.has_caught_up = False
        """A survey has ended since we connected."""

    def take(self, name: str) -> bool:
        """One step's worth of the folder's new mail. True if there is more."""
        folder, began = self._mailbox.folders[name], self._store.clock()
        if folder.stage is not Stage.WATCH:
            return False
        waiting = self._mailbox.open(name).uids_from(folder.next_uid)
        if folder.role not in (Role.INBOX, Role.JUNK):
            waiting = waiting[-MAX_ARRIVALS_ELSEWHERE:]
        if waiting:
            self._step(folder, waiting[:MESSAGES_PER_STEP])
        if len(waiting) > MESSAGES_PER_STEP:
            return True
        if waiting and folder.role is Role.JUNK:
            self.departures.note_junk_taken()
        self.looked_at[name] = began
        return False

    def _step(self, folder: Folder, uids: list[int]) -> None:
        mailbox, name = self._mailbox, folder.name
        at = mailbox.moment(self.looked_at.get(name, mailbox.last_scan))
        at = at._replace(newest_date=self._newest_date(at.last_scan))
        brings_back = self._brings_back and folder.role is Role.JUNK
        may_move = name == INBOX or brings_back
        mails = self._downloader.download(
            mailbox.open(name),
            uids,
            headers_only=folder.role is Role.SENT,
            may_be_judged=lambda mail: may_move and changes.is_new(mail, at),
        )
        read = sum(not mail.marks & DELETED for mail in mails)
        mails = [mail for mail in mails if not is_review_mail(mail.digest)]
        if may_move:
            self._take_sent()
        may_hide_drags = folder.role is Role.JUNK and self.has_caught_up and self._polled
        dragged = self.departures.dragged_among(mails) if may_hide_drags else set()
        brings_back = brings_back and not self.departures.have_left_inbox()
        watching = self.has_caught_up and not self._polled
        unseen = self.departures.moved_among(name, mails, at, watching=watching)
        arrivals = Arrivals(name, (), at, len(uids) - read, brings_back, unseen)
        present = self._check_copies(mails)
        with self._store.unit_of_work():
            tracked = self._commit(arrivals, mails, present, dragged)
            mailbox.save(folder._replace(next_uid=uids[-1] + 1))
            gaps = uids[-1] + 1 - folder.next_uid - read
            self.departures.note_taken(name, gaps, unseen.explained)
        self._applier.rehearse()
        if may_move:
            # Older intents wait for the survey, which first finds out how far they had got.
            fresh = [
                m._replace(
                    copies=tuple(c for c in m.copies if c.folder == name and c.uid >= uids[0])
                )
                for m in tracked
            ]
            if self._applier.carry_out(fresh, mailbox.open_to_write):
                self._confirm_unsure(fresh)

    def _confirm_unsure(self, moved: Sequence[Tracked]) -> None:
        """At once: until then, an older copy in another folder would pass for the user's move."""
        unsure = self._mailbox.layout.unsure
        if unsure and unsure in self._mailbox.statuses and not self._applier.trouble:
            more = any(message.awaited == unsure for message in moved)
            while more:
                more = self.take(unsure)
            self._mailbox.roaming.release()

    def _take_sent(self) -> None:
        """A reply can come seconds after the mail that protects it, long before a survey."""
        mailbox = self._mailbox
        for name in [name for name in mailbox.statuses if mailbox.folders[name].role is Role.SENT]:
            if mailbox.roaming.status(name)[b"UIDNEXT"] > mailbox.folders[name].next_uid:
                self.take(name)
                mailbox.roaming.release()

    def _check_copies(self, mails: list[Fetched]) -> dict[str, dict[int, int | None]]:
        """Whether an arrival is a move or a second copy depends on what is still there now."""
        known = self._records.load(mail.digest.identity for mail in mails)
        uids: defaultdict[str, list[int]] = defaultdict(list)
        for message in known.values():
            for copy in message.copies:
                uids[copy.folder].append(copy.uid)
        return {
            name: self._mailbox.open(name).marks(uids[name])
            for name in self._mailbox.reachable(uids)
        }

    def _commit(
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
            if (was := known.get(mail.digest.identity)) and is_uploaded(was, role)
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
                else arrived(before, name, mail, present, then)
            ):
                if mail.uid in arrivals.unseen.rescued and not at.uploading:
                    planned = changes.rescued(planned.message, name, at)
                known[mail.digest.identity] = planned.message
                plans.append(planned)
                new_mail += [mail] * planned.judge
        digests = {mail.digest.identity: mail.digest for mail in mails}
        return self._applier.commit(plans, digests, arrivals._replace(new_mail=new_mail))
