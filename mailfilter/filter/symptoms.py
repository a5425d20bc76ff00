"""Whether a user's verdicts show that something has gone wrong. Pure."""

import math
from typing import Final

from mailfilter.filter.scale import Rate
from mailfilter.store.health import Verdicts
from mailfilter.units import DAY

# Longer than a holiday, in which mail is neither read nor archived.
NO_HAM_DAYS: Final = 30
# With less mail let through, there may have been nothing to learn from.
NO_HAM_MESSAGES: Final = 30

# Recent mail is the last day's. On a quiet account it reaches further back, to hold enough.
RECENT_SECONDS: Final = DAY
LONGEST_RECENT_SECONDS: Final = 7 * DAY
RECENT_MESSAGES: Final = 20
USUAL_SECONDS: Final = 28 * DAY
# A whole week has its weekend, and a model's first days of quick gains are mostly past.
SHORTEST_USUAL_SECONDS: Final = 7 * DAY
USUAL_MESSAGES: Final = 30
# The share must rise by this much, beyond the uncertainty of both figures.
RISE: Final = 0.1
# On a Sunday the share rises because wanted mail stays away. So the number junked must rise too:
# by this factor, and by this many standard deviations of mail that comes at random.
MORE_JUNKED: Final = 1.5
DEVIATIONS: Final = 4.0
FEWEST_JUNKED: Final = 10


def is_starved_of_ham(lately: Verdicts) -> bool:
    """`lately` covers `NO_HAM_DAYS` in which no ham was learned."""
    return lately.judged - lately.spam >= NO_HAM_MESSAGES


def recent_start(now: float, enough_since: float | None) -> float:
    """`enough_since` is the time from which `RECENT_MESSAGES` have been judged."""
    return max(min(now - RECENT_SECONDS, enough_since or 0), now - LONGEST_RECENT_SECONDS)


def has_jumped(usual: Verdicts, recent: Verdicts, start: float, now: float) -> bool:
    """`usual` ends, and `recent` begins, at `start`."""
    usual_seconds = start - usual.first
    if usual.judged < USUAL_MESSAGES or usual_seconds < SHORTEST_USUAL_SECONDS:
        return False
    expected = usual.spam * (now - start) / usual_seconds
    many = max(FEWEST_JUNKED, MORE_JUNKED * expected, expected + DEVIATIONS * math.sqrt(expected))
    before, after = (Rate.of(one.spam, one.judged) for one in (usual, recent))
    return recent.spam >= many and after.lowest >= before.highest + RISE
