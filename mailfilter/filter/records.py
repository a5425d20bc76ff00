"""What the store can tell of its users, lessons and history. It loads no model."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from mailfilter.errors import InputError
from mailfilter.filter.lesson import LABELS
from mailfilter.filter.loader import recipe_of
from mailfilter.filter.models import Models
from mailfilter.filter.scale import Scale, scale_for
from mailfilter.message.digest import Digest
from mailfilter.store import history, ledger, messages
from mailfilter.store.history import Entry, Outcome, Search
from mailfilter.store.ledger import Source, Task


class Summary(NamedTuple):
    """Of one user's lessons."""

    labels: Counter[str]
    sources: Counter[str]
    """Of the spam and ham."""
    categories: Counter[str]
    newest: float | None
    scale: Scale


class Records:
    def __init__(self, models: Models) -> None:
        self._db, self._kind = models.db, models.settings.model.kind
        self._own_servers = models.own_servers

    def users(self) -> list[str]:
        return list(dict.fromkeys(user for user, _ in ledger.models(self._db)))

    def summary(self, user: str) -> Summary:
        db = self._db
        labels, sources, categories, certain = (Counter[str]() for _ in range(4))
        with db.reading():
            spam, sorting = (ledger.tally(db, user, task) for task in Task)
            head, recipe = ledger.read_head(db, user, Task.SPAM), recipe_of(self._kind)
            ham_margins, spam_margins = (
                np.array(ledger.margins(db, head.id, recipe, label) if head else [])
                for label in LABELS
            )
        for label, source, lessons, _ in spam:
            labels[label] += lessons
            sources[source] += lessons
            certain[label] += lessons * (source != Source.UNLABELLED)
        for label, _, lessons, _ in sorting:
            categories[label] += lessons
        newest = max((tally.newest for tally in spam + sorting), default=None)
        scale = scale_for(self._kind, certain, -ham_margins, spam_margins)
        return Summary(labels, sources, categories, newest, scale)

    def authentication_servers(self, user: str) -> tuple[list[str], bool]:
        """Whose results are believed, and whether the settings say so."""
        servers = self._own_servers.of(user, ledger.read_head(self._db, user, Task.SPAM))
        names = {server if isinstance(server, str) else server.name for server in servers}
        return sorted(names), bool(self._own_servers.named(user))

    def history(self, wanted: Search) -> list[Entry]:
        return history.entries(self._db, wanted)

    def entry(self, number: int) -> Entry:
        if (entry := history.entry(self._db, number)) is None:
            raise InputError(f"history has no entry {number}")
        return entry

    def excerpt(self, entry: Entry) -> Digest | None:
        return messages.digest_of(self._db, entry.message)

    def outcomes(self, user: str, since: float) -> list[Outcome]:
        with self._db.reading():
            return history.outcomes(self._db, user, since)
