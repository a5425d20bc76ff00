"""What mail teaches by staying where it is. Pure, and the same for the daemon and `evaluate`."""

from enum import Enum, auto
from typing import Final, NamedTuple

from mailfilter.filter.lesson import Lesson
from mailfilter.store.ledger import Source

# Many users never open Junk, so a doubtful verdict of our own would only confirm itself.
SURE_POINTS: Final = 7.0
SEEN_OFTEN: Final = 4


class Fate(Enum):
    LEFT_IN_JUNK = auto()
    """Or deleted from there."""
    READ = auto()
    """And left in an ordinary folder for the settling time."""
    ENDORSED = auto()
    """Answered, flagged or archived."""
    TRASHED = auto()
    """Read, then deleted from the inbox."""


class Past(NamedTuple):
    """What the store knows that bears on an inferred lesson."""

    verdict: str | None = None
    """By a ready model."""
    points: float | None = None
    protected: bool = False
    trusted: bool = False
    """The sender is authenticated, is `SEEN_OFTEN` and was never junked."""


def lesson_from(fate: Fate, past: Past) -> Lesson | None:
    if fate is Fate.LEFT_IN_JUNK:
        doubtful = past.verdict == "spam" and (past.points or 0) < SURE_POINTS
        return None if doubtful or past.protected else Lesson("spam", Source.KEPT)
    wanted = {
        Fate.READ: past.verdict not in ("spam", "unsure"),
        Fate.ENDORSED: True,
        Fate.TRASHED: past.trusted and past.verdict != "spam",
    }[fate]
    return Lesson("ham", Source.KEPT) if wanted else None
