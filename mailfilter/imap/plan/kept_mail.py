"""Infer lessons from mail that the user keeps where it is. Pure."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from mailfilter.filter import Lesson
from mailfilter.filter.verdict import may_teach_itself
from mailfilter.imap.plan.changes import Plan
from mailfilter.imap.plan.roles import Layout
from mailfilter.message.folders import Role
from mailfilter.store.ledger import Source
from mailfilter.tracking import SEEN, Evidence, Tracked

TIDYING_MESSAGES: Final = 50


class Facts(NamedTuple):
    """What the store knows that bears on an inferred lesson."""

    verdict: str | None
    """By a ready model."""
    points: float | None
    protected: bool
    trusted: bool
    """The sender passes DMARC, is seen often and was never junked."""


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
