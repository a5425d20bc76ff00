"""Work out what became of mail that the user did not correct, and what that teaches. Pure."""

from collections.abc import Sequence

from mailfilter.filter import Lesson, Source
from mailfilter.filter.kept import Fate, Past, lesson_from
from mailfilter.imap.plan.bursts import MANY_AT_ONCE
from mailfilter.imap.plan.changes import Plan
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.folders import Role
from mailfilter.tracking import SEEN, Evidence, Tracked


def after_burst(touched: Sequence[Tracked]) -> list[Tracked]:
    """Close a run of mail that the user touched without a pause. A long one is only tidying."""
    tidying = sum(one.role not in (Role.JUNK, Role.TRASH) for one in touched) > MANY_AT_ONCE
    return [
        message._replace(
            touched=0,
            tidied=tidying and message.evidence in (Evidence.READ, Evidence.KEPT),
            read_alone=message.read_alone or (message.evidence is Evidence.READ and not tidying),
        )
        for message in touched
    ]


def settled(message: Tracked, past: Past | None, layout: Layout) -> Plan:
    """The lesson of a message whose evidence is final, or that stayed for the settling time."""
    closed = message._replace(open=False)
    if past is None:
        return Plan(closed)
    if message.role is Role.JUNK:
        lesson = lesson_from(Fate.FILED_IN_JUNK if message.filed_in else Fate.LEFT_IN_JUNK, past)
        return Plan(closed, (lesson,) if lesson else ())
    held = [copy for copy in message.copies if layout.roles.get(copy.folder) is not Role.TRASH]
    if message.evidence is Evidence.ANSWERED:
        fate = Fate.ENDORSED
    elif not held or message.evidence not in (Evidence.READ, Evidence.KEPT):
        return Plan(closed)
    elif message.tidied:
        fate = Fate.TIDIED
    else:
        fate = Fate.READ if message.evidence is Evidence.READ else Fate.ENDORSED
    unread_again = message.evidence is Evidence.READ and not any(c.marks & SEEN for c in held)
    if unread_again or not (lesson := lesson_from(fate, past)):
        if message.tidied and message.read_alone:
            return Plan(message._replace(evidence=Evidence.READ, tidied=False))
        # It stays open: answering, flagging or archiving it would still count.
        return Plan(message._replace(evidence=Evidence.NONE))
    if held and (category := layout.categories.get(message.folder)):
        return Plan(closed, (lesson, Lesson(category, Source.KEPT)))
    return Plan(closed, (lesson,))
