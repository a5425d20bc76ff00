"""The Received and Authentication-Results headers of a message, in their order."""

import re
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

MAX_HOPS: Final = 20
MAX_REPORTS: Final = 20
RECEIVED_CHARS: Final = 1000
REPORT_CHARS: Final = 8000
TRACE_CHARS: Final = 8000

# Microsoft's servers alone leave out their name.
UNNAMED_SERVER: Final = "outlook.com"
# After the receiver in a Received line that the milter wrote, since it is not shown the real one.
BY_MILTER: Final = "(milter)"

_RECEIVER: Final = re.compile(r"by(?<!\Sby)(?<!from by)\s++([\w.-]++)")
_IP_ADDRESS: Final = re.compile(
    r"[\[(\s](?:ipv6:)?(\d{1,3}+(?:\.\d{1,3}+){3}+|[0-9a-f]{0,4}+(?::[0-9a-f.]*+){2,7}+)[\])\s:]"
)
_PRIVATE: Final = re.compile(
    r"(?:::ffff:)?(?:10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.)|::1$|f[cd]..:|fe80:"
)
_PIECE: Final = re.compile(r'"(?:[^"\\]++|\\.)*+"|\\.|[()]|[^"()\\]++')
_PLAIN_VALUE: Final = re.compile(r'"[\w.@+-]*"')
_ASSIGNMENT: Final = re.compile(r"(?<!\S)([\w.-]++)(?:/\d++)? ?= ?(\S*+)")


class Hop(NamedTuple):
    """One Received header."""

    receiver: str
    is_from_outside: bool
    is_inferred: bool = False
    """From outside, and placed among the results by the milter."""


class Result(NamedTuple):
    """Such as `dkim=pass header.d=shop.example`."""

    method: str
    outcome: str
    properties: dict[str, str]


class Report(NamedTuple):
    """One Authentication-Results header (RFC 8601)."""

    server: str
    results: list[Result]
    hops_above: int
    """How many Received headers stand above it."""


def write_trace(headers: Iterable[tuple[str, str]]) -> str:
    """A line for each: `inside HOST`, `outside HOST`, `inferred HOST` or `results VALUE`."""
    lines, hops, reports = [], 0, 0
    for name, value in headers:
        if name == "received" and (hops := hops + 1) <= MAX_HOPS:
            lines.append(_hop_line(value[:RECEIVED_CHARS].lower()))
        elif name == "authentication-results" and (reports := reports + 1) <= MAX_REPORTS:
            lines.append(f"results {_without_comments(value[:REPORT_CHARS].lower())}")
    return "\n".join(lines)[:TRACE_CHARS]


def read_trace(trace: str) -> tuple[list[Hop], list[Report]]:
    hops: list[Hop] = []
    reports = []
    for line in trace.split("\n") if trace else ():
        kind, _, value = line.partition(" ")
        if kind == "results":
            reports.append(_report(value, len(hops)))
        else:
            hops.append(Hop(value, kind != "inside", kind == "inferred"))
    return hops, reports


def _hop_line(received: str) -> str:
    """A hop is inside only by what the receiver saw, never by the name that the sender gave."""
    by = _RECEIVER.search(received)
    origin = received[: by.start()] if by else received
    if not origin.lstrip().startswith("from"):
        is_inside = True
    elif addresses := _IP_ADDRESS.findall(origin):
        is_inside = all(map(_PRIVATE.match, addresses))
    else:
        is_inside = "with lmtp" in received or "with local" in received
    outside = "inferred" if by and received[by.end() :].strip() == BY_MILTER else "outside"
    return f"{'inside' if is_inside else outside} {by[1][-100:] if by else ''}"


def _without_comments(value: str) -> str:
    """Senders choose what comments and quoted strings say, so those must never read as results."""
    kept, depth = [], 0
    for piece in _PIECE.findall(value):
        if piece in "()":
            depth = max(0, depth + (1 if piece == "(" else -1))
            kept.append(" ")
        elif not depth and piece[0] not in '"\\':
            kept.append(piece)
        elif not depth:
            kept.append(piece[1:-1] if _PLAIN_VALUE.fullmatch(piece) else "_")
    return " ".join("".join(kept).split())


def _report(value: str, hops_above: int) -> Report:
    first, *rest = value.split(";")
    if "=" in first:
        return Report(UNNAMED_SERVER, list(_results([first, *rest])), hops_above)
    # A version may follow the name, and some servers add a queue id after a slash.
    return Report(first.partition(" ")[0].partition("/")[0], list(_results(rest)), hops_above)


def _results(clauses: Iterable[str]) -> Iterator[Result]:
    for clause in clauses:
        if pairs := _ASSIGNMENT.findall(clause):
            (method, outcome), *properties = pairs
            yield Result(method, outcome, dict(reversed(properties)))
