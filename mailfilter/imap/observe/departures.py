"""Notice mail that came to the inbox and left it before we saw it.

Such mail in Junk looks as if the server had filed it, though the user put it there.
"""

from mailfilter.imap.observe.mailbox import Mailbox
from mailfilter.message.folders import Role
from mailfilter.tracking import INBOX


class Departures:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._skipped = self._explained = self._counted = 0

    def note_taken(self, uids: int, read: int) -> None:
        """The inbox's next UID has risen by `uids`, of which this many were mail that we read."""
        self._skipped += uids - read

    def are_unexplained(self) -> bool:
        mailbox = self._mailbox
        ahead = range(mailbox.folders[INBOX].next_uid, mailbox.roaming.status(INBOX)[b"UIDNEXT"])
        waiting = sum(marks is not None for marks in mailbox.open(INBOX).marks(ahead).values())
        self._counted = self._skipped + len(ahead) - waiting
        return self._counted > self._explained

    def could_be(self, messages: int) -> bool:
        """Whether at least so many have left unseen, and cannot have gone to another folder."""
        if not self.are_unexplained():
            return False
        mailbox = self._mailbox
        elsewhere = sum(
            mailbox.roaming.status(name)[b"UIDNEXT"] - mailbox.folders[name].next_uid
            for name in mailbox.statuses
            if mailbox.folders[name].role not in (Role.INBOX, Role.JUNK, Role.SENT, Role.DRAFTS)
        )
        return self._counted - self._explained - elsewhere >= messages

    def explain(self) -> None:
        """All that had reached Junk when they were last counted has been dealt with."""
        self._explained = self._counted
