"""Whether a message is a near-copy of one that the user has corrected. Pure."""

from collections.abc import Iterable, Set
from typing import Final

from mailfilter.bayes.features import OPENING, TEXT, field_features
from mailfilter.filter.rules import Facts
from mailfilter.filter.scale import Scale
from mailfilter.message.digest import Digest
from mailfilter.message.traits import traits_of
from mailfilter.store.ledger import Example
from mailfilter.store.senders import SEVERAL_HAM_LESSONS, parents_of

NEAR_COPY_OVERLAP: Final = 0.6
# One sender's notices share a template. Where this many junkings seem to be slips, one more must
# not junk all the others, so a kept sender's mail has to be more alike.
SEVERAL_SLIPS: Final = 3
KEPT_SENDER_OVERLAP: Final = 0.8
SAME_TEXT_OVERLAP: Final = 0.9
# Comparing texts is slow.
MAX_COMPARISONS: Final = 10


class Examples:
    def __init__(self, newest_first: Iterable[Example] = ()) -> None:
        self._by_domain: dict[str, list[Example]] = {}
        self._set_aside: list[Example] = []
        for one in newest_first:
            self._by_domain.setdefault(one.sender.rpartition("@")[2], []).append(one)
            self._set_aside += [one] * one.is_set_aside
        self._slips = sum(one.label == "spam" for one in self._set_aside)

    def worth_comparing(self, facts: Facts, score: float, scale: Scale) -> list[Example]:
        """Those whose label would change this message's verdict, if it were their copy."""
        digest, standing = facts.digest, facts.standing
        own_domain = self._by_domain.get(digest.sender_domain, [])
        # From other domains only lessons that are set aside matter. The model knows the rest.
        elsewhere = [] if facts.is_from_known_organisation else self._set_aside
        if not (own_domain or elsewhere):
            return []
        is_doubtful = not scale.ready or score >= scale.even
        is_spam = scale.ready and score >= scale.threshold

        def would_change_verdict(one: Example) -> bool:
            # If the sender has had the other label since then, this lesson was probably a slip.
            if one.label == "ham":
                return is_doubtful and one.time > standing.junked_at
            # Authenticated mail is not junked for resembling a forgery of it.
            is_more_genuine = facts.authentication == "pass" != one.authentication
            return not (is_spam or is_more_genuine) and one.time > standing.ham_at

        found = [
            one
            for one in filter(would_change_verdict, own_domain)
            if is_doubtful or subjects_match(digest.subject, one.subject)
        ]
        found += [
            one
            for one in filter(would_change_verdict, elsewhere)
            if subjects_match(digest.subject, one.subject)
            and one not in own_domain
            and not (one.label == "spam" and (standing.ham or _may_be_the_firm(facts)))
        ]
        return found[:MAX_COMPARISONS]

    def is_copy(self, facts: Facts, other: Digest) -> bool:
        digest, standing = facts.digest, facts.standing
        # An answer is no copy of what it quotes, unless it is a stranger's reminder.
        if digest.first_header("in-reply-to") and (
            digest.sender != other.sender or (standing.ham and is_answer(digest, other))
        ):
            return False
        is_kept = standing.ham >= SEVERAL_HAM_LESSONS and self._slips >= SEVERAL_SLIPS
        return is_near_copy(digest, other, KEPT_SENDER_OVERLAP if is_kept else NEAR_COPY_OVERLAP)


def is_answer(digest: Digest, other: Digest) -> bool:
    return other.message_id in parents_of(digest)


def is_near_copy(digest: Digest, other: Digest, least: float = NEAR_COPY_OVERLAP) -> bool:
    features = field_features([digest, other])
    text, opening = (
        _overlap(*(set(features.message(index).segment(field).tolist()) for index in (0, 1)))
        for field in (TEXT, OPENING)
    )
    # Two short notes under one long footer are alike too, but not in their subjects.
    alike = subjects_match(digest.subject, other.subject)
    needed = least if alike else SAME_TEXT_OVERLAP
    return text >= needed and opening >= NEAR_COPY_OVERLAP


def subjects_match(one: str, other: str) -> bool:
    return _overlap(set(one.lower().split()), set(other.lower().split())) >= 1 / 3


def _may_be_the_firm(facts: Facts) -> bool:
    """A message whose name fits its domain may be the real mail that the junked one imitated."""
    return traits_of(facts.digest, facts.findings).name == "fits"


def _overlap(some: Set[object], others: Set[object]) -> float:
    return len(some & others) / max(len(some | others), 1)
