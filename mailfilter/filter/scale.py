"""How to read a model's scores: the threshold, probabilities, and whether it is ready. Pure."""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.model import Floats
from mailfilter.config.settings import Kind
from mailfilter.filter.judgement import SPAM_POINTS

LESSONS_TO_BE_READY: Final = {"ham": 20, "spam": 10}
_SLOPE: Final = 8.0


class Lacking(dict[str, int]):
    """By label, the lessons that a model still needs to judge safely."""

    def in_words(self) -> str:
        return " and ".join(f"{count} more {label}" for label, count in self.items())


class Scale(NamedTuple):
    threshold: float
    even: float
    """The score at which spam and ham are equally likely."""
    slope: float
    """Log-odds per unit of score."""
    missing: Lacking = Lacking()

    @property
    def ready(self) -> bool:
        return not self.missing

    @property
    def unsure_points(self) -> float:
        return SPAM_POINTS + self.margin(self.even)

    def margin(self, score: float) -> float:
        return self.slope * (score - self.threshold)

    def probability(self, score: float) -> float:
        return 1 / (1 + math.exp(min(self.slope * (self.even - score), 700)))


def lacking(held: Mapping[str, int]) -> Lacking:
    short = {label: needed - held.get(label, 0) for label, needed in LESSONS_TO_BE_READY.items()}
    return Lacking({label: count for label, count in short.items() if count > 0})


def scale_for(kind: Kind, held: Mapping[str, int], ham: Floats, spam: Floats) -> Scale:
    """`ham` and `spam` are the scores that the lessons get, each as if it were unseen."""
    missing = lacking(held)
    if kind != "adaptive":
        return Scale(math.log(999), 0, 1, missing)
    if not (len(ham) and len(spam)):
        return Scale(1, 0, _SLOPE, missing)
    ham, spam = np.sort(ham), np.sort(spam)
    typical_ham, typical_spam = _quantile(ham, 0.5), _quantile(spam, 0.5)
    gap = typical_spam - typical_ham
    believable = ham[: ham.searchsorted(max(typical_ham + 0.75 * gap, 0)) or 1]
    tail = 2 * _quantile(believable, 0.9) - _quantile(believable, 0.5)
    threshold = max(0.3 / len(spam), typical_ham + 0.62 * gap, tail) + 3 / len(ham)
    threshold += 150 / len(ham) ** 2
    return Scale(threshold, min(0, typical_ham + gap / 2), _SLOPE, missing)


def _quantile(ascending: Floats, share: float) -> float:
    return float(ascending[int(share * len(ascending))])
