"""Where a message came in from outside, and where each Authentication-Results stands to that.

The *border* is the topmost Received line for a hop from outside. Servers add their headers on top,
so all above the border was written on the user's side. Pure.
"""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from mailfilter.message.domains import organisation
from mailfilter.message.trace import Report, Result, read_trace, write_trace


class Place(IntEnum):
    """Where a header stands to the border."""

    ABOVE = 0
    """No sender can write here."""
    BESIDE = 1
    """Above every other server's Received line. A sender's own headers start here too."""
    BELOW = 2


class PlacedReport(NamedTuple):
    writer: str
    """The organisation of the server that it names."""
    place: Place
    results: list[Result]
    hops_above: int


class Route:
    def __init__(self, trace: str) -> None:
        self._hops, reports = read_trace(trace)
        outside = (number for number, hop in enumerate(self._hops) if hop.is_from_outside)
        self._border = next(outside, None)
        border = None if self._border is None else self._hops[self._border]
        self.receiver = organisation(border.receiver) if border else ""
        """The organisation that took the message in, if that is known."""
        self.is_inferred = bool(border and border.is_inferred)
        """The milter wrote the border, where it takes the real one to stand."""
        self.reports = list(map(self._placed, reports))

    def is_no_lower(self, report: PlacedReport, than: Place) -> bool:
        """With no border, any place will do."""
        return self._border is None or report.place <= than

    def is_below_border(self, report: PlacedReport) -> bool:
        return self._border is not None and report.hops_above > self._border

    def _placed(self, report: Report) -> PlacedReport:
        writer = organisation(report.server)
        if self._border is None:
            place = Place.BESIDE
        elif report.hops_above <= self._border:
            place = Place.ABOVE
        else:
            between = self._hops[self._border + 1 : report.hops_above]
            passed = {organisation(hop.receiver) for hop in between}
            place = Place.BESIDE if passed <= {self.receiver, writer} else Place.BELOW
        return PlacedReport(writer, place, report.results, report.hops_above)


# The features, the rules and the store each ask about a message, at most a few batches apart.
@lru_cache(maxsize=128)
def route_of(trace: str, topmost_results: str) -> Route:
    # Release 0.1 kept only the topmost header, and not where it stood.
    if topmost_results and not trace:
        trace = write_trace([("authentication-results", topmost_results)])
    return Route(trace)
