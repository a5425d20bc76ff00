"""What the lessons' own scores show: how much each field counts, and where ham and spam lie.

Each lesson is scored with itself left out of the model, so these are scores of mail as if unseen.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Pulls the weights toward each field's own separation, since fields that agree are unstable.
SHRINKAGE: Final = 0.15
# With this many lessons of the rarer label, the weights are halfway from equal to learned.
HALF_LEARNED: Final = 20


class Calibration(NamedTuple):
    field_weights: NDArray[np.float64]
    """They add up to 1."""
    ham: NDArray[np.float64]
    """Scores, in ascending order. So is `spam`."""
    spam: NDArray[np.float64]


def calibrate(ham: NDArray[np.float32], spam: NDArray[np.float32]) -> Calibration:
    """From the scores by lesson and field. The weights are Fisher's linear discriminant."""
    fields, fewest = ham.shape[1], min(len(ham), len(spam))
    weights = np.full(fields, 1 / fields)
    if fewest > 1:
        spread, means = SHRINKAGE * np.eye(fields), []
        for scores in (ham, spam):
            means.append(np.ones(len(scores)) @ scores / len(scores))
            spread += (scores.T @ scores / len(scores) - np.outer(means[-1], means[-1])) / 2
        learned = np.maximum(np.linalg.solve(spread, means[1] - means[0]), 1e-3)
        share = fewest / (fewest + HALF_LEARNED)
        weights = share * learned / learned.sum() + (1 - share) * weights
    return Calibration(weights, np.sort(ham @ weights), np.sort(spam @ weights))
