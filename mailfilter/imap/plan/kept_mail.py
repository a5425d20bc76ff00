"""Work out what became of mail that the user did not correct, and what that teaches. Pure."""

from collections.abc import Sequence
from typing import Final

from mailfilter.filter import Lesson, Source
from mailfilter.filter.kept import Fate, Past, lesson_from
from mailfilter.imap.plan.changes import Plan
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.folders import Role
from mailfilter.tracking import SEEN, Evidence, Tracked

TIDYING_MESSAGES: Final = 50

_FATES: Final = {Evidence.READ: Fate.READ, Evidence.TRASHED: Fate.TRASHED}


def after_burst(touched: Sequence[Tracked]) -> list[Tracked]:
    """All that the user touched without a pause. Much at once is tidying, which shows nothing."""
    tidying = sum(message.role is not Role.JUNK for message in touched) > TIDYING_MESSAGES
    return [
        message._replace(
            touched=0, open=message.open and (message.role is Role.JUNK or not tidying)
        )
        for message in touched
    ]


def settled(message: Tracked, past: Past | None, layout: Layout) -> Plan:
    """For an open message whose evidence is final, or that has stayed for the settling time."""
    closed = message._replace(open=False)
    held = [copy for copy in message.copies if layout.roles.get(copy.folder) is not Role.TRASH]
    fate = (
        Fate.LEFT_IN_JUNK
        if message.role is Role.JUNK
        else _FATES.get(message.evidence, Fate.ENDORSED)
    )
    stays = fate in (Fate.READ, Fate.ENDORSED)
    if past is None or (stays and not held):
        return Plan(closed)
    lesson = lesson_from(fate, past)
    if fate is Fate.READ and not (lesson and any(copy.marks & SEEN for copy in held)):
        # It stays open: answering, flagging or archiving it would still count.
        return Plan(message._replace(evidence=Evidence.NONE))
    if lesson and stays and (category := layout.categories.get(message.folder)):
        return Plan(closed, (lesson, Lesson(category, Source.KEPT)))
    return Plan(closed, (lesson,) if lesson else ())
