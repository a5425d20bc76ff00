"""Whether a message can have been one of the UIDs that are missing from Junk. Pure.

A folder numbers its mail in the order of arrival. So a missing UID came after the one below it,
and before the one above.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mailfilter.imap.plan import deliveries
from mailfilter.imap.plan.unseen_moves import OVERTAKING_SECONDS
from mailfilter.message.folders import Role
from mailfilter.tracking import Tracked


class Entry(NamedTuple):
    """A UID of Junk that is not missing, and what is known of when it came."""

    uid: int
    earliest: float = -math.inf
    latest: float = math.inf


def entries_of(known: Iterable[Tracked], junk: str, looked_at: float) -> Iterator[Entry]:
    """What had left Junk by `looked_at` is accounted for, and so are the gaps below it."""
    for message in known:
        uids = [copy.uid for copy in message.copies if copy.folder == junk]
        latest = math.inf
        # Its dates are those of its first copy.
        if len(uids) == 1 and message.role is Role.JUNK and not deliveries.are_several(message):
            if message.since < looked_at:
                latest = -math.inf
            elif message.filed_in:
                latest = message.date
        yield from (Entry(uid, message.date, latest) for uid in uids)


def may_hide(entries: Sequence[Entry], next_uid: int, date: float) -> bool:
    """Whether a UID is missing where mail that was delivered at that `date` would stand."""
    before = (one.uid for one in entries if one.latest < date - OVERTAKING_SECONDS)
    after = (one.uid for one in entries if one.earliest > date + OVERTAKING_SECONDS)
    between = range(max(before, default=0) + 1, min(after, default=next_uid))
    return sum(one.uid in between for one in entries) < len(between)
