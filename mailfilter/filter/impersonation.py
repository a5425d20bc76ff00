"""Whether a stranger poses as a sender whose mail the user keeps. Pure."""

from collections.abc import Iterable
from typing import NamedTuple

from mailfilter.message.digest import Digest
from mailfilter.message.domains import label_of, organisation
from mailfilter.message.names import imitated_among, labels_in, skeleton


class Impersonation(NamedTuple):
    reason: str
    is_namesake: bool = False
    """The same label under another suffix, as a firm's branch in another country has."""


class KnownSenders:
    def __init__(self, senders: Iterable[tuple[str, str, bool]] = ()) -> None:
        """The organisation and name of each sender of ham, and whether the two fit."""
        self._names: set[tuple[str, str]] = set()
        self._organisations: set[str] = set()
        self._by_label: dict[str, str] = {}
        self._firms: dict[str, tuple[str, str]] = {}
        for owner, name, fits in senders:
            label = skeleton(label_of(owner))
            self._organisations.add(owner)
            self._by_label[label] = owner
            self._names.add((label, skeleton(name)))
            if fits:
                self._firms.setdefault(label, (owner, name))

    def has(self, owner: str) -> bool:
        return owner in self._organisations

    def impersonated_by(self, digest: Digest) -> Impersonation | None:
        own = organisation(digest.sender_domain)
        if not self._organisations or own in self._organisations:
            return None
        name = skeleton(digest.sender_name)
        imitated = [
            label
            for label in imitated_among(digest.sender_domain, self._by_label)
            if label in self._firms or (name and (label, name) in self._names)
        ]
        named = [label for label in labels_in(digest.sender_name) if label in self._firms]
        reasons = [
            f"calls itself {firm}, but comes from another domain than {owner}"
            for owner, firm in map(self._firms.__getitem__, named[:1])
        ]
        reasons += [f"its domain looks like {self._by_label[label]}" for label in imitated[:1]]
        is_namesake = any(label_of(self._by_label[label]) == label_of(own) for label in imitated)
        return Impersonation(", and ".join(reasons), is_namesake) if reasons else None
