"""Notice mail that came to a folder and left it before we saw it, by the gap in the UIDs.

Wherever such mail turns up, it looks as if it was delivered there, though the user moved it.

Contract: a gap counts, across restarts too, until every folder has been looked at after it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Final

from mailfilter.filter import AccountStore
from mailfilter.imap.observe.mailbox import Mailbox
from mailfilter.imap.plan import junk_gaps, unseen_moves
from mailfilter.imap.plan.arrivals import is_new_delivery
from mailfilter.imap.plan.changes import Fetched, Moment
from mailfilter.imap.plan.unseen_moves import Signs, UnseenMoves
from mailfilter.imap.session import FolderStatus
from mailfilter.message.folders import Role
from mailfilter.tracking import DELETED, HOLDING, INBOX

# No delivery passes through these. Gmail lists drafts in All Mail, and each saving leaves a gap.
_NO_SOURCES: Final = (Role.SENT, Role.DRAFTS, Role.ALL)
# How much of a folder's known mail is evidence. With less, more mail is in doubt.
_NEWEST_KNOWN: Final = 200


class Departures:
    def __init__(self, store: AccountStore, mailbox: Mailbox) -> None:
        self._store, self._records, self._mailbox = store, store.mailbox, mailbox
        self._found: dict[tuple[str, int], int] = {}
        """By folder and UIDVALIDITY, the gaps at the end of the last survey."""
        self._inbox_gaps = self._not_in_junk = 0
        """The inbox's gaps when last counted, and how many of them did not lead to Junk."""

    def note_taken(self, name: str, gaps: int, explained: int) -> None:
        """Record a step's `gaps`, and how many of Junk's its mail has `explained`."""
        mailbox = self._mailbox
        if mailbox.folders[name].role not in _NO_SOURCES:
            self._records.add_gaps(name, gaps)
        self._records.add_gaps(mailbox.junk_folder, -explained)
        junk = mailbox.junk_folder, mailbox.folders[mailbox.junk_folder].validity
        if self._found.get(junk, 0) > 0:
            self._found[junk] = max(self._found[junk] - explained, 0)

    def note_survey(self) -> bool:
        """Drop the gaps that are older than this survey. True if new ones need another."""
        folders = self._mailbox.folders
        explained = {
            name: gaps
            for (name, validity), gaps in self._found.items()
            if name in folders and folders[name].validity == validity
        }
        if explained:
            with self._store.unit_of_work(durable=False):
                for name, gaps in explained.items():
                    self._records.add_gaps(name, -gaps)
            self._inbox_gaps = self._not_in_junk = max(
                self._not_in_junk - explained.get(INBOX, 0), 0
            )
        found = self._count(self._mailbox.statuses)
        self._found = {(name, folders[name].validity): gaps for name, gaps in found.items() if gaps}
        return bool(self._found)

    def have_left_inbox(self) -> bool:
        """Whether any mail has left it unseen that may yet turn up in Junk."""
        self._inbox_gaps = self._count({INBOX: self._mailbox.roaming.status(INBOX)})[INBOX]
        return self._inbox_gaps > self._not_in_junk

    def dragged_among(self, in_junk: Sequence[Fetched]) -> set[str]:
        """Mail that we neither know nor called spam, if as much left the inbox unseen for Junk."""
        strangers = {mail.digest.identity for mail in in_junk}
        strangers -= self._records.load(strangers).keys() | self._store.judged_spam(strangers)
        if not (strangers and self.have_left_inbox()):
            return set()
        mailbox = self._mailbox
        elsewhere = sum(
            mailbox.roaming.status(name)[b"UIDNEXT"] - mailbox.folders[name].next_uid
            for name in mailbox.statuses
            if mailbox.folders[name].role not in (Role.INBOX, Role.JUNK, Role.SENT, Role.DRAFTS)
        )
        is_proven = self._inbox_gaps - self._not_in_junk - elsewhere >= len(strangers)
        return strangers if is_proven else set()

    def note_junk_taken(self) -> None:
        """All that had reached Junk when the inbox's gaps were last counted is dealt with."""
        self._not_in_junk = self._inbox_gaps

    def moved_among(
        self, name: str, mails: Sequence[Fetched], at: Moment, *, watching: bool
    ) -> UnseenMoves:
        """Of a folder's arrivals, the new mail that was or may have been taken out of Junk."""
        if at.layout.roles[name] in (Role.JUNK, Role.TRASH, Role.SENT, Role.DRAFTS):
            return UnseenMoves()
        mailbox = self._mailbox
        known = self._records.load(mail.digest.identity for mail in mails)
        new, returned = {}, 0
        for mail in mails:
            was = known.get(mail.digest.identity)
            if is_new_delivery(was, mail, at) and not mail.marks & DELETED:
                new[mail.uid] = mail.digest.identity
            elif was and not any(copy[:2] == (name, mail.uid) for copy in was.copies):
                returned += unseen_moves.may_have_left_a_gap(was, name, mailbox.junk_folder)
        verdicts = self._store.verdicts_at_delivery(list(new.values()))
        tagged = {identity for identity, verdict in verdicts.items() if verdict == "spam"}
        is_any_late = any(unseen_moves.is_late(mail) for mail in mails if mail.uid in new)
        earlier = self._records.newest_in(name, _NEWEST_KNOWN) if is_any_late else ()
        fetched_at = [message.since for message in earlier]
        signs = unseen_moves.signs_on(mails, tagged, at.now, fetched_at, watching=watching)
        signs = {uid: signs[uid] for uid in new}
        if not returned and all(one.delivered_here for one in signs.values()):
            return UnseenMoves()
        others = [other for other in mailbox.folders if other != name]
        gaps = self._by_role([other for other in others if mailbox.folders[other].role in HOLDING])
        if gaps.total() and unseen_moves.skips_uids(self._known_uids(mailbox.junk_folder)):
            return UnseenMoves(doubted={uid for uid, one in signs.items() if one.seems_moved})
        if gaps[Role.JUNK]:
            in_doubt = {uid for uid, one in signs.items() if one in (Signs(), Signs(tagged=True))}
            unfiled = self._never_in_junk([m for m in mails if m.uid in in_doubt], verdicts, at)
            signs |= dict.fromkeys(unfiled, Signs(delivered_here=True))
        # New mail must not wait for all the folders, unless there is a reason to ask.
        if any(
            one.overtaken or (gaps[Role.JUNK] and (one.tagged or one.saved_late))
            for one in signs.values()
        ):
            gaps = self._by_role(others)
            if any(one.tagged and not one.seems_moved for one in signs.values()):
                # The user may have junked other mail, seen or unseen, and then emptied Junk.
                marks = mailbox.open(INBOX).marks(self._known_uids(INBOX))
                gaps[Role.INBOX] += list(marks.values()).count(None)
                gaps += self._by_role([name])
        return unseen_moves.findings(signs, gaps, returned)

    def _never_in_junk(
        self, mails: Sequence[Fetched], verdicts: Mapping[str, str], at: Moment
    ) -> list[int]:
        """The UIDs of those that the server cannot have filed there, nor the user put there."""
        mails = [m for m in mails if m.date > at.looked_at and not unseen_moves.is_late(m)]
        if not mails:
            return []
        junk = self._mailbox.junk_folder
        statuses = self._mailbox.fresh_statuses(self._mailbox.folders)
        if {name for name, gaps in self._count(statuses).items() if gaps > 0} != {junk}:
            return []
        known = self._records.newest_in(junk, _NEWEST_KNOWN)
        entries = list(junk_gaps.entries_of(known, junk, at.looked_at))
        has_own_rules = any(message.filed_in for message in known)
        return [
            mail.uid
            for mail in mails
            if not (has_own_rules or verdicts.get(mail.digest.identity, "spam") == "spam")
            or not junk_gaps.may_hide(entries, statuses[junk][b"UIDNEXT"], mail.date)
        ]

    def _known_uids(self, name: str) -> list[int]:
        return [uid for uid, _, _ in self._records.copies_in(name)]

    def _by_role(self, names: Sequence[str]) -> Counter[Role]:
        by_role = Counter[Role]()
        for name, gaps in self._count(self._mailbox.fresh_statuses(names)).items():
            by_role[self._mailbox.folders[name].role] += max(gaps, 0)
        return by_role

    def _count(self, statuses: Mapping[str, FolderStatus]) -> Counter[str]:
        """The gaps that are not explained: those behind `next_uid`, and those still ahead."""
        behind, gaps = self._records.gaps(), Counter[str]()
        for name, status in statuses.items():
            folder = self._mailbox.folders[name]
            if folder.role in _NO_SOURCES or folder.validity != status[b"UIDVALIDITY"]:
                continue
            ahead = range(folder.next_uid, status[b"UIDNEXT"])
            gaps[name] = behind.get(name, 0) + len(ahead)
            if ahead and gaps[name]:
                gaps[name] -= self._mailbox.open(name).count(ahead)
        return gaps
