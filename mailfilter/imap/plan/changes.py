"""What it means that known mail was read, flagged or removed, and the terms of every plan. Pure."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.filter import Lesson
from mailfilter.imap.plan import deliveries, outside_junk
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.tracking import (
    DORMANT,
    ENDORSED,
    HOLDING,
    INBOX,
    SEEN,
    Copy,
    Evidence,
    Intent,
    Tracked,
)
from mailfilter.units import DAY

# A server's clock and ours may differ, and a message may be on its way for a while.
NEW_MAIL_SLACK: Final = DAY
# A slower clock shows in that the server has no newer mail. So does an import into a quiet
# account, which is why there is a limit.
SLOW_CLOCK_SLACK: Final = 3 * DAY
OUT_OF_ORDER_SECONDS: Final = 3600.0
# How long after copying a message out of a folder a client may take to delete the original.
COPY_THEN_DELETE_SECONDS: Final = 600.0

Presence = Mapping[str, Mapping[int, int | None]]
"""By folder and UID, a copy's marks, or None if it is gone."""

USERS_SPAM: Final = Lesson("spam")
RESCUE: Final = Lesson("ham", rescue=True)
USERS_HAM: Final = Lesson("ham")


class Fetched(NamedTuple):
    uid: int
    marks: int
    date: float
    digest: Digest
    saved: float = 0
    """When it came to this folder, or 0 if the server does not say."""

    def copy_in(self, folder: str) -> Copy:
        return Copy(folder, self.uid, self.marks & (SEEN | ENDORSED))


class Moment(NamedTuple):
    """When a change is seen, and what was known of the account by then."""

    now: float
    layout: Layout
    last_scan: float = 0
    """When the last complete scan began."""
    unindexed_until: float = 0
    """The first scan left mail up to this date unidentified, so that much is not new."""
    looked_at: float = 0
    """When the folder in question was last looked at."""
    newest_date: float = float("inf")
    """The latest INTERNALDATE that was known at the last scan."""
    uploading: bool = False
    """Displaced mail is arriving, and unknown old mail is likely to be coming with it."""


class Plan(NamedTuple):
    message: Tracked
    lessons: tuple[Lesson, ...] = ()
    judge: bool = False
    """It is new mail in the inbox or in Junk."""
    moved_to: str = ""
    """A move of our own has turned out to be complete."""
    spared: bool = False
    """The user got to it before we could move it."""


def is_new(mail: Fetched, at: Moment, slack: float = NEW_MAIL_SLACK) -> bool:
    by_our_clock = mail.date >= int(at.last_scan - slack)
    by_the_servers = (
        mail.date > at.newest_date - min(slack, OUT_OF_ORDER_SECONDS)
        and mail.date > at.last_scan - SLOW_CLOCK_SLACK
    )
    return (by_our_clock or by_the_servers) and mail.date > at.unindexed_until


def recognised(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked:
    """Mail that was there already. No lesson and no move follows from it."""
    role = at.layout.roles[folder]
    copy = mail.copy_in(folder)
    if known is None:
        unread = role is Role.INBOX and not mail.marks & SEEN
        return first_sight(folder, mail, at).with_copy(copy)._replace(open=unread)
    message = deliveries.noted(known, mail.digest).with_copy(copy)
    if role is Role.TRASH or (role is not Role.JUNK and known.has_copy_in(known.folder)):
        return message
    if (role is Role.JUNK) != (known.role is Role.JUNK):
        message = message._replace(open=False, moved=0, filed_in="")
    message = message._replace(folder=folder, role=role, awaited="")
    return unless_opened(message, at) if role is Role.JUNK else message


def indexed(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked | None:
    """Older mail, identified in the background. Its copy is dormant, so sweeps pass it over."""
    if known and known.folder:
        return None
    message = recognised(known, folder, mail, at)
    others = tuple(copy for copy in message.copies if copy[:2] != (folder, mail.uid))
    dormant = (Copy(folder, mail.uid, DORMANT),) if message.role in HOLDING else ()
    return message._replace(copies=others + dormant, open=False)


def undeleted(message: Tracked, marks: int, at: Moment) -> Tracked:
    """Its original in the inbox is back: a client undid a move by clearing \\Deleted."""
    return message.with_copy(Copy(INBOX, message.inbox_uid, marks))._replace(copied_out=at.now)


def changed(known: Tracked, folder: str, marks: Mapping[int, int | None], at: Moment) -> Plan:
    """`marks` has the present marks of some UIDs of the folder, and None for any that is gone."""
    copies = []
    awaited, spared, just_read = known.awaited, False, False
    for copy in known.copies:
        now = marks.get(copy.uid, copy.marks) if copy.folder == folder else copy.marks
        if now is None:
            continue
        just_read |= bool(now & ~copy.marks & SEEN)
        is_pending = copy.intent in (Intent.MOVE, Intent.MOVE_NEXT, Intent.TAG)
        if now and is_pending and copy.folder == INBOX:
            spared = True
            awaited = awaited if copy.intent is Intent.MOVE_NEXT else ""
            copies.append(Copy(copy.folder, copy.uid, now))
        else:
            copies.append(copy._replace(marks=now))
    message = known._replace(copies=tuple(copies), awaited=awaited)
    if message.role is Role.UNSURE and not awaited and (gone := _gone_from_unsure(message, at)):
        return gone
    if message.role is not Role.JUNK:
        message, lessons = outside_junk.followed(message, at.layout, at.now)
        # Even if it has nothing left to teach, it counts towards tidying.
        message = message._replace(touched=at.now) if just_read else message
        return Plan(message, lessons, spared=spared)
    message = unless_opened(message, at)
    if awaited or not message.folder or at.layout.holds(message, Role.JUNK):
        return Plan(message)
    outside = [copy for copy in copies if at.layout.roles.get(copy.folder) is not Role.TRASH]
    if outside and at.now - message.copied_out < COPY_THEN_DELETE_SECONDS:
        return rescued(message, outside[-1].folder, at)
    if message.evidence is Evidence.DISCARDED:
        return Plan(message)
    return Plan(
        message._replace(evidence=Evidence.DISCARDED, since=at.now, touched=at.now * message.open)
    )


def without_gone(message: Tracked, marks: Presence) -> Tracked:
    copies = (
        copy for copy in message.copies if marks.get(copy.folder, {}).get(copy.uid, 0) is not None
    )
    return message._replace(copies=tuple(copies))


def _gone_from_unsure(message: Tracked, at: Moment) -> Plan | None:
    """None if it is still there, or is to be followed to an older copy or to Trash."""
    if (
        not message.folder
        or at.layout.holds(message, Role.UNSURE)
        or at.layout.holds(message, Role.TRASH)
    ):
        return None
    if kept := [
        copy.folder for copy in message.copies if at.layout.is_for_wanted_mail(copy.folder)
    ]:
        is_move = at.now - message.copied_out < COPY_THEN_DELETE_SECONDS
        return rescued(message, kept[-1], at, USERS_HAM) if is_move else None
    if message.evidence in (Evidence.DISCARDED, Evidence.ANSWERED):
        return Plan(message)
    return Plan(message._replace(evidence=Evidence.DISCARDED, since=at.now))


def rescued(message: Tracked, folder: str, at: Moment, lesson: Lesson = RESCUE) -> Plan:
    category = at.layout.categories.get(folder) if folder != INBOX else None
    lessons = (lesson, Lesson(category)) if category else (lesson,)
    return Plan(placed(message.without_intents(), folder, at), lessons)


def unless_opened(message: Tracked, at: Moment) -> Tracked:
    """People read a code in Junk and delete it, so only mail that is ignored there is spam."""
    opened = any(
        copy.marks & (SEEN | ENDORSED)
        for copy in message.copies
        if at.layout.roles.get(copy.folder) in (Role.JUNK, Role.TRASH)
    )
    return message._replace(open=False) if opened else message


def first_sight(folder: str, mail: Fetched, at: Moment) -> Tracked:
    role = at.layout.roles[folder]
    delivery = deliveries.names(mail.digest)[0]
    return Tracked(mail.digest.identity, folder, role, delivery, mail.date, at.now)


def placed(message: Tracked, folder: str, at: Moment) -> Tracked:
    """It starts afresh there: what was awaited or shown before no longer counts."""
    role = at.layout.roles.get(folder, Role.ORDINARY)
    fresh = Tracked(message.identity, folder, role, message.deliveries, message.date, at.now)
    return fresh._replace(inbox_uid=message.inbox_uid, copies=message.copies)
