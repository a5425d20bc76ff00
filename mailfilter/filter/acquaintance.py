"""What each user's wanted mail shows: whose authentication to believe, and who is known."""

from collections import Counter
from collections.abc import Collection
from itertools import chain
from typing import Final, NamedTuple

from mailfilter.config.settings import Settings
from mailfilter.filter.impersonation import KnownSenders
from mailfilter.filter.lesson import LABELS
from mailfilter.message.authentication import Server, own_servers
from mailfilter.store import ledger, senders
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head
from mailfilter.store.messages import Origin

NEWEST_LESSONS: Final = 500
RECOUNT_AFTER_CHANGES: Final = 200


class _Tally(NamedTuple):
    """Of the claims that a user's newest lessons make."""

    position: int
    ham: Counter[str]
    spam: Counter[str]
    servers: frozenset[Server]


_NO_TALLY: Final = _Tally(0, Counter(), Counter(), frozenset())


class Acquaintance:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings, self._db = settings, db
        self._tallies: dict[str, _Tally] = {}
        self._known: dict[str, tuple[int, KnownSenders]] = {}

    def named_servers(self, user: str) -> list[str]:
        own = [account.authentication_servers for account in self._settings.accounts_of(user)]
        return list(chain(self._settings.senders.authentication_servers, *own))

    def servers(
        self, user: str, head: Head | None, more_claims: Collection[str] = ()
    ) -> Collection[Server | str]:
        """Those that the settings name, or else those that the user's lessons show."""
        if named := self.named_servers(user):
            return named
        if head is None:
            # The user may have been removed.
            self.unload(user)
        tally = self._tallies.get(user, _NO_TALLY)
        if head and _is_stale(tally.position, head):
            ham, spam = (
                Counter(ledger.claims(self._db, head.id, label, NEWEST_LESSONS)) for label in LABELS
            )
            tally = self._tallies[user] = _Tally(head.position, ham, spam, own_servers(ham, spam))
        if not more_claims:
            return tally.servers
        return own_servers(tally.ham + Counter(more_claims), tally.spam)

    def known(self, user: str, head: Head | None) -> KnownSenders:
        read_at, known = self._known.get(user) or (0, KnownSenders())
        if head and _is_stale(read_at, head):
            known = KnownSenders(senders.known(self._db, user))
            self._known[user] = head.position, known
        return known

    def unload(self, user: str) -> None:
        self._tallies.pop(user, None)
        self._known.pop(user, None)

    def note_ham(self, user: str, origin: Origin) -> None:
        if (held := self._known.get(user)) and not held[1].has(origin.organisation):
            self._known.pop(user, None)


def _is_stale(read_at: int, head: Head) -> bool:
    """Both take a few milliseconds to read, which is too long to spend after every lesson."""
    return abs(head.position - read_at) > min(read_at // 8, RECOUNT_AFTER_CHANGES)
