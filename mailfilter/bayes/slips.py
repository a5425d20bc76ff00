"""Whether a lesson that the model disagrees with is the user's slip, to be set aside. Pure.

Pairs are by label: ham, then spam.
"""

from collections.abc import Sequence
from typing import Final, Literal

from mailfilter.bayes.calibration import Floats

Backing = Literal[-1, 0, 1]
"""1 if the user has repeated a lesson, and -1 if all else about its sender says otherwise."""

# A lesson that scores this far toward the other label is plainly contradicted. Ham needs more,
# since ham that looks like spam is worse to leave unlearned.
SLIP_MARGINS: Final = (0.55, 0.45)
# A younger model is too often wrong itself.
LESSONS_TO_DOUBT: Final = 20
# With fewer ham lessons whole kinds of wanted mail look like spam, and would never be learned.
HAM_TO_DOUBT_HAM: Final = 300
# Until the typical spam lesson scores this, spam that looks like ham is nothing unusual.
SPAM_SCORE_TO_DOUBT_SPAM: Final = 0.4
# People slip now and then. When more lessons than this disagree with the model, it is the model.
FEW_SLIPS: Final = 15
SLIP_SHARE: Final = 0.05


def knows_spam(spam_scores: Floats) -> bool:
    """From the lessons' scores, in ascending order."""
    if not len(spam_scores):
        return False
    return bool(spam_scores[len(spam_scores) // 2] >= SPAM_SCORE_TO_DOUBT_SPAM)


def is_contradicted(
    column: int, margin: float, backing: Backing, lessons: Sequence[int], *, spam_is_known: bool
) -> bool:
    """`margin` is the lesson's score toward its own label, and `lessons` are those that count."""
    if backing:
        return backing < 0
    knows_enough = spam_is_known if column else lessons[0] >= HAM_TO_DOUBT_HAM
    return knows_enough and min(lessons) >= LESSONS_TO_DOUBT and margin < -SLIP_MARGINS[column]


def most_slips(column: int, lessons: Sequence[int]) -> float:
    """A slip is really a message of the other label, so that is what they are a share of."""
    return FEW_SLIPS + SLIP_SHARE * lessons[1 - column]
