"""How the fields' scores make up a message's, and where the lessons' own scores then lie.

Each lesson is scored with itself left out of the model, so these are scores of mail as if unseen.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.features import FIELDS, OPENING, TEXT

# Pulls the weights toward each field's own separation, since fields that agree are unstable.
SHRINKAGE: Final = 0.07
# With this many lessons of the rarer label, the weights are halfway from equal to learned.
HALF_LEARNED: Final = 15
# Anyone can paste a page of ordinary prose around a pitch, and so turn the words' evidence to ham.
# But that leaves the headers, subject and sender as they were. From the first of these scores of
# theirs to the second, the words count less and less for ham.
SUSPECT: Final = 0.25
PLAINLY_SPAM: Final = 0.55
# In the end they count as at least this share of that score.
WORDS_OF_PLAIN_SPAM: Final = 0.7

_IS_WORDS: Final = np.isin(np.arange(len(FIELDS)), (TEXT, OPENING)).astype(np.float64)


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
    return Calibration(weights, np.sort(total(ham, weights)), np.sort(total(spam, weights)))


def total(fields: NDArray[np.float32], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each message's score, from those of its fields."""
    return np.asarray(shares(fields, weights) @ np.ones(len(FIELDS)))


def shares(fields: NDArray[np.float32], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """What each field adds to `total`. Its score stops at -1 and 1, so none outvotes the rest."""
    parts = np.minimum(np.maximum(fields, -1), 1) * weights
    of_words = weights @ _IS_WORDS
    others = parts @ (1 - _IS_WORDS) / (1 - of_words)
    shortfall = np.maximum(WORDS_OF_PLAIN_SPAM * of_words * others - parts @ _IS_WORDS, 0)
    parts[:, TEXT] += shortfall * np.interp(others, (SUSPECT, PLAINLY_SPAM), (0, 1))
    return np.asarray(parts)
