"""What a new UID in a folder means. Pure.

IMAP does not say who moved a message. So our own moves are written down before they are made, and
what else enters or leaves Junk is put down to the user, unless it is a delivery.
"""

from collections.abc import Collection
from typing import NamedTuple

from mailfilter.filter import Lesson
from mailfilter.imap.plan import changes, deliveries, outside_junk
from mailfilter.imap.plan.changes import (
    COPY_THEN_DELETE_SECONDS,
    USERS_HAM,
    USERS_SPAM,
    Fetched,
    Moment,
    Plan,
    Presence,
    first_sight,
    is_new,
    placed,
    rescued,
    unless_opened,
)
from mailfilter.message.folders import Role
from mailfilter.tracking import DELETED, DORMANT, ENDORSED, INBOX, Copy, Evidence, Intent, Tracked


class _Arrival(NamedTuple):
    copy: Copy
    is_redelivery: bool
    left: Collection[Role | None]
    """The kinds of folder from which a copy has just gone."""


def is_new_delivery(known: Tracked | None, mail: Fetched, at: Moment) -> bool:
    return is_new(mail, at) and not (known and deliveries.is_known(known, mail.digest))


def is_uploaded(known: Tracked, role: Role) -> bool:
    """Whether an arrival may be mail that was displaced, finding its place again."""
    junked_since = role is Role.JUNK and known.role is not Role.JUNK and not known.awaited
    return not (known.folder or junked_since)


def arrived(
    known: Tracked | None, folder: str, mail: Fetched, present: Presence, at: Moment
) -> Plan | None:
    """A new UID in a folder. `present` says which of the known copies are still there."""
    role = at.layout.roles[folder]
    if mail.marks & DELETED:
        # It has gone already, but having been in Junk makes its next arrival a rescue.
        return Plan(first_sight(folder, mail, at)) if known is None and role is Role.JUNK else None
    if known is None:
        return _unknown_arrived(folder, mail, at)
    if any(copy[:2] == (folder, mail.uid) for copy in known.copies):
        return None
    remaining = changes.without_gone(known, present)
    left = {at.layout.roles.get(copy.folder) for copy in set(known.copies) - set(remaining.copies)}
    arrival = _Arrival(mail.copy_in(folder), _is_redelivery(known, mail, left, at), left)
    awake = tuple(copy._replace(marks=copy.marks & ~DORMANT) for copy in remaining.copies)
    known = deliveries.noted(remaining._replace(copies=awake), mail.digest)
    if known.awaited == folder and not arrival.is_redelivery:
        return _our_move_done(known.with_copy(arrival.copy), at)
    by_the_user = (left and role is Role.JUNK) or (Role.TRASH in left and known.role is Role.JUNK)
    if is_uploaded(known, role) and not (arrival.is_redelivery or by_the_user):
        # If it was in Junk, a copy for Junk may be still to come.
        if known.role is Role.JUNK and role is not Role.JUNK and not left:
            return Plan(known.with_copy(arrival.copy))
        return Plan(changes.recognised(known, folder, mail, at))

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
        message = known.with_copy(arrival.copy)
        if judge:
            message = message._replace(folder=folder, role=role, filed_in="")
        plan = _followed(message, at)._replace(judge=judge)
    return plan._replace(moved_to=moved_to)


def _unknown_arrived(folder: str, mail: Fetched, at: Moment) -> Plan:
    new = is_new(mail, at)
    if at.uploading and not new:
        return Plan(changes.recognised(None, folder, mail, at))
    message = first_sight(folder, mail, at).with_copy(mail.copy_in(folder))._replace(open=new)
    if message.role is Role.JUNK and new:
        return Plan(unless_opened(message._replace(filed_in=folder), at), judge=True)
    if message.role is Role.JUNK:
        return Plan(message, (USERS_SPAM,))
    if message.role is Role.TRASH:
        return _followed(message._replace(open=new and bool(mail.marks & ENDORSED)), at)
    if message.role is Role.SORTED and not new:
        return Plan(message, (Lesson(at.layout.categories[folder]),))
    if message.role is not Role.INBOX and not new:
        # It was archived, perhaps with a few that we know: together they may be tidying.
        return Plan(message._replace(touched=at.now))
    return _followed(message, at)._replace(judge=new and message.role is Role.INBOX)


def _our_move_done(message: Tracked, at: Moment) -> Plan:
    target = message.awaited
    copies = tuple(
        copy._replace(intent=Intent.REMOVE) if copy.intent is Intent.MOVE else copy
        for copy in message.copies
    )
    done = placed(message, target, at)._replace(copies=copies, filed_in=message.filed_in)
    # Only `undo` moves mail to where it was delivered.
    if (target == INBOX) != bool(message.filed_in):
        return Plan(done, moved_to=target)
    done = done._replace(open=True, moved=at.now)
    done = unless_opened(done, at) if done.role is Role.JUNK else _followed(done, at).message
    return Plan(done, moved_to=target)


def _entered_junk(known: Tracked, arrival: _Arrival, at: Moment, *, was_elsewhere: bool) -> Plan:
    message, folder = known.with_copy(arrival.copy), arrival.copy.folder
    if arrival.is_redelivery:
        # Sieve filed it, and like the first it can be rescued.
        stays = (known.role is Role.JUNK and known.folder) or known.awaited
        return Plan(message if stays else placed(message, folder, at), judge=True)
    if known.role is Role.JUNK and not (was_elsewhere or set(arrival.left) - {Role.JUNK}):
        if at.layout.holds(known, Role.JUNK):
            return Plan(message)
        if not known.copies:
            # From one Junk folder to another, or Junk was emptied and uploaded again.
            back = message._replace(folder=folder, evidence=Evidence.NONE)
            return Plan(unless_opened(back, at))
    return Plan(placed(message.without_intents(), folder, at), (USERS_SPAM,))


def _appeared_outside_junk(known: Tracked, arrival: _Arrival, at: Moment) -> Plan:
    folder = arrival.copy.folder
    role = at.layout.roles[folder]
    message = known.with_copy(arrival.copy)
    # Some servers' "all mail" folder lists Junk and Trash too.
    if role is Role.TRASH or (role is Role.ALL and at.layout.holds(known, Role.TRASH)):
        return changes.changed(message._replace(copied_out=0), folder, {}, at)
    if arrival.is_redelivery:
        if role is Role.INBOX:
            return Plan(message._replace(filed_in=""), judge=True)
        return Plan(message)
    has_left = Role.JUNK in arrival.left
    # What stays in Junk may be another delivery, which the user has said nothing of.
    if not at.layout.holds(known, Role.JUNK) or (has_left and deliveries.are_several(known)):
        return rescued(message, folder, at)
    # It is still in Junk. Another copy's move is no rescue, nor is a copy that may be older.
    may_be_older = role is not Role.INBOX and known.since >= at.looked_at
    if not has_left and (arrival.left or role is Role.ALL or may_be_older):
        return Plan(message)
    return Plan(message._replace(copied_out=at.now, open=False))


def _taken_from_unsure(known: Tracked, arrival: _Arrival, at: Moment) -> Plan | None:
    """None for an arrival that says nothing of whether the mail is wanted."""
    folder = arrival.copy.folder
    if arrival.is_redelivery or not at.layout.is_for_wanted_mail(folder):
        return None
    message = known.with_copy(arrival.copy)
    if Role.UNSURE in arrival.left or not at.layout.holds(known, Role.UNSURE):
        return rescued(message, folder, at, USERS_HAM)
    # It is still there. As with Junk, a copy is a move only if the original soon goes.
    may_be_older = known.since >= at.looked_at and not (folder == INBOX and known.moved)
    return None if arrival.left or may_be_older else Plan(message._replace(copied_out=at.now))


def _followed(message: Tracked, at: Moment) -> Plan:
    return Plan(*outside_junk.followed(message, at.layout, at.now))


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
