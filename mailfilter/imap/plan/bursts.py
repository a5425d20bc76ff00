"""When much mail goes into Junk at once, tell a decision from a slip or an upload. Pure."""

from typing import Final

from mailfilter.tracking import Burst

MANY_AT_ONCE: Final = 50
# A client moves a large selection in several commands.
PAUSE_SECONDS: Final = 10.0


def joined(latest: Burst | None, more: Burst) -> Burst:
    """The burst that one step's moves into Junk belong to."""
    if latest is None or latest.returned or more.began - latest.last > PAUSE_SECONDS:
        return more
    return latest._replace(
        last=more.last,
        size=latest.size + more.size,
        seen=latest.seen + more.seen,
        strangers=latest.strangers + more.strangers,
    )


def was_an_upload(burst: Burst, unknown_at_most: int) -> bool:
    """More unknown mail came to Junk than the other folders can have held."""
    return burst.strangers > max(MANY_AT_ONCE, unknown_at_most)


def was_a_slip(burst: Burst) -> bool:
    """A few that come back out of many are rescues: the user meant the rest."""
    return burst.size > MANY_AT_ONCE and burst.returned > min(MANY_AT_ONCE, burst.seen // 2)
