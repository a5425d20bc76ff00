"""Remember what went into Junk together, and take back what a slip or an upload has taught.

Call these inside a unit of work. Taking back comes before the plans' lessons are taught, and
returns the messages whose lessons are to be left out.
"""

import logging
from collections.abc import Sequence
from typing import Final

from mailfilter.filter import AccountStore
from mailfilter.imap.plan import bursts
from mailfilter.imap.plan.changes import RESCUE, USERS_SPAM, Plan
from mailfilter.tracking import Burst

log: Final = logging.getLogger(__name__)


def take_back_uploads(
    store: AccountStore, plans: Sequence[Plan], began: float, missed: int
) -> set[str]:
    """`missed` more came to Junk with them, and were gone before we could read them."""
    junked = {plan.message.identity for plan in plans if USERS_SPAM in plan.lessons}
    if not junked:
        return set()
    records, seen = store.mailbox.bursts, len(junked)
    strangers = seen - len(store.mailbox.load(junked))
    step = Burst(began, store.clock(), seen + missed, seen, strangers)
    burst = bursts.joined(records.latest(), step)
    records.save(burst, junked)
    if not (strangers and bursts.was_an_upload(burst, store.mailbox.unknown_at_most())):
        return set()
    store.take_back_moves(records.take(burst, returned=False), burst.began)
    return junked


def take_back_slips(store: AccountStore, plans: Sequence[Plan], account: str) -> set[str]:
    records, slipped = store.mailbox.bursts, set()
    rescued = {plan.message.identity for plan in plans if RESCUE in plan.lessons}
    for before, identities in records.holding(rescued).items() if rescued else ():
        burst = before._replace(returned=before.returned + len(identities))
        records.save(burst, identities, returned=True)
        if bursts.was_a_slip(burst):
            # The first few to come back have been taken for rescues.
            returned = records.take(burst, returned=True)
            store.take_back_moves(returned, burst.began)
            slipped.update(returned)
            log.info("%s: %d came back from Junk, which teaches nothing", account, len(returned))
    return slipped


def note_taught(store: AccountStore, began: float) -> None:
    """After the lessons of a step in Junk: the time that they took was no pause of the user's."""
    if (burst := store.mailbox.bursts.latest()) and burst.last >= began:
        store.mailbox.bursts.save(burst._replace(last=store.clock()))
