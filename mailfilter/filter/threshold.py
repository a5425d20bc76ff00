"""The score from which mail is spam, worked out from the lessons' own scores. Pure.

The aim is that at most one wanted message in 1,000 reaches it. docs/accuracy.md has the results.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

from mailfilter.bayes.calibration import Calibration
from mailfilter.bayes.model import Floats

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
    lowest = LOWEST + LOPSIDED * (max(len(ham) - len(spam), 0) / (len(ham) + len(spam) + 20)) ** 2
    rare_ham = _rare_score(ham, max(typical_ham + BELIEVABLE_HAM * gap, 0), gap)
    usual = max(rare_ham, typical_ham + UNSEEN_KINDS * gap, lowest)
    unsure = min(usual - UNSURE_BAND, max(typical_ham + gap / 2, -UNSURE_BAND))
    usual += min((TOO_FEW_HAM / len(ham)) ** 3, 1)

    careful = usual
    if len(ham) < ENOUGH_HAM:
        tenfolds = math.log10(ENOUGH_HAM / len(ham))
        above = _highest(ham, spam, held["ham"] - len(ham)) + SHORT_BY_TENFOLD * tenfolds
        above = min(above, MOST_BY_HIGHEST, usual + MOST_BY_TENFOLD * tenfolds)
        careful = max(usual, above)
    careful += min(FOR_SLIPS * (1 - len(spam) / held["spam"]), MOST_FOR_SLIPS)
    # The ham that needs such care is mostly firms' mail, which is guarded if half of all ham is.
    exposure = max(1 - 2 * guarded / held["ham"], 0) if held["ham"] < ENOUGH_HAM else 1
    return Thresholds(unsure, usual + exposure * (careful - usual))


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
