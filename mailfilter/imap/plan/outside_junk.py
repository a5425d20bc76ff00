"""Follow a message that is outside Junk to where it now is, and note what that shows. Pure."""

from typing import Final

from mailfilter.filter import Lesson
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.folders import Role
from mailfilter.tracking import ENDORSED, SEEN, Evidence, Tracked

# People open unsure mail to see what it is, and leave the spam among it lying there.
_SHOWING_NOTHING: Final = (Role.TRASH, Role.UNSURE)


def followed(message: Tracked, layout: Layout, now: float) -> tuple[Tracked, tuple[Lesson, ...]]:
    roles, categories = layout.roles, layout.categories
    lessons: tuple[Lesson, ...] = ()
    trashed = [copy for copy in message.copies if roles.get(copy.folder) is Role.TRASH]
    elsewhere = [copy for copy in message.copies if roles.get(copy.folder) not in (Role.JUNK, None)]
    # Gmail shows a deletion as an archiving until Trash has been looked at.
    has_left = not message.has_copy_in(message.folder) or (trashed and message.role is Role.ALL)
    if has_left and elsewhere and message.folder and not message.awaited:
        sortable = [copy for copy in elsewhere if copy.folder in categories]
        copy = (trashed or sortable or elsewhere)[-1]
        role = roles[copy.folder]
        if role in _SHOWING_NOTHING:
            message = _with_evidence(message, Evidence.NONE, now)
        elif message.role is Role.INBOX and role is not Role.INBOX:
            # Even if it shows nothing itself, it counts towards tidying.
            message = message._replace(touched=now)
            if copy.marks & SEEN:
                message = _with_evidence(message, Evidence.KEPT, now)
        if role is Role.SORTED or (role is Role.INBOX and message.role is Role.SORTED):
            lessons = (Lesson(categories[copy.folder]),)
            message = message._replace(since=now)
        message = message._replace(folder=copy.folder, role=role, moved=0, filed_in="")
    marks = [copy.marks for copy in elsewhere]
    if any(mark & ENDORSED for mark in marks):
        message = _with_evidence(message, Evidence.ANSWERED, now)
    elif message.role not in _SHOWING_NOTHING and any(mark & SEEN for mark in marks):
        # We may see it leave the inbox a moment before we see that its other copy is read.
        just_archived = message.touched and message.inbox_uid and message.role is not Role.INBOX
        if message.evidence in (Evidence.NONE, Evidence.TRASHED):
            message = _with_evidence(
                message, Evidence.KEPT if just_archived else Evidence.READ, now
            )
    return message, lessons


def _with_evidence(message: Tracked, evidence: Evidence, now: float) -> Tracked:
    if not message.open or message.evidence in (evidence, Evidence.ANSWERED):
        return message
    return message._replace(evidence=evidence, touched=now if evidence else 0)
