"""What a change in a mailbox means. Pure: each function maps what was known to a Plan.

IMAP does not say who moved a message. So our own moves are written down before they are made, and
what else enters or leaves Junk is put down to the user, unless it is a delivery.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from mailfilter.filter import Judgement, Lesson
from mailfilter.filter.verdict import may_teach_itself
from mailfilter.imap.roles import Layout
from mailfilter.imap.state import (
    DELETED,
    ENDORSED,
    INBOX,
    SEEN,
    Copy,
    Errand,
    Evidence,
    Fetched,
    Tracked,
)
from mailfilter.message.folders import Role
from mailfilter.store.ledger import Source

# A server's clock and ours may differ, and a message may be on its way for a while.
NEW_MAIL_SLACK: Final = 86_400.0
# How long after copying a message out of Junk a client may take to delete the original.
COPY_THEN_DELETE_SECONDS: Final = 600.0
TIDYING_MESSAGES: Final = 50

_USERS_SPAM: Final = Lesson("spam")
_RESCUE: Final = Lesson("ham", rescue=True)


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


class Facts(NamedTuple):
    """What the store knows that bears on an inferred lesson."""

    verdict: str | None
    """By a ready model."""
    points: float | None
    protected: bool
    trusted: bool
    """The sender passes DMARC, is seen often and was never junked."""


def is_new(mail: Fetched, at: Moment) -> bool:
    return mail.date >= at.last_scan - NEW_MAIL_SLACK and mail.date > at.unindexed_until


def recognised(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Tracked:
    """Mail that was there already. No lesson and no move follows from it."""
    role = at.layout.roles[folder]
    copy = _copy(folder, mail)
    if known is None:
        unread = role is Role.INBOX and not mail.marks & SEEN
        return _first_sight(folder, mail, at)._replace(open=unread, copies=(copy,))
    message = _with_copy(known, copy)
    if role is Role.TRASH or (role is not Role.JUNK and _has_copy(known, known.folder)):
        return message
    still_open = known.open and (role is Role.JUNK) == (known.role is Role.JUNK)
    return message._replace(folder=folder, role=role, open=still_open, awaited="")


def arrived(known: Tracked | None, folder: str, mail: Fetched, at: Moment) -> Plan | None:
    """A new UID in a folder. `known.copies` must be up to date."""
    role = at.layout.roles[folder]
    if mail.marks & DELETED:
        # It has gone already, but having been in Junk makes its next arrival a rescue.
        return Plan(_first_sight(folder, mail, at)) if known is None and role is Role.JUNK else None
    if known is None:
        return _unknown_arrived(folder, mail, at)
    if any(copy[:2] == (folder, mail.uid) for copy in known.copies):
        return None
    copy = _copy(folder, mail)
    if known.awaited == folder:
        return _our_move_done(_with_copy(known, copy), at)

    moved_to = ""
    source_gone = not any(other.errand for other in known.copies)
    if known.awaited and source_gone and (role is not Role.ALL or known.awaited == at.layout.junk):
        # The user moved it on before we saw it arrive.
        known, _, _, moved_to = _our_move_done(known, at)
    if role is Role.JUNK:
        plan = _entered_junk(known, copy, mail, at)
    elif known.role is Role.JUNK:
        plan = _appeared_outside_junk(known, copy, mail, at)
    else:
        # One delivery can fill two folders, as Gmail's does, and we may see the other first.
        twin = known.since >= at.looked_at and bool(known.copies)
        judge = (
            role is Role.INBOX and is_new(mail, at) and (twin or _is_redelivery(known, mail, at))
        )
        message = _with_copy(known, copy)
        if judge:
            message = message._replace(folder=folder, role=role)
        plan = _reviewed(message, at)._replace(judge=judge)
    return plan._replace(moved_to=moved_to)


def changed(known: Tracked, folder: str, marks: Mapping[int, int | None], at: Moment) -> Plan:
    """`marks` has the present marks of some UIDs of the folder, and None for any that is gone."""
    copies = []
    awaited = known.awaited
    for copy in known.copies:
        now = marks.get(copy.uid, copy.marks) if copy.folder == folder else copy.marks
        if now is None:
            continue
        if now and copy.folder == INBOX and copy.errand in (Errand.MOVE, Errand.TAG):
            # The user got to it before we could.
            awaited = ""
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
    return Plan(_with_evidence(message, Evidence.DISCARDED, at))


def judged(
    message: Tracked, mail: Fetched, judgement: Judgement, action: str, layout: Layout
) -> Tracked:
    """Decide what to do with new mail in the inbox. Mail that the user has touched stays."""
    sorted_to = [
        name for name, category in layout.categories.items() if category == judgement.category
    ]
    if mail.marks or action == "watch":
        return message
    if judgement.verdict == "spam" and action == "tag":
        return with_errand(message, INBOX, mail.uid, Errand.TAG)
    if judgement.verdict == "spam" and layout.junk:
        return with_errand(message, INBOX, mail.uid, Errand.MOVE, layout.junk)
    if sorted_to and sorted_to != [INBOX]:
        return with_errand(message, INBOX, mail.uid, Errand.MOVE, sorted_to[0])
    return message


def resumed(message: Tracked, action: str, layout: Layout) -> Tracked:
    """Ready an interrupted or refused errand for another try, or drop it if it is now unsafe."""
    for copy in message.copies:
        obsolete = copy.folder == INBOX and action == "watch"
        if copy.errand is Errand.MOVE and copy.target not in layout.roles:
            obsolete = True
        # An original is removed only while its copy is known to exist.
        if copy.errand is Errand.REMOVE and not _has_copy(message, copy.target):
            obsolete = True
        if copy.errand and obsolete:
            message = with_errand(message, copy.folder, copy.uid, Errand.NONE)._replace(awaited="")
        elif copy.errand is Errand.MOVE:
            message = message._replace(awaited=copy.target)
    return message


def without_gone(message: Tracked, marks: Mapping[str, Mapping[int, int | None]]) -> Tracked:
    """`marks` is by folder and UID, with None for a copy that is gone."""
    copies = (
        copy for copy in message.copies if marks.get(copy.folder, {}).get(copy.uid, 0) is not None
    )
    return message._replace(copies=tuple(copies))


def with_errand(
    message: Tracked, folder: str, uid: int, errand: Errand, target: str = ""
) -> Tracked:
    copies = tuple(
        copy._replace(errand=errand, target=target) if copy[:2] == (folder, uid) else copy
        for copy in message.copies
    )
    return message._replace(copies=copies, awaited=target or message.awaited)


def after_burst(touched: Sequence[Tracked]) -> list[Tracked]:
    """All that the user touched without a pause. Much at once is tidying, which shows nothing."""
    tidying = sum(message.role is not Role.JUNK for message in touched) > TIDYING_MESSAGES
    return [
        message._replace(
            touched=0, open=message.open and (message.role is Role.JUNK or not tidying)
        )
        for message in touched
    ]


def settled(message: Tracked, facts: Facts, layout: Layout) -> Plan:
    """For an open message whose evidence is final, or that has stayed for the settling time."""
    closed = message._replace(open=False)
    if message.role is Role.JUNK:
        sure = may_teach_itself(facts.verdict, facts.points)
        return Plan(closed, (Lesson("spam", Source.KEPT),) if sure and not facts.protected else ())
    ham = Lesson("ham", Source.KEPT)
    if message.evidence is Evidence.TRASHED:
        return Plan(closed, (ham,) if facts.trusted and facts.verdict != "spam" else ())
    held = [copy for copy in message.copies if layout.roles.get(copy.folder) is not Role.TRASH]
    if not held:
        return Plan(closed)
    still_read = any(copy.marks & SEEN for copy in held)
    if message.evidence is Evidence.READ and (
        facts.verdict in ("spam", "unsure") or not still_read
    ):
        # It stays open: answering, flagging or archiving it would still count.
        return Plan(message._replace(evidence=Evidence.NONE))
    category = layout.categories.get(message.folder)
    return Plan(closed, (ham, Lesson(category, Source.KEPT)) if category else (ham,))


def _unknown_arrived(folder: str, mail: Fetched, at: Moment) -> Plan:
    new = is_new(mail, at)
    message = _first_sight(folder, mail, at)._replace(open=new, copies=(_copy(folder, mail),))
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
        copy._replace(errand=Errand.REMOVE) if copy.errand is Errand.MOVE else copy
        for copy in message.copies
    )
    done = _placed(message, target, at)._replace(copies=copies)
    # Only `undo` moves mail to the inbox.
    return Plan(
        done if target == INBOX else done._replace(open=True, moved=at.now), moved_to=target
    )


def _entered_junk(known: Tracked, copy: Copy, mail: Fetched, at: Moment) -> Plan:
    message = _with_copy(known, copy)
    if _is_redelivery(known, mail, at) or (
        known.role is Role.JUNK and _is_in(known, Role.JUNK, at)
    ):
        # Sieve filed a second delivery, or this is a second copy. Either can be rescued.
        filed = message._replace(delivery=_deliveries(mail)[0], date=mail.date)
        return Plan(filed if known.role is Role.JUNK else _placed(filed, copy.folder, at))
    return Plan(_placed(_without_errands(message), copy.folder, at), (_USERS_SPAM,))


def _appeared_outside_junk(known: Tracked, copy: Copy, mail: Fetched, at: Moment) -> Plan:
    role = at.layout.roles[copy.folder]
    message = _with_copy(known, copy)
    # Some servers' "all mail" folder lists Junk and Trash too.
    if role is Role.TRASH or (role is Role.ALL and _is_in(known, Role.TRASH, at)):
        return changed(message._replace(copied_out=0), copy.folder, {}, at)
    if _is_redelivery(known, mail, at):
        return Plan(message, judge=role is Role.INBOX)
    if not _is_in(known, Role.JUNK, at):
        return _rescued(message, copy.folder, at)
    # It is still in Junk. A copy that may be older than its going there is no rescue.
    if role is Role.ALL or (role is not Role.INBOX and known.since >= at.looked_at):
        return Plan(message)
    if mail.date == known.date and known.since < at.looked_at:
        return _rescued(message, copy.folder, at)
    return Plan(message._replace(copied_out=at.now))


def _rescued(message: Tracked, folder: str, at: Moment) -> Plan:
    category = at.layout.categories.get(folder) if folder != INBOX else None
    lessons = (_RESCUE, Lesson(category)) if category else (_RESCUE,)
    return Plan(_placed(_without_errands(message), folder, at), lessons)


def _reviewed(message: Tracked, at: Moment) -> Plan:
    """Follow a message that is outside Junk to where it now is, and note what that shows."""
    roles, categories = at.layout.roles, at.layout.categories
    lessons: tuple[Lesson, ...] = ()
    trashed = [copy for copy in message.copies if roles.get(copy.folder) is Role.TRASH]
    elsewhere = [copy for copy in message.copies if roles.get(copy.folder) not in (Role.JUNK, None)]
    # Gmail shows a deletion as an archiving until Trash has been looked at.
    has_left = not _has_copy(message, message.folder) or (trashed and message.role is Role.ALL)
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
    role = at.layout.roles.get(folder, Role.ORDINARY)
    return Tracked(
        message.identity,
        folder,
        role,
        message.delivery,
        message.date,
        at.now,
        copies=message.copies,
    )


def _with_copy(message: Tracked, copy: Copy) -> Tracked:
    others = (other for other in message.copies if other[:2] != copy[:2])
    return message._replace(copies=(*others, copy))


def _without_errands(message: Tracked) -> Tracked:
    return message._replace(copies=tuple(Copy(*copy[:3]) for copy in message.copies))


def _with_evidence(message: Tracked, evidence: Evidence, at: Moment) -> Tracked:
    if not message.open or evidence is message.evidence:
        return message
    return message._replace(evidence=evidence, touched=at.now if evidence else 0)


def _has_copy(message: Tracked, folder: str) -> bool:
    return any(copy.folder == folder for copy in message.copies)


def _is_in(message: Tracked, role: Role, at: Moment) -> bool:
    return any(at.layout.roles.get(copy.folder) is role for copy in message.copies)


def _deliveries(mail: Fetched) -> list[str]:
    """A client may put lines above the topmost Received, so a few are named."""
    lines = mail.digest.header("received")[:3]
    return [f"{zlib.crc32(''.join(line.split())[:200].encode()):08x}" for line in lines] or [""]


def _is_redelivery(known: Tracked, mail: Fetched, at: Moment) -> bool:
    """The same mail sent again, as spam often is, rather than a copy that a client made."""
    lines = _deliveries(mail)
    return bool(known.delivery) and known.delivery not in lines and is_new(mail, at)
