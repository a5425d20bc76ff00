"""The default model's formula, from what the table holds for a message to a score for each field.

A field's score is near +1 for a label and -1 against it. docs/accuracy.md has the formula in words.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each label counts as having this many more lessons, with features as common as in all mail. So a
# word's absence from three spam lessons says little, and from three hundred a lot.
SMOOTHING: Final = 2.0
# A feature that is in this many lessons counts half.
HALF_TRUST_LESSONS: Final = 2
# Damps the Bayes evidence of a field whose features are mostly neutral or unknown.
DAMPING: Final = 0.6
# Every field counts as this much larger, so that three words are not as sure as three hundred.
EXTRA_FEATURES: Final = 15
# The Bayes evidence of a field whose features all agree. Typical mail then scores near 1.
SUREST_BAYES: Final = 1.3
# Unknown features point to the label with fewer lessons, whose vocabulary is less well known.
NOVELTY: Final = 0.65
NOVELTY_LESSONS: Final = 20
WEIGHT_UNIT: Final = 2.0**-18

Singles = NDArray[np.float32]


class Terms(NamedTuple):
    """By target, which is a label weighed against the rest, and then by slot or by segment."""

    bayes: Singles
    """The log-odds that the counts give."""
    strength: Singles
    """The same, without its sign."""
    correction: Singles
    """The corrective weight, times the trust in it."""
    trust: Singles
    """From 0 for an unknown feature to 1 for a common one that only one label has."""
    known: Singles


class Evidence(NamedTuple):
    by_slot: Terms
    sums: Terms
    bayes_norm: Singles
    correction_norm: Singles
    per_unknown: Singles
    scores: Singles

    def shares(self, target: int, sizes: NDArray[np.intp]) -> Singles:
        """What each slot adds to the score of its segment."""
        slots = self.by_slot
        return np.asarray(
            slots.bayes[target] / self.bayes_norm[target].repeat(sizes)
            + slots.correction[target] / self.correction_norm[target].repeat(sizes)
            + (1 - slots.known[target]) * self.per_unknown[target].repeat(sizes)
        )


def weigh(
    held: NDArray[np.int32], bounds: NDArray[np.intp], lessons: Sequence[float], first_target: int
) -> Evidence:
    """`held` has a row for each slot: a count for each label, then a weight for each target."""
    labels, total = len(lessons), sum(lessons)
    mine = np.array(lessons[first_target:], np.float32)[:, None]
    rest = total - mine
    novelty = (rest - mine) * (NOVELTY / (total + NOVELTY_LESSONS))
    columns = held.T.astype(np.float32, order="C")
    own = columns[first_target:labels]
    seen = columns[0] + columns[1] if labels == 2 else np.add.reduce(own)
    familiarity = seen / (seen + HALF_TRUST_LESSONS)

    # The terms share one array, so that one call sums them all.
    stacked = np.empty((len(Terms._fields), *own.shape), np.float32)
    terms = Terms(*stacked)
    np.sign(seen, out=terms.known)
    others = seen - own
    prior = seen * (SMOOTHING / (total + 1)) + 1e-20
    odds = (own + prior) / (others + prior) * ((rest + SMOOTHING) / (mine + SMOOTHING))
    np.multiply(np.log(odds), familiarity, out=terms.bayes)
    # As it would be if both sides had as many lessons.
    others *= (mine + 0.5) / (rest + 0.5)
    one_sidedness = np.abs(own - others) / (own + others + 1e-20)
    np.multiply(one_sidedness, familiarity, out=terms.trust)
    np.multiply(columns[labels:], terms.trust, out=terms.correction)
    np.abs(terms.bayes, out=terms.strength)

    sums = Terms(*np.add.reduceat(stacked, bounds[:-1], axis=2))
    sizes = (bounds[1:] - bounds[:-1]).astype(np.float32)
    padded, unknown = sizes + EXTRA_FEATURES, sizes - sums.known
    bayes_norm: Singles = sums.strength + DAMPING * padded
    bayes_norm /= SUREST_BAYES
    correction_norm = np.sqrt(sums.trust + unknown + EXTRA_FEATURES) / WEIGHT_UNIT
    per_unknown = (novelty / padded).astype(np.float32)
    scores = sums.bayes / bayes_norm + sums.correction / correction_norm + unknown * per_unknown
    return Evidence(terms, sums, bayes_norm, correction_norm, per_unknown, scores)
