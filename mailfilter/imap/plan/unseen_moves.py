"""Tell a delivery from mail that was filed elsewhere and moved before we saw it there. Pure.

Such mail leaves a gap, which is a UID that we never saw, in the folder that it passed through. But
so does mail that was deleted there. So a gap alone only keeps us from moving a message. A lesson
also needs a sign on the message itself.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from typing import Final, NamedTuple

from mailfilter.imap.plan.bursts import MANY_AT_ONCE
from mailfilter.imap.plan.changes import Fetched
from mailfilter.message.folders import Role
from mailfilter.tracking import HOLDING, Tracked
from mailfilter.units import DAY

# Dates are in whole seconds, and one delivery can overtake another.
SAVING_SECONDS: Final = 2.0
OVERTAKING_SECONDS: Final = 5.0
# A move in the very second of delivery leaves no sign in SAVEDATE. So after a time away, mail this
# new is still doubted. Doubting older mail too would spare all the spam of a long absence.
CAUTION_SECONDS: Final = 600.0
# Dovecot goes on noting SAVEDATE in a folder for 30 days after it was last asked for there.
NOTING_SECONDS: Final = 14 * DAY
# Junk's newest UIDs show how the server numbers mail. A few may be apart by chance.
UIDS_TO_COMPARE: Final = 50
FEWEST_TO_COMPARE: Final = 10


class Signs(NamedTuple):
    """What suggests that a message was moved to its folder, or delivered there."""

    tagged: bool = False
    """We called it spam as it was delivered, so the server may have filed it in Junk."""
    overtaken: bool = False
    """Newer mail was there before it, so it was moved there."""
    saved_late: bool = False
    """Its SAVEDATE is exact, and after its delivery."""
    delivered_here: bool = False

    @property
    def seems_moved(self) -> bool:
        return self.overtaken or self.saved_late


class UnseenMoves(NamedTuple):
    rescued: Collection[int] = ()
    """The UIDs of mail that the user took out of Junk."""
    doubted: Collection[int] = ()
    """The user may have put it there, so it is not moved."""
    explained: int = 0
    """How many of Junk's gaps these arrivals account for."""


def may_have_left_a_gap(known: Tracked, folder: str, junk: str) -> bool:
    """Whether known mail that arrives in `folder` may have passed through Junk unseen."""
    left_junk_unseen = known.role is Role.JUNK and not known.copies
    return known.awaited == junk or left_junk_unseen or known.folder == folder


def skips_uids(in_junk: Collection[int]) -> bool:
    """IMAP lets a server skip UIDs, as with one counter for all folders. Then gaps show nothing."""
    newest = sorted(in_junk)[-UIDS_TO_COMPARE:]
    apart = sum(later - earlier > 1 for earlier, later in pairwise(newest))
    return len(newest) >= FEWEST_TO_COMPARE and 2 * apart > len(newest)


def is_late(mail: Fetched) -> bool:
    return mail.saved - mail.date >= SAVING_SECONDS


def has_exact_save_date(mail: Fetched, fetched_at: Collection[float]) -> bool:
    """`fetched_at` has times at which we fetched other mail from its folder.

    Dovecot notes the date if it saves the mail itself, in a folder where SAVEDATE is in use.
    Otherwise a Maildir gives the time of the file's last renaming, as when a client first saw it.
    """
    is_by_lmtp = "with LMTP" in " ".join(mail.digest.first_header("received").split())
    return is_by_lmtp and any(-1 < mail.date - time < NOTING_SECONDS for time in fetched_at)


def signs_on(
    mails: Sequence[Fetched],
    tagged: Collection[str],
    now: float,
    fetched_at: Collection[float] = (),
    *,
    watching: bool = False,
) -> dict[int, Signs]:
    """By UID, for one folder's arrivals in order. While `watching`, we hear of mail at once."""
    signs = {}
    for mail, newest in zip(mails, accumulate((mail.date for mail in mails), max), strict=True):
        is_overtaken = newest - mail.date > OVERTAKING_SECONDS
        is_trusted = watching or now - mail.date > CAUTION_SECONDS
        if mail.saved and is_trusted and not (is_late(mail) or is_overtaken):
            signs[mail.uid] = Signs(delivered_here=True)
        else:
            saved_late = is_late(mail) and has_exact_save_date(mail, fetched_at)
            signs[mail.uid] = Signs(mail.digest.identity in tagged, is_overtaken, saved_late)
    return signs


def findings(new_mail: dict[int, Signs], gaps: Counter[Role], returned: int = 0) -> UnseenMoves:
    """`returned` counts the known messages that came too, and may have left gaps in Junk."""
    returned = min(returned, gaps[Role.JUNK])
    in_junk, elsewhere = gaps[Role.JUNK] - returned, gaps.total() - gaps[Role.JUNK]
    suspects = {uid: signs for uid, signs in new_mail.items() if signs.tagged or signs.seems_moved}

    def is_rescued(signs: Signs) -> bool:
        if signs.tagged:
            return signs.seems_moved or not elsewhere
        return not elsewhere and (signs.overtaken or len(suspects) == in_junk)

    fits = len(suspects) <= min(in_junk, MANY_AT_ONCE)
    rescued = {uid for uid, signs in suspects.items() if fits and is_rescued(signs)}
    is_unexplained = sum(gaps[role] for role in HOLDING) > returned + len(rescued)
    doubted = {
        uid
        for uid, signs in new_mail.items()
        if (is_unexplained and not signs.delivered_here) or (elsewhere and signs.overtaken)
    }
    return UnseenMoves(rescued, doubted - rescued, returned + len(rescued))
