"""Whose Authentication-Results each user can believe."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Final

from mailfilter.config.settings import Settings
from mailfilter.message.authentication import Server, own_servers
from mailfilter.store import ledger
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head

# Only wanted mail counts, or a flood of spam could vote its own header in.
NEWEST_HAM: Final = 500
RECOUNT_AFTER_CHANGES: Final = 100


class OwnServers:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings, self._db = settings, db
        self._tallies: dict[str, tuple[int, Counter[str]]] = {}

    def named(self, user: str) -> list[str]:
        own = [account.authentication_servers for account in self._settings.accounts_of(user)]
        return list(chain(self._settings.senders.authentication_servers, *own))

    def of(
        self, user: str, head: Head | None, more_claims: Iterable[str] = ()
    ) -> Collection[Server | str]:
        """Those that the settings name, or else those that the user's ham shows."""
        if named := self.named(user):
            return named
        counted_at, tally = self._tallies.get(user, (0, Counter()))
        if head and abs(head.position - counted_at) > min(counted_at // 8, RECOUNT_AFTER_CHANGES):
            tally = Counter(ledger.claims(self._db, head.id, NEWEST_HAM))
            self._tallies[user] = head.position, tally
        return own_servers(tally + Counter(more_claims))
