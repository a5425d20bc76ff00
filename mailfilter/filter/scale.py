"""How to read a model's scores: the threshold, probabilities, and whether it is ready. Pure."""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.bayes.calibration import Calibration
from mailfilter.config.settings import Model
from mailfilter.filter.judgement import SPAM_POINTS
from mailfilter.filter.threshold import thresholds

LESSONS_TO_BE_READY: Final = {"ham": 20, "spam": 3}
CAUTION: Final = {"low": -0.1, "normal": 0.0, "high": 0.2}

_SLOPE: Final = 12.0
# Standard deviations to each side of an estimate, for 95%.
_CONFIDENCE: Final = 1.96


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


class Rate(NamedTuple):
    """Mistakes among some messages, and the range that the true share is in with 95% confidence."""

    mistakes: int
    messages: int
    lowest: float
    highest: float

    @classmethod
    def of(cls, mistakes: int, messages: int) -> "Rate":
        """By Wilson's interval, which stays wide when a few messages show no mistake."""
        square = _CONFIDENCE**2
        variance = mistakes * (messages - mistakes) / max(messages, 1)
        centre, half = mistakes + square / 2, _CONFIDENCE * math.sqrt(variance + square / 4)
        lowest, highest = (end / (messages + square) for end in (centre - half, centre + half))
        return cls(mistakes, messages, max(lowest, 0), min(highest, 1))

    def in_words(self) -> str:
        return (
            f"{self.mistakes:,} of {self.messages:,}"
            f" (so probably {self.lowest:.1%} to {self.highest:.1%} of new mail like it)"
        )


def lacking(held: Mapping[str, int]) -> Lacking:
    short = {label: needed - held.get(label, 0) for label, needed in LESSONS_TO_BE_READY.items()}
    return Lacking({label: count for label, count in short.items() if count > 0})


def scale_for(model: Model, held: Mapping[str, int], lessons: Calibration, guarded: int) -> Scale:
    """`guarded` counts the ham lessons from senders whom the rules protect whatever the score."""
    missing, (_, ham, spam) = lacking(held), lessons
    if model.kind != "adaptive":
        return Scale(math.log(999) * (1 + 5 * CAUTION[model.caution]), 0, 1, missing)
    if not (len(ham) and len(spam)):
        return Scale(1, 0, _SLOPE, missing)
    even, threshold = thresholds(held, lessons, guarded)
    return Scale(threshold + CAUTION[model.caution], even, _SLOPE, missing)
