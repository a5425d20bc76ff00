"""A made-up account and message, for tables that test the pure planner."""

import pytest

from mailfilter.imap.plan import changes
from mailfilter.imap.plan.changes import Fetched, Moment
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.tracking import (
    INBOX,
    Copy,
    Intent,
)
from mailfilter.units import DAY

JUNK, TRASH, ARCHIVE, ALL, BILLS, WORK = "Junk", "Trash", "Archive", "All Mail", "Bills", "Work"
ROLES = {
    INBOX: Role.INBOX,
    JUNK: Role.JUNK,
    TRASH: Role.TRASH,
    ARCHIVE: Role.ARCHIVE,
    ALL: Role.ALL,
    BILLS: Role.SORTED,
    WORK: Role.ORDINARY,
}
LAYOUT = Layout(ROLES, JUNK, {INBOX: "inbox", BILLS: "bills"}, [])

NOW = 1000.0 * DAY
EARLIER, LONG_AGO = NOW - 3600, NOW - 30 * DAY
AT = Moment(NOW, LAYOUT, last_scan=NOW - 60, looked_at=NOW - 60)

MOVING = Copy(INBOX, 1, 0, Intent.MOVE, JUNK)
QUEUED = Copy(INBOX, 1, 0, Intent.MOVE_NEXT, JUNK)
REMOVING = Copy(INBOX, 1, 0, Intent.REMOVE, JUNK)
TAGGING = Copy(INBOX, 1, 0, Intent.TAG)
PLAIN = Copy(INBOX, 1, 0)


def mail(marks=0, date=EARLIER, received="first delivery", uid=2):
    return Fetched(uid, marks, date, Digest("identity", headers=f"received {received}"))


def known(folder, *copies, **fields):
    """First seen an hour ago, as UID 1 of `folder` unless other copies are given."""
    message = changes.recognised(None, folder, mail(uid=1), AT._replace(now=EARLIER))
    return message._replace(**{"open": True, "copies": copies or message.copies, **fields})


def table(rows):
    return pytest.mark.parametrize("row", rows.values(), ids=rows.keys())
