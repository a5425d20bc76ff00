"""Whether a stranger poses as a sender whose mail the user keeps. Pure."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from mailfilter.message.digest import Digest
from mailfilter.message.domains import is_open_to_all, label_of, organisation
from mailfilter.message.names import Labels, labels_in, name_fit, skeleton

_BRANCH_SUFFIX: Final = re.compile(r"\.(?:com|net|org|[a-z]{2})\Z")


class Impersonation(NamedTuple):
    reason: str
    is_namesake: bool = False
    """The same label under a suffix that the firm's branch in another country could have."""


class KnownSenders:
    def __init__(self, senders: Iterable[tuple[str, str, bool]] = ()) -> None:
        """The organisation and name of each sender of ham, and whether the two fit."""
        self._names: set[tuple[str, str]] = set()
        self._organisations: set[str] = set()
        self._by_label: dict[str, str] = {}
        self._firms: dict[str, tuple[str, str]] = {}
        self._firms_domains: set[str] = set()
        for owner, name, fits in senders:
            label = skeleton(label_of(owner))
            self._organisations.add(owner)
            self._by_label[label] = owner
            self._names.add((label, skeleton(name)))
            if fits:
                self._firms.setdefault(label, (owner, name))
                self._firms_domains.add(owner)
        self._labels = Labels(self._by_label)

    def has(self, owner: str) -> bool:
        return owner in self._organisations

    def has_all(self, senders: Iterable[tuple[str, str, bool]]) -> bool:
        return all(
            owner in (self._firms_domains if fits else self._organisations)
            and (skeleton(label_of(owner)), skeleton(name)) in self._names
            for owner, name, fits in senders
        )

    def vouches_for(self, domain: str) -> bool:
        return self.has(organisation(domain)) and not is_open_to_all(domain)

    def impersonated_by(self, digest: Digest) -> Impersonation | None:
        own, name = organisation(digest.sender_domain), skeleton(digest.sender_name)
        is_known = self.has(own) and (
            own in self._firms_domains or (skeleton(label_of(own)), name) in self._names
        )
        if is_known or not self._organisations:
            return None
        named = [label for label in labels_in(digest.sender_name) if label in self._firms]
        # Applebee's is no imitation of Apple.
        is_itself = self.has(own) or (not named and name_fit(digest.sender_name, own) == "fits")
        imitated = [
            label
            for label in ([] if is_itself else self._labels.imitated_by(digest.sender_domain))
            if label in self._firms or (name and (label, name) in self._names)
        ]
        # Nor does Chase Miller imitate Chase, unless his message has links to click.
        if not (digest.links or imitated):
            named = [label for label in named if name == label or (label, name) in self._names]
        reasons = [
            f"calls itself {firm}, but comes from another domain than {owner}"
            for owner, firm in map(self._firms.__getitem__, named[:1])
        ]
        reasons += [f"its domain looks like {self._by_label[label]}" for label in imitated[:1]]
        is_namesake = bool(_BRANCH_SUFFIX.search(own)) and any(
            label_of(self._by_label[label]) == label_of(own) for label in imitated
        )
        return Impersonation(", and ".join(reasons), is_namesake) if reasons else None
