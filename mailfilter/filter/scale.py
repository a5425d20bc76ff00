"""How to read a model's scores: the threshold, probabilities, and whether it is ready. Pure.

docs/accuracy.md gives the reasons for the numbers.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.bayes.calibration import Calibration
from mailfilter.bayes.model import Floats
from mailfilter.config.settings import Model
from mailfilter.filter.judgement import SPAM_POINTS

LESSONS_TO_BE_READY: Final = {"ham": 20, "spam": 3}

# Places between the typical ham, at 0, and the typical spam, at 1.
# Mail of a kind that no lesson has shown scores about halfway, so the threshold stays above that.
UNSEEN_KINDS: Final = 0.6
# Ham that scores higher than this is more likely a slip, and no threshold would save it.
BELIEVABLE_HAM: Final = 0.8
# The score that one ham in 1,000 reaches is estimated from the mean of the highest few, which is
# far steadier than any one of them. With less than enough ham that mean falls short, by a share
# of the gap, or by more if the few are a real tail and are widely spread.
TOP_HAM: Final = 25
TOP_HAM_SHARE: Final = 0.003
ENOUGH_HAM: Final = 1000
SHORT_BY_GAP: Final = 0.2
SHORT_BY_SPREAD: Final = 2.0
HAM_FOR_A_TAIL: Final = 200
# Evidence that plainly leans to ham never junks a message. Unfamiliar mail leans to spam the more
# that ham lessons outnumber spam, so the limit rises with that.
LOWEST: Final = -0.17
LOPSIDED: Final = 0.17
# So few lessons leave out whole kinds of mail. This many add 1 to the threshold.
TOO_FEW_HAM: Final = 21
# A handful of ham that is unlike the rest, such as newsletters among letters, hardly moves that
# mean. So until there is enough ham, the threshold also stays above the very highest, by this much
# for each tenfold that is lacking.
HIGHEST_HAM: Final = 2
HIGHEST_HAM_SHARE: Final = 0.004
SHORT_BY_TENFOLD: Final = 0.2
# They could be slips, so they raise it by at most this much for each tenfold, and to this in all.
MOST_BY_TENFOLD: Final = 0.8
MOST_BY_HIGHEST: Final = 0.6
# Ham is odd if it is set aside, or scores this and more than a quarter of spam does. All odd ham
# counts as one that scores just that, and each past the first few suggests a slip among the rest.
ODD_HAM: Final = 0.55
FEW_ODD_HAM: Final = 2
# Where spam lessons are set aside, other slips have gone unnoticed and taught wanted mail as spam.
# The threshold rises by this many times their share, up to a limit.
FOR_SLIPS: Final = 1.5
MOST_FOR_SLIPS: Final = 0.25
CAUTION: Final = {"low": -0.1, "normal": 0.0, "high": 0.2}

_SLOPE: Final = 12.0
# The narrowest that the band of unsure scores gets.
_UNSURE_BAND: Final = 0.15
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
        """By Wilson's interval, which is honest about no mistakes among a few."""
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
    typical_ham = float(ham[len(ham) // 2])
    gap = float(spam[len(spam) // 2]) - typical_ham
    lowest = LOWEST + LOPSIDED * (max(len(ham) - len(spam), 0) / (len(ham) + len(spam) + 20)) ** 2
    rare_ham = _rare_score(ham, max(typical_ham + BELIEVABLE_HAM * gap, 0), gap)
    threshold = max(rare_ham, typical_ham + UNSEEN_KINDS * gap, lowest)
    even = min(threshold - _UNSURE_BAND, max(typical_ham + gap / 2, -_UNSURE_BAND))
    threshold += min((TOO_FEW_HAM / len(ham)) ** 3, 1)
    if len(ham) < ENOUGH_HAM:
        # The kinds that stand out are mostly firms' mail, which is guarded if half of all ham is.
        exposure = max(1 - 2 * guarded / held["ham"], 0)
        tenfolds = math.log10(ENOUGH_HAM / len(ham))
        above = _highest(ham, spam, held["ham"] - len(ham)) + SHORT_BY_TENFOLD * tenfolds
        wanted = min(above, MOST_BY_HIGHEST, threshold + MOST_BY_TENFOLD * tenfolds)
        threshold += exposure * max(wanted - threshold, 0)
    threshold += min(FOR_SLIPS * (1 - len(spam) / held["spam"]), MOST_FOR_SLIPS)
    return Scale(threshold + CAUTION[model.caution], even, _SLOPE, missing)


def _highest(ham: Floats, spam: Floats, set_aside: int) -> float:
    odd_score = max(ODD_HAM, float(spam[len(spam) // 4]))
    usual = int(ham.searchsorted(odd_score))
    odd = len(ham) - usual + set_aside
    believed = ham[: max(usual - max(odd - FEW_ODD_HAM, 0), len(ham) // 2 + 1)]
    count = HIGHEST_HAM + int(HIGHEST_HAM_SHARE * len(ham))
    highest = [*believed[-count:].tolist(), *[odd_score] * (odd > 0)][-count:]
    return float(sum(highest) / len(highest))


def _rare_score(ham: Floats, believable: float, gap: float) -> float:
    """The score that about one wanted message in 1,000 reaches."""
    count = min(TOP_HAM + int(TOP_HAM_SHARE * len(ham)), len(ham) // 6 + 1)
    top = ham[: ham.searchsorted(believable) or 1][-count:]
    spread = (top.mean() - top[0]) * (len(ham) >= HAM_FOR_A_TAIL)
    shortfall = max(SHORT_BY_GAP * gap, SHORT_BY_SPREAD * spread)
    return float(min(top.mean() + shortfall * min(ENOUGH_HAM / len(ham), 1), believable))
