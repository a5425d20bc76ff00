"""The score from which mail is spam, worked out from the lessons' own scores. Pure.

The aim is that at most one wanted message in 1,000 reaches it. docs/accuracy.md has the results.
"The gap" is the distance from the typical ham's score to the typical spam's.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.bayes.calibration import Calibration
from mailfilter.bayes.model import Floats

# It takes this many ham lessons to show what one wanted message in 1,000 looks like.
ENOUGH_HAM: Final = 1000

# Mail of a kind that no lesson has shown scores about halfway across the gap.
UNSEEN_KINDS: Final = 0.53
# Evidence that leans to ham never junks a message.
LOWEST: Final = -0.08
# Ham that scores this far across the gap is more likely a slip, and no threshold would save it.
BELIEVABLE_HAM: Final = 0.72
# The mean of the highest ham scores is far steadier than any one of them, but falls short of the
# rarest. It does so by this share of the gap, and by less once there is more than enough ham.
SHORTFALL: Final = 0.35
HIGHEST_HAM: Final = 50
HIGHEST_HAM_SHARE: Final = 0.008
MOST_HAM_SHARE: Final = 0.22
# A few newsletters among thousands of letters hardly move that mean. So once there is enough ham,
# no more of it may reach the threshold than the risk allows, plus this many standard deviations.
BY_CHANCE: Final = 2
# So few lessons leave out whole kinds of mail. This many add 1 to the threshold.
TOO_FEW_HAM: Final = 21

# Newsletters that are rare among a user's letters may not be among the lessons yet. To spare them,
# the threshold rises by this much for each tenfold of ham that is lacking.
FOR_LACKING_HAM: Final = 0.45
# It also rises toward the lowest spam, since that costs little. These few are passed over.
ODD_SPAM: Final = 4
TOWARD_LOWEST_SPAM: Final = 0.9
# With this many spam lessons it goes half as far.
HALF_KNOWN_SPAM: Final = 100
# Where spam lessons are set aside, other slips have gone unnoticed and taught wanted mail as spam.
# It rises by this many times their share.
FOR_SLIPS: Final = 3.0
# None of these takes it past this, since new campaigns score lower than those among the lessons.
MOST_CAREFUL: Final = 0.47

# The narrowest that the band of unsure scores gets.
UNSURE_BAND: Final = 0.15


class Thresholds(NamedTuple):
    unsure: float
    spam: float


def thresholds(held: Mapping[str, int], lessons: Calibration, guarded: int) -> Thresholds:
    """`guarded` counts the ham lessons from senders whom the rules protect whatever the score."""
    _, ham, spam = lessons
    typical_ham = float(ham[len(ham) // 2])
    gap = float(spam[len(spam) // 2]) - typical_ham
    believable = max(typical_ham + BELIEVABLE_HAM * gap, 0)
    rarest = max(_estimated_rarest(ham, believable, gap), _seen_rarest(ham, held["ham"] - len(ham)))
    usual = max(min(rarest, believable), typical_ham + UNSEEN_KINDS * gap, LOWEST)
    unsure = min(usual - UNSURE_BAND, max(typical_ham + gap / 2, -UNSURE_BAND))
    usual += min((TOO_FEW_HAM / len(ham)) ** 3, 1)

    care = _for_unseen_ham(usual, len(ham), spam) + FOR_SLIPS * (1 - len(spam) / held["spam"])
    care = max(min(care, MOST_CAREFUL - usual), 0)
    if heeds_guarded(held):
        # The ham that needs such care is mostly firms' mail, which is guarded if half of all is.
        care *= max(1 - 2 * guarded / held["ham"], 0)
    return Thresholds(unsure, usual + care)


def heeds_guarded(held: Mapping[str, int]) -> bool:
    return held["ham"] < ENOUGH_HAM


def _estimated_rarest(ham: Floats, believable: float, gap: float) -> float:
    """The score that about one wanted message in 1,000 reaches."""
    believed = ham[: ham.searchsorted(believable) or 1]
    highest = min(HIGHEST_HAM + HIGHEST_HAM_SHARE * len(ham), 1 + MOST_HAM_SHARE * len(ham))
    shortfall = SHORTFALL * gap * min(ENOUGH_HAM / len(ham), 1)
    return float(believed[-int(highest) :].mean()) + shortfall


def _seen_rarest(ham: Floats, set_aside: int) -> float:
    """The same, by counting. Each lesson that is set aside suggests one slip among the rest."""
    if (expected := len(ham) / ENOUGH_HAM) < 1:
        return -math.inf
    passed_over = int(expected + BY_CHANCE * math.sqrt(expected)) + set_aside
    return float(ham[-passed_over - 1 :][0])


def _for_unseen_ham(usual: float, ham: int, spam: Floats) -> float:
    """How far to raise the threshold, for kinds of wanted mail that no lesson has shown yet."""
    lowest = float(spam[min(ODD_SPAM, len(spam) - 1)])
    cheap = TOWARD_LOWEST_SPAM * (lowest - usual) * len(spam) / (len(spam) + HALF_KNOWN_SPAM)
    needed = FOR_LACKING_HAM * math.log10(ENOUGH_HAM / ham)
    return max(cheap, needed, 0)
