"""Whether the From address is genuine, by what the user's own server found. Pure.

Anyone can write an Authentication-Results header, under any server's name. So each message makes a
`claim` of who wrote its topmost one and where, `own_servers` finds the claims that most of the
user's mail agrees on, and `authenticate` believes only headers that fit those.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final, Literal, NamedTuple

from mailfilter.message.domains import organisation
from mailfilter.message.route import Place, PlacedReport, Route, route_of
from mailfilter.message.trace import Result

if TYPE_CHECKING:
    from mailfilter.message.digest import Digest

Authentication = Literal["pass", "fail", "none"]

# A server is learned from no fewer, since so few could all be one sender's forgeries.
MIN_MESSAGES: Final = 4
# A server is taken to write in a place if this share of its headers stand there or lower.
MIN_SHARE_OF_PLACE: Final = 0.2

_METHODS: Final = frozenset({"dkim", "spf", "dmarc"})
_DOMAIN_PROPERTIES: Final = {
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom", "smtp.mail"),
    "dmarc": ("header.from",),
}


class Server(NamedTuple):
    """One whose Authentication-Results are believed."""

    name: str
    """The organisation of the name that it writes in them."""
    receiver: str = ""
    """The organisation at the border of the mail that it checks, if that is known."""
    lowest: Place = Place.BELOW
    """A header with its name that stands lower is not its own."""


class Findings(NamedTuple):
    overall: Authentication = "none"
    """For the From address: DMARC's result, or else a pass for its organisation's signature."""
    dkim: str = "none"
    """This and the next two are the server's own words, like `softfail`, for whatever domain."""
    spf: str = "none"
    dmarc: str = "none"
    signers: tuple[str, ...] = ()
    """The domains whose signatures passed."""
    is_checked: bool = False
    """A server that is believed looked at it, so the lack of a pass means something."""


def claim(digest: "Digest") -> str:
    """`RECEIVER WRITER PLACE` of the topmost results, or else just `RECEIVER`.

    Mail without results must be counted too, or one forged header would be a majority.
    """
    route = route_of(digest.trace, digest.authentication_results)
    if route.reports:
        name, place = route.reports[0][:2]
        # Some servers append their results. Anything else that far down is an earlier server's.
        if name and (place is not Place.BELOW or name == route.receiver):
            return f"{route.receiver} {name} {place.name.lower()}"
    return route.receiver


def as_claimed(digest: "Digest") -> tuple[str, Findings]:
    """The server that the message names on top, and its results, believed or not."""
    _, *writer = claim(digest).split(" ")
    return (writer[0], authenticate(digest, writer[:1])) if writer else ("", Findings())


def own_servers(ham: Mapping[str, int], spam: Mapping[str, int] = {}) -> frozenset[Server]:
    """For each receiver, the server that wrote on top in most of its mail. There may be none.

    A flood of spam could vote its own header in, so spam counts only at a receiver that has
    brought next to no ham, as just after a move to a new server.
    """
    known = _by_receiver(ham)
    tally = Counter(ham) + Counter(
        {key: count for key, count in spam.items() if known[key.split(" ")[0]] < MIN_MESSAGES}
    )
    totals = _by_receiver(tally)
    places: defaultdict[tuple[str, str], Counter[Place]] = defaultdict(Counter)
    for key, count in tally.items():
        receiver, *writer = key.split(" ")
        if writer:
            places[receiver, writer[0]][Place[writer[1].upper()]] += count
    return frozenset(
        Server(name, receiver, _lowest_usual(counts))
        for (receiver, name), counts in places.items()
        if totals[receiver] >= MIN_MESSAGES and 2 * counts.total() > totals[receiver]
    )


def authenticate(digest: "Digest", servers: Collection[Server | str] = ()) -> Findings:
    """`servers` come from `own_servers`, or are names from the settings.

    With none that receives this message, the topmost header's server is believed on a failure, and
    on a pass only where no sender could have written it.
    """
    if not (servers or digest.authentication_results or "results " in digest.trace):
        return Findings()
    route = route_of(digest.trace, digest.authentication_results)
    if trusted := _lowest_places(servers, route.receiver):
        named = [r for r in route.reports if r.writer in trusted]
        credible = [r for r in named if route.is_no_lower(r, trusted[r.writer])]
    else:
        top = [r.writer for r in route.reports[:1] if route.is_no_lower(r, Place.BESIDE)]
        named = [r for r in route.reports if r.writer in top]
        # The milter's inference holds only on a server that is known to write results.
        credible = [r for r in named if r.place is Place.ABOVE and not route.is_inferred]
    sender = organisation(digest.sender_domain)
    results = _believed(credible, route, sender)
    results += _failures(named, credible, results)
    return _findings(results, sender, is_checked=bool(trusted or credible))


def _lowest_places(servers: Collection[Server | str], receiver: str) -> dict[str, Place]:
    """By name, for the servers at this receiver. Those at another count for nothing here."""
    known = [Server(organisation(s)) if isinstance(s, str) else s for s in servers]
    own = [server for server in known if server.receiver == receiver]
    own = own or [server for server in known if not (server.receiver and receiver)]
    return {server.name: server.lowest for server in sorted(own)}


def _by_receiver(tally: Mapping[str, int]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for key, count in tally.items():
        totals[key.split(" ")[0]] += count
    return totals


def _lowest_usual(counts: Counter[Place]) -> Place:
    enough = MIN_SHARE_OF_PLACE * counts.total()
    return max(p for p in Place if sum(n for other, n in counts.items() if other >= p) >= enough)


def _believed(reports: Sequence[PlacedReport], route: Route, sender: str) -> list[Result]:
    """The server's results, up to the first header that may be a sender's under the same name."""
    believed: list[Result] = []
    for report in reports:
        results = [result for result in report.results if result.method in _METHODS]
        if report.place is not Place.ABOVE and report is not reports[0]:
            if report.hops_above != reports[0].hops_above:
                break
            if believed and not _continues(believed, results, sender):
                break
            if believed and route.is_below_border(report):
                # A signature that nothing above vouches for is just what a forger would add.
                results = [x for x in results if x.method != "dkim" or _vouches(believed, sender)]
        # Mail that passed the server twice has two results, of which the upper is the later.
        had = {result.method for result in believed} - {"dkim"}
        believed += [result for result in results if result.method not in had]
    return believed


def _failures(
    named: Iterable[PlacedReport], credible: Iterable[PlacedReport], believed: Sequence[Result]
) -> list[Result]:
    """These count even in a header that may be forged, since they harm only the forger."""
    # What stands above the border has the last word.
    settled = {x.method for r in credible if r.place is Place.ABOVE for x in r.results}
    settled |= {result.method for result in believed} - {"dmarc"}
    results = (result for report in named for result in report.results)
    return [x for x in results if x.outcome == "fail" and x.method not in settled]


def _continues(above: Sequence[Result], results: Sequence[Result], sender: str) -> bool:
    """Whether one server could have written `results` after `above`.

    It reports on each method once, and passes DMARC only on the strength of another method.
    """
    if {result.method for result in above} & {result.method for result in results}:
        return False
    passes_dmarc = any(result[:2] == ("dmarc", "pass") for result in results)
    return not passes_dmarc or _vouches(above, sender)


def _vouches(results: Iterable[Result], sender: str) -> bool:
    """One of them is a pass for the sender's organisation, or names no domain."""
    return any(x.outcome == "pass" and organisation(_domain(x)) in (sender, "") for x in results)


def _domain(result: Result) -> str:
    values = map(result.properties.get, _DOMAIN_PROPERTIES.get(result.method, ()))
    return next(filter(None, values), "").rpartition("@")[2].strip("<>")


def _findings(results: Sequence[Result], sender: str, *, is_checked: bool) -> Findings:
    dkim, spf, dmarc = ([x for x in results if x.method == m] for m in ("dkim", "spf", "dmarc"))
    signers = [_domain(result) for result in dkim if result.outcome == "pass"]
    # A broken signature counts as none (RFC 6376, 6.1): relays break them, and forgers omit them.
    overall: Authentication = "none"
    if any(result.outcome == "fail" for result in dmarc):
        overall = "fail"
    elif sender and (_vouches(dmarc, sender) or sender in map(organisation, signers)):
        overall = "pass"
    return Findings(
        overall,
        _outcome(dkim, "pass"),
        _outcome(spf, "pass"),
        _outcome(dmarc, "fail"),
        tuple(dict.fromkeys(filter(None, signers))),
        is_checked,
    )


def _outcome(results: Sequence[Result], decisive: str) -> str:
    outcomes = [result.outcome for result in results]
    return decisive if decisive in outcomes else next(iter(outcomes), "none")[:20]
