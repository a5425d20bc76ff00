"""How the fields' scores make up a message's, and where the lessons' own scores then lie.

Each lesson is scored with itself left out of the model, so these are scores of mail as if unseen.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.evidence import Singles
from mailfilter.bayes.features import FIELDS, OPENING, TEXT

Floats = NDArray[np.float64]

# Pulls the weights toward each field's own separation, since fields that agree are unstable.
SHRINKAGE: Final = 0.07
# With this many lessons of the rarer label, the weights are halfway from equal to learned.
HALF_LEARNED: Final = 15
# Anyone can paste a page of ordinary prose around a pitch, and so turn the words' evidence to ham.
# But that leaves the other fields as they were. From this score of theirs the words count less for
# ham. It is lowered by this share of how far below 0 those fields put the user's usual ham,
# and raised by all of how far above.
SUSPECT: Final = 0.3
BY_USUAL_HAM: Final = 0.15
# This much further on, they count as at least this share of the others' score.
PLAINLY_SPAM: Final = 0.25
WORDS_OF_PLAIN_SPAM: Final = 0.7

_IS_WORDS: Final = np.isin(np.arange(len(FIELDS)), (TEXT, OPENING)).astype(np.float64)


class Weighing(NamedTuple):
    weights: Floats
    """By field. They add up to 1."""
    others_of_ham: float = 0
    """The mean score of the ham lessons, by the fields other than the words."""

    def total(self, fields: Singles) -> Floats:
        """Each message's score, from those of its fields."""
        return np.asarray(self.shares(fields) @ np.ones(len(FIELDS)))

    def shares(self, fields: Singles) -> Floats:
        """What each field adds to `total`."""
        parts = self.bounded(fields)
        others, of_words = self.by_others(parts), self.weights @ _IS_WORDS
        shortfall = np.maximum(WORDS_OF_PLAIN_SPAM * of_words * others - parts @ _IS_WORDS, 0)
        suspect = SUSPECT + max(BY_USUAL_HAM * self.others_of_ham, self.others_of_ham)
        suspicion = np.interp(others, (suspect, suspect + PLAINLY_SPAM), (0, 1))
        parts[:, TEXT] += suspicion * shortfall
        return parts

    def bounded(self, fields: Singles) -> Floats:
        """Weighted. A field's score stops at -1 and 1, so that none outvotes the rest."""
        return np.asarray(np.minimum(np.maximum(fields, -1), 1) * self.weights)

    def by_others(self, bounded: Floats) -> Floats:
        return np.asarray(bounded @ (1 - _IS_WORDS) / (1 - self.weights @ _IS_WORDS))


class Calibration(NamedTuple):
    weighing: Weighing
    ham: Floats
    """Scores, in ascending order. So is `spam`."""
    spam: Floats


def calibrate(ham: Singles, spam: Singles) -> Calibration:
    """From the scores by lesson and field."""
    weighing = Weighing(field_weights(ham, spam))
    if len(ham):
        usual = float(weighing.by_others(weighing.bounded(ham)).mean())
        weighing = weighing._replace(others_of_ham=usual)
    return Calibration(weighing, np.sort(weighing.total(ham)), np.sort(weighing.total(spam)))


def field_weights(ham: Singles, spam: Singles) -> Floats:
    """By Fisher's linear discriminant."""
    fields, fewest = ham.shape[1], min(len(ham), len(spam))
    equal = np.full(fields, 1 / fields)
    if fewest < 2:
        return equal
    spread, means = SHRINKAGE * np.eye(fields), []
    for scores in (ham, spam):
        means.append(np.ones(len(scores)) @ scores / len(scores))
        spread += (scores.T @ scores / len(scores) - np.outer(means[-1], means[-1])) / 2
    learned = np.maximum(np.linalg.solve(spread, means[1] - means[0]), 1e-3)
    share = fewest / (fewest + HALF_LEARNED)
    return np.asarray(share * learned / learned.sum() + (1 - share) * equal)
