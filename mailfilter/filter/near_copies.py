"""Whether two messages are nearly the same. Pure."""

from collections.abc import Set
from typing import Final

from mailfilter.bayes.features import OPENING, TEXT, field_features
from mailfilter.message.digest import Digest

NEAR_COPY_OVERLAP: Final = 0.6
SAME_TEXT_OVERLAP: Final = 0.9


def is_near_copy(digest: Digest, other: Digest) -> bool:
    features = field_features([digest, other])
    text, opening = (
        _overlap(*(set(features.message(index).segment(field).tolist()) for index in (0, 1)))
        for field in (TEXT, OPENING)
    )
    # Two short notes under one long footer are alike too, but not in their subjects.
    alike = subjects_match(digest.subject, other.subject)
    needed = NEAR_COPY_OVERLAP if alike else SAME_TEXT_OVERLAP
    return text >= needed and opening >= NEAR_COPY_OVERLAP


def subjects_match(one: str, other: str) -> bool:
    return _overlap(set(one.lower().split()), set(other.lower().split())) >= 1 / 3


def _overlap(some: Set[object], others: Set[object]) -> float:
    return len(some & others) / max(len(some | others), 1)
