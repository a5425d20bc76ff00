"""What mail teaches by staying where it is. Pure, and the same for the daemon and `evaluate`."""

from enum import Enum, auto
from typing import Final, NamedTuple

from mailfilter.filter.lesson import Lesson
from mailfilter.store.ledger import Source
from mailfilter.store.sightings import Record
from mailfilter.units import DAY

# Many users never open Junk, so a doubtful verdict of our own would only confirm itself.
SURE_POINTS: Final = 7.0
# Spammers seldom keep an address for a month without one message being junked.
REGULAR_MESSAGES: Final = 3
REGULAR_SECONDS: Final = 28 * DAY
# With fewer ham lessons a model calls nothing ham, so tidying could never teach it the first.
HAM_TO_KNOW_HAM: Final = 20

KEPT_HAM: Final = Lesson("ham", Source.KEPT)
KEPT_SPAM: Final = Lesson("spam", Source.KEPT)


class Fate(Enum):
    LEFT_IN_JUNK = auto()
    """We moved it there, and it stayed unread or was deleted unread."""
    FILED_IN_JUNK = auto()
    """The same, but the server put it there."""
    READ = auto()
    """Read, and left in an ordinary folder for the settling time."""
    ENDORSED = auto()
    """Answered, flagged, or read and archived."""
    TIDIED = auto()
    """Marked read or archived with many others."""


class Past(NamedTuple):
    """What the store knows that bears on an inferred lesson."""

    verdict: str | None = None
    """The last verdict that a ready model gave it."""
    points: float | None = None
    protected: bool = False
    verdict_now: str | None = None
    """By today's model, ready or not."""
    ready_now: bool = False
    ham_lessons: int = 0


def lesson_from(fate: Fate, past: Past) -> Lesson | None:
    if fate in (Fate.LEFT_IN_JUNK, Fate.FILED_IN_JUNK):
        seems_ham = past.verdict == "ham" or (past.ready_now and past.verdict_now == "ham")
        doubtful = past.verdict == "spam" and (past.points or 0) < SURE_POINTS
        if past.protected or seems_ham or (doubtful and fate is Fate.LEFT_IN_JUNK):
            return None
        return KEPT_SPAM
    wanted = {
        Fate.READ: past.verdict != "spam",
        Fate.ENDORSED: True,
        Fate.TIDIED: _was_taken_for_ham(past),
    }[fate]
    return KEPT_HAM if wanted else None


def is_regular(sender: Record) -> bool:
    enough = sender.messages >= REGULAR_MESSAGES and sender.span >= REGULAR_SECONDS
    return enough and not sender.barred


def _was_taken_for_ham(past: Past) -> bool:
    if past.verdict:
        return past.verdict == "ham"
    cannot_tell = not past.ready_now and past.ham_lessons < HAM_TO_KNOW_HAM
    return past.verdict_now == "ham" or (past.verdict_now == "unsure" and cannot_tell)
