"""Choose which of the mail already in an account to read, and in what order to learn from it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final, NamedTuple, TypeVar

from mailfilter.filter.kept import REGULAR_SECONDS
from mailfilter.imap.plan.changes import Fetched
from mailfilter.imap.plan.roles import Layout
from mailfilter.imap.session import Session
from mailfilter.message.folders import Role
from mailfilter.message.seal import is_review_mail
from mailfilter.tracking import SEEN
from mailfilter.units import DAY

Item = TypeVar("Item")

NEWEST: Final = {
    Role.INBOX: 500,
    Role.JUNK: 1000,
    Role.SENT: 2000,
    Role.SORTED: 300,
    Role.UNSURE: 300,
    Role.TRASH: 500,
}
NEWEST_READ_IN_INBOX: Final = 1000
READ_ACROSS_OTHER_FOLDERS: Final = 1000
UNREAD_ACROSS_OTHER_FOLDERS: Final = 300
# The newest mail of a busy folder spans too short a time to show who writes regularly.
NEWEST_OF_A_MONTH_AGO: Final = 200
# Recent mail must be known by sight, or its move to Junk would pass for a delivery.
RECENT_SECONDS: Final = 3 * DAY
NEWEST_RECENT: Final = 200

_KEPT_MAIL: Final = (Role.ORDINARY, Role.ARCHIVE, Role.ALL)
_MONTHS: Final = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


class Sample(NamedTuple):
    uids: list[int]
    newest_recent_left_out: int | None


def sample(session: Session, role: Role, layout: Layout, below_uid: int, now: float) -> Sample:
    """Choose among the selected folder's mail, by its `role`."""

    def search(criteria: str) -> list[int]:
        return [uid for uid in session.search(f"UNDELETED {criteria}") if uid < below_uid]

    chosen = set(search("")[-NEWEST[role] :]) if role in NEWEST else set()
    if role in (Role.JUNK, Role.SENT):
        return Sample(sorted(chosen), None)
    sharing = sum(other in _KEPT_MAIL for other in layout.roles.values())

    def share(total: int) -> int:
        return max(total // sharing, 3) if role in _KEPT_MAIL else total

    if role is Role.INBOX:
        chosen.update(search("SEEN")[-NEWEST_READ_IN_INBOX:])
    elif role in _KEPT_MAIL:
        chosen.update(search("SEEN")[-share(READ_ACROSS_OTHER_FOLDERS) :])
        chosen.update(search("UNSEEN")[-share(UNREAD_ACROSS_OTHER_FOLDERS) :])
    older = search(f"BEFORE {_day(now - REGULAR_SECONDS - RECENT_SECONDS)}")
    chosen.update(older[-share(NEWEST_OF_A_MONTH_AGO) :])
    recent = search(f"SINCE {_day(now - RECENT_SECONDS)}")
    chosen.update(recent[-NEWEST_RECENT:])
    return Sample(
        sorted(chosen), next((uid for uid in reversed(recent) if uid not in chosen), None)
    )


def seed_labels(
    folder: str, mail: Fetched, layout: Layout, is_own_address: Callable[[str], bool]
) -> list[str]:
    role = layout.roles[folder]
    if is_review_mail(mail.digest):
        return []
    if role is Role.JUNK:
        return ["spam"]
    if is_own_address(mail.digest.sender) or role in (Role.TRASH, Role.SENT, Role.UNSURE):
        return []
    labels = ["ham"] if mail.marks & SEEN else []
    if folder in layout.categories and (labels or role is Role.SORTED):
        labels.append(layout.categories[folder])
    return labels


def _day(moment: float) -> str:
    day = time.gmtime(moment)
    return f"{day.tm_mday}-{_MONTHS[day.tm_mon - 1]}-{day.tm_year}"


def interleaved(items: Sequence[tuple[float, str, Item]]) -> list[tuple[str, Item]]:
    """Each (date, label, item) in date order within its label, with the labels evenly mixed.

    Junk often holds a month and the inbox years, and a long run of one label teaches badly.
    """
    totals = Counter(label for _, label, _ in items)
    placed: Counter[str] = Counter()
    keyed = []
    for _, label, item in sorted(items, key=lambda entry: entry[0]):
        placed[label] += 1
        keyed.append((placed[label] / totals[label], label, item))
    return [(label, item) for _, label, item in sorted(keyed, key=lambda entry: entry[0])]
