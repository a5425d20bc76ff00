"""What each user's wanted mail shows: whose authentication to believe, and who is known."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Final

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


class Acquaintance:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings, self._db = settings, db
        self._tallies: dict[str, tuple[int, Counter[str], Counter[str]]] = {}
        self._known: dict[str, tuple[int, KnownSenders]] = {}

    def named_servers(self, user: str) -> list[str]:
        own = [account.authentication_servers for account in self._settings.accounts_of(user)]
        return list(chain(self._settings.senders.authentication_servers, *own))

    def servers(
        self, user: str, head: Head | None, more_claims: Iterable[str] = ()
    ) -> Collection[Server | str]:
        """Those that the settings name, or else those that the user's lessons show."""
        if named := self.named_servers(user):
            return named
        if head is None:
            # The user may have been removed.
            self._tallies.pop(user, None)
            self._known.pop(user, None)
        counted_at, ham, spam = self._tallies.get(user, (0, Counter(), Counter()))
        if head and _is_stale(counted_at, head):
            ham, spam = (
                Counter(ledger.claims(self._db, head.id, label, NEWEST_LESSONS)) for label in LABELS
            )
            self._tallies[user] = head.position, ham, spam
        return own_servers(ham + Counter(more_claims), spam)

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
