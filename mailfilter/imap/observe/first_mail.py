"""Find the mail that made someone a user of [server], and any that followed it.

It was delivered before their mailbox was read, and so was judged by a model that knew nothing. The
first scan leaves it out, and it is then taken like any new mail.
"""

import math
from collections.abc import Sequence
from typing import Final

from mailfilter.filter import AccountStore
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.mailbox import Mailbox
from mailfilter.imap.plan import junk_gaps, unseen_moves
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.junk_gaps import Entry

# Enough to reach back to before the user's first message.
_NEWEST_IN_JUNK: Final = 20


def among(
    mails: Sequence[Fetched], store: AccountStore, mailbox: Mailbox, downloader: Downloader
) -> set[int]:
    """The UIDs of those in the inbox, unless the user has touched them or may have moved them."""
    if (since := store.served_since()) is None:
        return set()
    signs = unseen_moves.signs_on(mails, (), store.clock())
    untouched = [
        mail
        for mail in mails
        if mail.date >= since - unseen_moves.SAVING_SECONDS
        and not (mail.marks or signs[mail.uid].seems_moved)
    ]
    passed = store.verdicts_at_delivery([mail.digest.identity for mail in untouched])
    if not passed:
        return set()
    junk = mailbox.folders[mailbox.junk_folder]
    session = mailbox.open(junk.name)
    uids = session.search("UNDELETED")
    newest = downloader.download(session, uids[-_NEWEST_IN_JUNK:], headers_only=True)
    latest = {mail.uid: max(mail.date, mail.saved) for mail in newest}
    entries = [Entry(uid, latest=latest.get(uid, math.inf)) for uid in uids]
    return {
        mail.uid
        for mail in untouched
        if mail.digest.identity in passed
        and not junk_gaps.may_hide(entries, junk.next_uid, mail.date)
    }
