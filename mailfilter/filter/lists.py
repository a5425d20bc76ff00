"""Each user's allow and block lists: the settings' entries, and those made by command.

Contract: nothing is cached, so an entry holds in every process from the moment that it is made.
It outranks the same entry on the other list in the settings, being the user's own word.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mailfilter.config.settings import without_tag
from mailfilter.errors import InputError
from mailfilter.filter.models import Models
from mailfilter.filter.rules import SenderLists, entries_covering
from mailfilter.message.digest import Digest
from mailfilter.message.pasted import listed_form
from mailfilter.store import lists
from mailfilter.store.database import Database
from mailfilter.store.lists import ListName

__all__ = ["ListName", "Listed", "Lists", "with_stored"]


class Listed(NamedTuple):
    entry: str
    time: float | None = None
    """When a command made it."""
    setting: str | None = None
    """Or else where the settings have it."""
    overruled: bool = False
    """A command has put it on the other list."""


class Lists:
    """Entries are as `mailfilter.message.pasted.list_entries` gives them."""

    def __init__(self, models: Models) -> None:
        self._db, self._settings, self._clock = models.db, models.settings, models.clock

    def entries(self, user: str, name: ListName) -> list[Listed]:
        written = list(self._in_settings(user, name))
        stored = lists.among(self._db, user, (entry for entry, _ in written))
        made = [Listed(*one) for one in lists.of_user(self._db, user, name).items()]
        return made + [
            Listed(entry, None, key, stored.get(entry, name) != name) for entry, key in written
        ]

    def add(self, user: str, name: ListName, entries: Sequence[str]) -> dict[str, ListName]:
        """Returns the list that commands had put each on before, if any."""
        own = {a for account in self._settings.accounts_of(user) for a in account.addresses}
        for entry in entries:
            if name == "allow" and {entry, without_tag(entry, self._settings.delimiters)} & own:
                raise InputError(
                    f"{entry} is your own address: spam forges it, so it cannot be allowed"
                )
        with self._db.writing():
            before = lists.among(self._db, user, entries)
            for entry in entries:
                if before.get(entry) != name:
                    lists.put(self._db, user, entry, name, self._clock())
        return before

    def remove(self, user: str, name: ListName, entries: Sequence[str]) -> dict[str, str]:
        """Remove all of them, or none. Returns where the settings still have any."""
        written = dict(self._in_settings(user, name))
        with self._db.writing():
            stored = lists.among(self._db, user, entries)
            for entry in entries:
                if stored.get(entry) != name:
                    raise InputError(
                        f"{entry} is in the settings: take it out of {written[entry]}, and reload"
                        if entry in written
                        else f"{entry} is not on the {name} list of {user}"
                    )
                lists.remove(self._db, user, entry)
        return {entry: written[entry] for entry in entries if entry in written}

    def _in_settings(self, user: str, name: ListName) -> Iterator[tuple[str, str]]:
        for entry in getattr(self._settings.senders, name):
            yield listed_form(entry), f"senders.{name}"
        for account in self._settings.accounts_of(user):
            for entry in getattr(account, name):
                yield listed_form(entry), f"{name} of the account {account.name}"


def with_stored(
    db: Database, user: str, written: SenderLists, digests: Sequence[Digest]
) -> SenderLists:
    """The settings' lists, with those of the user's entries that bear on these messages."""
    forms = {name: listed_form(name) for digest in digests for name in entries_covering(digest)}
    if not (stored := lists.among(db, user, forms.values())):
        return written

    def merged(name: ListName, from_settings: Collection[str]) -> frozenset[str]:
        return frozenset(
            entry
            for entry, form in forms.items()
            if (stored[form] == name if form in stored else entry in from_settings)
        )

    allow, block = merged("allow", written.allow), merged("block", written.block)
    return written._replace(allow=allow, block=block)
