"""What a change in a mailbox means. Pure: each function maps what was known to a Plan.

IMAP does not say who moved a message. So our own moves are written down before they are made, and
what else enters or leaves Junk is put down to the user, unless it is a delivery.
"""

import zlib
from collections.abc import Collection, Mapping
from typing import Final, NamedTuple

from mailfilter.filter import Lesson
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.tracking import DELETED, ENDORSED, INBOX, SEEN, Copy, Evidence, Intent, Tracked
from mailfilter.units import DAY

# A server's clock and ours may differ, and a message may be on its way for a while.
NEW_MAIL_SLACK: Final = DAY
# How long after copying a message out of Junk a client may take to delete the original.
COPY_THEN_DELETE_SECONDS: Final = 600.0
MAX_DELIVERIES: Final = 10

Presence = Mapping[str, Mapping[int, int | None]]
"""By folder and UID, a copy's marks, or None if it is gone."""

_USERS_SPAM: Final = Lesson("spam")
_RESCUE: Final = Lesson("ham", rescue=True)


class Fetched(NamedTuple):
    uid: int
    marks: int
    date: float
    digest: Digest


class Moment(NamedTuple):
    now: float
    layout: Layout
    last_scan: float = 0
    """When the last complete scan began."""
    unindexed_until: float = 0
    """The first scan left mail up to this date unidentified, so that much is not new."""
    looked_at: float = 0
    """When the folder in question was last looked at."""


class Plan(NamedTuple):
    message: Tracked
    lessons: tuple[Lesson, ...] = ()
    judge: bool = False
    """It is new mail in the inbox."""
    moved_to: str = ""
    """A move of our own has turned out to be complete."""


class _Arrival(NamedTuple):
    copy: Copy
    date: float
    is_redelivery: bool
    left: Collection[Role | None]
    """The kinds of folder from which a copy has just gone."""


def is_new(mail: Fetched, at: Moment) -> bool:
    return mail.date >= at.last_scan - NEW_MAIL_SLACK and mail.date > at.unindexed_until


def recognised(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked:
    """Mail that was there already. No lesson and no move follows from it."""
    role = at.layout.roles[folder]
    copy = _copy(folder, mail)
    if known is None:
        unread = role is Role.INBOX and not mail.marks & SEEN
        return _with_copy(_first_sight(folder, mail, at), copy)._replace(open=unread)
    message = _with_copy(_with_delivery(known, mail), copy)
    if role is Role.TRASH or (role is not Role.JUNK and known.has_copy_in(known.folder)):
        return message
    still_open = known.open and (role is Role.JUNK) == (known.role is Role.JUNK)
    return message._replace(folder=folder, role=role, open=still_open, awaited="")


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
    arrival = _Arrival(_copy(folder, mail), mail.date, _is_redelivery(known, mail, left, at), left)
    known = _with_delivery(remaining, mail)
    if known.awaited == folder and not arrival.is_redelivery:
        return _our_move_done(_with_copy(known, arrival.copy), at)

    moved_to = ""
    source_gone = not any(other.intent for other in known.copies)
    could_follow = role is not Role.ALL or known.awaited == at.layout.junk
    if known.awaited and source_gone and could_follow and not arrival.is_redelivery:
        # The user moved it on before we saw it arrive.
        known, _, _, moved_to = _our_move_done(known, at)
    if role is Role.JUNK:
        plan = _entered_junk(known, arrival, at)
    elif known.role is Role.JUNK:
        plan = _appeared_outside_junk(known, arrival, at)
    else:
        # One delivery can fill two folders, as Gmail's does, and we may see the other first.
        twin = known.since >= at.looked_at and bool(known.copies) and is_new(mail, at)
        judge = role is Role.INBOX and (twin or arrival.is_redelivery)
        message = _with_copy(known, arrival.copy)
        if judge:
            message = message._replace(folder=folder, role=role)
        plan = _reviewed(message, at)._replace(judge=judge)
    return plan._replace(moved_to=moved_to)


def undeleted(message: Tracked, marks: int, at: Moment) -> Tracked:
    """Its original in the inbox is back: a client undid a move by clearing \\Deleted."""
    return _with_copy(message, Copy(INBOX, message.inbox_uid, marks))._replace(copied_out=at.now)


def changed(known: Tracked, folder: str, marks: Mapping[int, int | None], at: Moment) -> Plan:
    """`marks` has the present marks of some UIDs of the folder, and None for any that is gone."""
    copies = []
    awaited = known.awaited
    for copy in known.copies:
        now = marks.get(copy.uid, copy.marks) if copy.folder == folder else copy.marks
        if now is None:
            continue
        if (
            now
            and copy.folder == INBOX
            and copy.intent in (Intent.MOVE, Intent.MOVE_NEXT, Intent.TAG)
        ):
            # The user got to it before we could.
            awaited = awaited if copy.intent is Intent.MOVE_NEXT else ""
            copies.append(Copy(copy.folder, copy.uid, now))
        else:
            copies.append(copy._replace(marks=now))
    message = known._replace(copies=tuple(copies), awaited=awaited)
    if message.role is not Role.JUNK:
        return _reviewed(message, at)
    if awaited or _is_in(message, Role.JUNK, at):
        return Plan(message)
    outside = [copy for copy in copies if at.layout.roles.get(copy.folder) is not Role.TRASH]
    if outside and at.now - message.copied_out < COPY_THEN_DELETE_SECONDS:
        return _rescued(message, outside[-1].folder, at)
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
    message = _with_copy(_first_sight(folder, mail, at), _copy(folder, mail))._replace(open=new)
    if message.role is Role.JUNK:
        return Plan(message, () if new else (_USERS_SPAM,))
    if message.role is Role.TRASH:
        return Plan(message._replace(open=False))
    if message.role is Role.SORTED and not new:
        return Plan(message, (Lesson(at.layout.categories[folder]),))
    return _reviewed(message, at)._replace(judge=new and message.role is Role.INBOX)


def _our_move_done(message: Tracked, at: Moment) -> Plan:
    target = message.awaited
    copies = tuple(
        copy._replace(intent=Intent.REMOVE) if copy.intent is Intent.MOVE else copy
        for copy in message.copies
    )
    done = _placed(message, target, at)._replace(copies=copies)
    # Only `undo` moves mail to the inbox.
    return Plan(
        done if target == INBOX else done._replace(open=True, moved=at.now), moved_to=target
    )


def _entered_junk(known: Tracked, arrival: _Arrival, at: Moment) -> Plan:
    message, folder = _with_copy(known, arrival.copy), arrival.copy.folder
    second_copy = known.role is Role.JUNK and _is_in(known, Role.JUNK, at) and not arrival.left
    if arrival.is_redelivery or second_copy:
        # Sieve filed it, and like the first it can be rescued.
        return Plan(
            message if known.role is Role.JUNK or known.awaited else _placed(message, folder, at)
        )
    return Plan(_placed(_without_intents(message), folder, at), (_USERS_SPAM,))


def _appeared_outside_junk(known: Tracked, arrival: _Arrival, at: Moment) -> Plan:
    folder = arrival.copy.folder
    role = at.layout.roles[folder]
    message = _with_copy(known, arrival.copy)
    # Some servers' "all mail" folder lists Junk and Trash too.
    if role is Role.TRASH or (role is Role.ALL and _is_in(known, Role.TRASH, at)):
        return changed(message._replace(copied_out=0), folder, {}, at)
    if arrival.is_redelivery:
        return Plan(message, judge=role is Role.INBOX)
    if Role.JUNK in arrival.left or not _is_in(known, Role.JUNK, at):
        return _rescued(message, folder, at)
    # It is still in Junk. Another copy's move is no rescue, nor is a copy that may be older.
    if arrival.left or role is Role.ALL or (role is not Role.INBOX and known.since >= at.looked_at):
        return Plan(message)
    if arrival.date == known.date and known.since < at.looked_at:
        return _rescued(message, folder, at)
    return Plan(message._replace(copied_out=at.now))


def _rescued(message: Tracked, folder: str, at: Moment) -> Plan:
    category = at.layout.categories.get(folder) if folder != INBOX else None
    lessons = (_RESCUE, Lesson(category)) if category else (_RESCUE,)
    return Plan(_placed(_without_intents(message), folder, at), lessons)


def _reviewed(message: Tracked, at: Moment) -> Plan:
    """Follow a message that is outside Junk to where it now is, and note what that shows."""
    roles, categories = at.layout.roles, at.layout.categories
    lessons: tuple[Lesson, ...] = ()
    trashed = [copy for copy in message.copies if roles.get(copy.folder) is Role.TRASH]
    elsewhere = [copy for copy in message.copies if roles.get(copy.folder) not in (Role.JUNK, None)]
    # Gmail shows a deletion as an archiving until Trash has been looked at.
    has_left = not message.has_copy_in(message.folder) or (trashed and message.role is Role.ALL)
    if has_left and elsewhere and not message.awaited:
        sortable = [copy for copy in elsewhere if copy.folder in categories]
        copy = (trashed or sortable or elsewhere)[-1]
        role, read = roles[copy.folder], copy.marks & SEEN
        left_inbox = message.role is Role.INBOX
        if role is Role.TRASH:
            shown = (
                Evidence.TRASHED
                if read and message.role in (Role.INBOX, Role.ALL)
                else Evidence.NONE
            )
            message = _with_evidence(message, shown, at)
        elif left_inbox and (read or role in (Role.ARCHIVE, Role.ALL)):
            message = _with_evidence(message, Evidence.KEPT, at)
        if role is Role.SORTED or (role is Role.INBOX and message.role is Role.SORTED):
            lessons = (Lesson(categories[copy.folder]),)
            message = message._replace(since=at.now)
        message = message._replace(folder=copy.folder, role=role, moved=0)
    if message.role is not Role.TRASH:
        marks = [copy.marks for copy in elsewhere]
        if any(mark & ENDORSED for mark in marks):
            message = _with_evidence(message, Evidence.KEPT, at)
        elif any(mark & SEEN for mark in marks) and message.evidence in (
            Evidence.NONE,
            Evidence.TRASHED,
        ):
            message = _with_evidence(message, Evidence.READ, at)
    return Plan(message, lessons)


def _first_sight(folder: str, mail: Fetched, at: Moment) -> Tracked:
    role = at.layout.roles[folder]
    return Tracked(mail.digest.identity, folder, role, _deliveries(mail)[0], mail.date, at.now)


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


def _with_evidence(message: Tracked, evidence: Evidence, at: Moment) -> Tracked:
    if not message.open or evidence is message.evidence:
        return message
    return message._replace(evidence=evidence, touched=at.now if evidence else 0)


def _is_in(message: Tracked, role: Role, at: Moment) -> bool:
    return any(at.layout.roles.get(copy.folder) is role for copy in message.copies)


def _deliveries(mail: Fetched) -> list[str]:
    """A client may put lines above the topmost Received, so a few are named."""
    lines = mail.digest.header("received")[:3]
    return [f"{zlib.crc32(''.join(line.split())[:200].encode()):08x}" for line in lines] or ["-"]


def _with_delivery(message: Tracked, mail: Fetched) -> Tracked:
    names = dict.fromkeys([*message.deliveries.split(), _deliveries(mail)[0]])
    return message._replace(deliveries=" ".join(list(names)[-MAX_DELIVERIES:]))


def _is_redelivery(
    known: Tracked, mail: Fetched, left: Collection[Role | None], at: Moment
) -> bool:
    """The same mail sent again, as spam often is, rather than a copy that a client made."""
    if not is_new(mail, at):
        return False
    if not set(known.deliveries.split()) & set(_deliveries(mail)):
        return True
    long_gone = (
        known.evidence is Evidence.DISCARDED and at.now - known.since > COPY_THEN_DELETE_SECONDS
    )
    return long_gone and not left and mail.date > known.date
