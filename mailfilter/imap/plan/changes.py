"""What a change in a mailbox means. Pure: each function maps what was known to a Plan.

IMAP does not say who moved a message. So our own moves are written down before they are made, and
what else enters or leaves Junk is put down to the user, unless it is a delivery.
"""

from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from mailfilter.filter import Lesson
from mailfilter.imap.plan import deliveries, outside_junk
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.tracking import (
    DELETED,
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


class Moment(NamedTuple):
    now: float
    layout: Layout
    last_scan: float = 0
    """When the last complete scan began."""
    unindexed_until: float = 0
    """The first scan left mail up to this date unidentified, so that much is not new."""
    looked_at: float = 0
    """When the folder in question was last looked at."""
    newest_date: float = float("inf")
    """Of the mail that was known at the last scan."""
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


class _Arrival(NamedTuple):
    copy: Copy
    is_redelivery: bool
    left: Collection[Role | None]
    """The kinds of folder from which a copy has just gone."""


def is_new(mail: Fetched, at: Moment, slack: float = NEW_MAIL_SLACK) -> bool:
    by_our_clock = mail.date >= int(at.last_scan - slack)
    by_the_servers = (
        mail.date > at.newest_date - min(slack, OUT_OF_ORDER_SECONDS)
        and mail.date > at.last_scan - SLOW_CLOCK_SLACK
    )
    return (by_our_clock or by_the_servers) and mail.date > at.unindexed_until


def is_new_delivery(known: Tracked | None, mail: Fetched, at: Moment) -> bool:
    return is_new(mail, at) and not (known and deliveries.is_known(known, mail.digest))


def is_uploaded(known: Tracked, role: Role) -> bool:
    """Whether an arrival may be mail that was displaced, finding its place again."""
    junked_since = role is Role.JUNK and known.role is not Role.JUNK and not known.awaited
    return not (known.folder or junked_since)


def recognised(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked:
    """Mail that was there already. No lesson and no move follows from it."""
    role = at.layout.roles[folder]
    copy = _copy(folder, mail)
    if known is None:
        unread = role is Role.INBOX and not mail.marks & SEEN
        return _with_copy(_first_sight(folder, mail, at), copy)._replace(open=unread)
    message = _with_copy(deliveries.noted(known, mail.digest), copy)
    if role is Role.TRASH or (role is not Role.JUNK and known.has_copy_in(known.folder)):
        return message
    if (role is Role.JUNK) != (known.role is Role.JUNK):
        message = message._replace(open=False, moved=0, filed_in="")
    message = message._replace(folder=folder, role=role, awaited="")
    return _unless_opened(message, at) if role is Role.JUNK else message


def indexed(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked | None:
    """Older mail, identified in the background. A whole old folder is too much to sweep."""
    if known and known.folder:
        return None
    message = recognised(known, folder, mail, at)
    others = tuple(copy for copy in message.copies if copy[:2] != (folder, mail.uid))
    dormant = (Copy(folder, mail.uid, DORMANT),) if message.role in HOLDING else ()
    return message._replace(copies=others + dormant, open=False)


def arrived(
    known: Tracked | None, folder: str, mail: Fetched, present: Presence, at: Moment
) -> Plan | None:
    """A new UID in a folder. `present` says which of the known copies are still there."""
    role = at.layout.roles[folder]
    if mail.marks & DELETED:
        # It has gone already, but having been in Junk makes its next arrival a rescue.
        return Plan(_first_sight(folder, mail, at)) if known is None and role is Role.JUNK else None
    if known is None:
        return _unknown_arrived(folder, mail, at)
    if any(copy[:2] == (folder, mail.uid) for copy in known.copies):
        return None
    remaining = without_gone(known, present)
    left = {at.layout.roles.get(copy.folder) for copy in set(known.copies) - set(remaining.copies)}
    arrival = _Arrival(_copy(folder, mail), _is_redelivery(known, mail, left, at), left)
    awake = tuple(copy._replace(marks=copy.marks & ~DORMANT) for copy in remaining.copies)
    known = deliveries.noted(remaining._replace(copies=awake), mail.digest)
    if known.awaited == folder and not arrival.is_redelivery:
        return _our_move_done(_with_copy(known, arrival.copy), at)
    by_the_user = (left and role is Role.JUNK) or (Role.TRASH in left and known.role is Role.JUNK)
    if is_uploaded(known, role) and not (arrival.is_redelivery or by_the_user):
        # If it was in Junk, a copy for Junk may be still to come.
        if known.role is Role.JUNK and role is not Role.JUNK and not left:
            return Plan(_with_copy(known, arrival.copy))
        return Plan(recognised(known, folder, mail, at))

    moved_to = ""
    source_gone = not any(other.intent for other in known.copies)
    could_follow = role is not Role.ALL or known.awaited == at.layout.junk
    if known.awaited and source_gone and could_follow and not arrival.is_redelivery:
        # The user moved it on before we saw it arrive.
        known, moved_to = _our_move_done(known, at).message, known.awaited
    if role is Role.JUNK:
        plan = _entered_junk(known, arrival, at, was_elsewhere=bool(moved_to))
    elif known.role is Role.JUNK:
        plan = _appeared_outside_junk(known, arrival, at)
    elif known.role is Role.UNSURE and (taken := _taken_from_unsure(known, arrival, at)):
        plan = taken
    else:
        # One delivery can fill two folders, as Gmail's does, and we may see the other first.
        twin = known.since >= at.looked_at and bool(known.copies) and is_new(mail, at)
        judge = role is Role.INBOX and (twin or arrival.is_redelivery)
        message = _with_copy(known, arrival.copy)
        if judge:
            message = message._replace(folder=folder, role=role, filed_in="")
        plan = _reviewed(message, at)._replace(judge=judge)
    return plan._replace(moved_to=moved_to)


def undeleted(message: Tracked, marks: int, at: Moment) -> Tracked:
    """Its original in the inbox is back: a client undid a move by clearing \\Deleted."""
    return _with_copy(message, Copy(INBOX, message.inbox_uid, marks))._replace(copied_out=at.now)


def changed(known: Tracked, folder: str, marks: Mapping[int, int | None], at: Moment) -> Plan:
    """`marks` has the present marks of some UIDs of the folder, and None for any that is gone."""
    copies = []
    awaited, spared, just_read = known.awaited, False, False
    for copy in known.copies:
        now = marks.get(copy.uid, copy.marks) if copy.folder == folder else copy.marks
        if now is None:
            continue
        just_read |= bool(now & ~copy.marks & SEEN)
        if (
            now
            and copy.folder == INBOX
            and copy.intent in (Intent.MOVE, Intent.MOVE_NEXT, Intent.TAG)
        ):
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
    message = _unless_opened(message, at)
    if awaited or not message.folder or _is_in(message, Role.JUNK, at):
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


def _unknown_arrived(folder: str, mail: Fetched, at: Moment) -> Plan:
    new = is_new(mail, at)
    if at.uploading and not new:
        return Plan(recognised(None, folder, mail, at))
    message = _with_copy(_first_sight(folder, mail, at), _copy(folder, mail))._replace(open=new)
    if message.role is Role.JUNK and new:
        return Plan(_unless_opened(message._replace(filed_in=folder), at), judge=True)
    if message.role is Role.JUNK:
        return Plan(message, (USERS_SPAM,))
    if message.role is Role.TRASH:
        return _reviewed(message._replace(open=new and bool(mail.marks & ENDORSED)), at)
    if message.role is Role.SORTED and not new:
        return Plan(message, (Lesson(at.layout.categories[folder]),))
    if message.role is not Role.INBOX and not new:
        # It was archived, perhaps with a few that we know: together they may be tidying.
        return Plan(message._replace(touched=at.now))
    return _reviewed(message, at)._replace(judge=new and message.role is Role.INBOX)


def _our_move_done(message: Tracked, at: Moment) -> Plan:
    target = message.awaited
    copies = tuple(
        copy._replace(intent=Intent.REMOVE) if copy.intent is Intent.MOVE else copy
        for copy in message.copies
    )
    done = _placed(message, target, at)._replace(copies=copies, filed_in=message.filed_in)
    # Only `undo` moves mail to where it was delivered.
    if (target == INBOX) != bool(message.filed_in):
        return Plan(done, moved_to=target)
    done = done._replace(open=True, moved=at.now)
    done = _unless_opened(done, at) if done.role is Role.JUNK else _reviewed(done, at).message
    return Plan(done, moved_to=target)


def _entered_junk(known: Tracked, arrival: _Arrival, at: Moment, *, was_elsewhere: bool) -> Plan:
    message, folder = _with_copy(known, arrival.copy), arrival.copy.folder
    if arrival.is_redelivery:
        # Sieve filed it, and like the first it can be rescued.
        stays = (known.role is Role.JUNK and known.folder) or known.awaited
        return Plan(message if stays else _placed(message, folder, at), judge=True)
    if known.role is Role.JUNK and not (was_elsewhere or set(arrival.left) - {Role.JUNK}):
        if _is_in(known, Role.JUNK, at):
            return Plan(message)
        if not known.copies:
            # From one Junk folder to another, or Junk was emptied and uploaded again.
            back = message._replace(folder=folder, evidence=Evidence.NONE)
            return Plan(_unless_opened(back, at))
    return Plan(_placed(_without_intents(message), folder, at), (USERS_SPAM,))


def _appeared_outside_junk(known: Tracked, arrival: _Arrival, at: Moment) -> Plan:
    folder = arrival.copy.folder
    role = at.layout.roles[folder]
    message = _with_copy(known, arrival.copy)
    # Some servers' "all mail" folder lists Junk and Trash too.
    if role is Role.TRASH or (role is Role.ALL and _is_in(known, Role.TRASH, at)):
        return changed(message._replace(copied_out=0), folder, {}, at)
    if arrival.is_redelivery:
        if role is Role.INBOX:
            return Plan(message._replace(filed_in=""), judge=True)
        return Plan(message)
    has_left = Role.JUNK in arrival.left
    # What stays in Junk may be another delivery, which the user has said nothing of.
    if not _is_in(known, Role.JUNK, at) or (has_left and deliveries.are_several(known)):
        return rescued(message, folder, at)
    # It is still in Junk. Another copy's move is no rescue, nor is a copy that may be older.
    may_be_older = role is not Role.INBOX and known.since >= at.looked_at
    if not has_left and (arrival.left or role is Role.ALL or may_be_older):
        return Plan(message)
    return Plan(message._replace(copied_out=at.now, open=False))


def _taken_from_unsure(known: Tracked, arrival: _Arrival, at: Moment) -> Plan | None:
    """None for an arrival that says nothing of whether the mail is wanted."""
    folder = arrival.copy.folder
    if arrival.is_redelivery or not _is_for_wanted_mail(folder, at):
        return None
    message = _with_copy(known, arrival.copy)
    if Role.UNSURE in arrival.left or not _is_in(known, Role.UNSURE, at):
        return rescued(message, folder, at, USERS_HAM)
    # It is still there. As with Junk, a copy is a move only if the original soon goes.
    may_be_older = known.since >= at.looked_at and not (folder == INBOX and known.moved)
    return None if arrival.left or may_be_older else Plan(message._replace(copied_out=at.now))


def _gone_from_unsure(message: Tracked, at: Moment) -> Plan | None:
    """None if it is still there, or is to be followed to an older copy or to Trash."""
    if not message.folder or _is_in(message, Role.UNSURE, at) or _is_in(message, Role.TRASH, at):
        return None
    if kept := [copy.folder for copy in message.copies if _is_for_wanted_mail(copy.folder, at)]:
        is_move = at.now - message.copied_out < COPY_THEN_DELETE_SECONDS
        return rescued(message, kept[-1], at, USERS_HAM) if is_move else None
    if message.evidence in (Evidence.DISCARDED, Evidence.ANSWERED):
        return Plan(message)
    return Plan(message._replace(evidence=Evidence.DISCARDED, since=at.now))


def _is_for_wanted_mail(folder: str, at: Moment) -> bool:
    """Not All Mail: on Gmail, what is deleted from a label's folder stays there."""
    return at.layout.roles.get(folder) in (Role.INBOX, Role.ORDINARY, Role.ARCHIVE, Role.SORTED)


def rescued(message: Tracked, folder: str, at: Moment, lesson: Lesson = RESCUE) -> Plan:
    category = at.layout.categories.get(folder) if folder != INBOX else None
    lessons = (lesson, Lesson(category)) if category else (lesson,)
    return Plan(_placed(_without_intents(message), folder, at), lessons)


def _reviewed(message: Tracked, at: Moment) -> Plan:
    return Plan(*outside_junk.followed(message, at.layout, at.now))


def _unless_opened(message: Tracked, at: Moment) -> Tracked:
    """People read a code in Junk and delete it, so only mail that is ignored there is spam."""
    opened = any(
        copy.marks & (SEEN | ENDORSED)
        for copy in message.copies
        if at.layout.roles.get(copy.folder) in (Role.JUNK, Role.TRASH)
    )
    return message._replace(open=False) if opened else message


def _first_sight(folder: str, mail: Fetched, at: Moment) -> Tracked:
    role = at.layout.roles[folder]
    delivery = deliveries.names(mail.digest)[0]
    return Tracked(mail.digest.identity, folder, role, delivery, mail.date, at.now)


def _copy(folder: str, mail: Fetched) -> Copy:
    return Copy(folder, mail.uid, mail.marks & (SEEN | ENDORSED))


def _placed(message: Tracked, folder: str, at: Moment) -> Tracked:
    """It starts afresh there: what was awaited or shown before no longer counts."""
    role = at.layout.roles.get(folder, Role.ORDINARY)
    fresh = Tracked(message.identity, folder, role, message.deliveries, message.date, at.now)
    return fresh._replace(inbox_uid=message.inbox_uid, copies=message.copies)


def _with_copy(message: Tracked, copy: Copy) -> Tracked:
    others = (other for other in message.copies if other[:2] != copy[:2])
    inbox_uid = copy.uid if copy.folder == INBOX else message.inbox_uid
    return message._replace(copies=(*others, copy), inbox_uid=inbox_uid)


def _without_intents(message: Tracked) -> Tracked:
    return message._replace(copies=tuple(Copy(*copy[:3]) for copy in message.copies))


def _is_in(message: Tracked, role: Role, at: Moment) -> bool:
    return any(at.layout.roles.get(copy.folder) is role for copy in message.copies)


def _is_redelivery(
    known: Tracked, mail: Fetched, left: Collection[Role | None], at: Moment
) -> bool:
    """The same mail sent again, as spam often is, rather than a copy that a client made."""
    if is_new_delivery(known, mail, at):
        return True
    long_gone = (
        known.evidence is Evidence.DISCARDED and at.now - known.since > COPY_THEN_DELETE_SECONDS
    )
    return long_gone and not left and is_new(mail, at) and mail.date > known.date
