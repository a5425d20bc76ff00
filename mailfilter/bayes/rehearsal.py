"""How many lessons to visit again after a change, and which. Pure."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

# The visits that a change calls for: some to keep up with the counts, and more the further it
# moves the weights.
VISITS_PER_DOUBLING: Final = 1.2
VISITS_PER_WEIGHT: Final = 15.0
# A lesson this far from needing a weight is visited a quarter as often as one that has one.
NEAR_MARGIN: Final = 0.2
# Visiting lessons together is several times faster, but each misses what the others change. That
# does no harm while they are a small share of each label's lessons.
MOST_TOGETHER: Final = 16
SHARE_TOGETHER: Final = 0.06
# Choosing whom to visit, and weighing the fields, each look at every lesson. So they are done once
# for this many visits, or for this share of the lessons.
VISITS_PER_ROUND: Final = 32
VISITS_PER_CALIBRATION: Final = 100
SHARE_PER_ROUND: Final = 0.02


def visits_for(weight: float, of_its_label: int, lessons: int) -> float:
    """For one lesson that comes or goes with this mean weight."""
    # A lesson of a rare label moves the counts the most, and so every other lesson's score.
    return VISITS_PER_DOUBLING * lessons / (of_its_label + 1) + VISITS_PER_WEIGHT * weight


def group_size(lessons_by_label: Sequence[int]) -> int:
    fewest = min(filter(None, lessons_by_label), default=0)
    return min(1 + int(SHARE_TOGETHER * fewest), MOST_TOGETHER)


def round_size(fewest_visits: int, lessons: int) -> int:
    return max(fewest_visits, int(SHARE_PER_ROUND * lessons))


def most_due(
    rows: NDArray[Any], visits: int, count: int, corrected: tuple[float, float]
) -> NDArray[np.intp]:
    """The roster's rows that have waited longest, for how likely a visit is to change them.

    A lesson has a weight while its margin is between the two that are `corrected`.
    """
    (lowest, highest), margins = corrected, rows["margin"]
    slack = np.maximum(margins - highest, lowest - margins).clip(0, 1.5 * NEAR_MARGIN)
    urgency = (visits + 1 - rows["visited"]) / (slack + NEAR_MARGIN) ** 2 * ~rows["guess"]
    due = np.argpartition(-urgency, count)[:count] if count < len(rows) else urgency.argsort()
    due = due[urgency[due] > 0]
    # The labels take turns, or a run of one would tip the model for the next.
    columns = rows["column"][due]
    turns = np.empty(len(due))
    for column in set(columns.tolist()):
        (own,) = (columns == column).nonzero()
        turns[own] = np.arange(1, len(own) + 1) / len(own)
    return np.asarray(due[turns.argsort()])
