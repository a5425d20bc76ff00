"""The default model: Bayes counts, plus weights that correct the counts' mistakes.

Each field gives its own score, near +1 for the label and -1 against it, and the message's score
is their mean. docs/accuracy.md has the formulas and the measurements behind the constants.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.features import ENDING, FIELDS, OPENING, TEXT, Features, field_features
from mailfilter.bayes.model import NO_STEPS, CountModel, Floats, Steps

# How many lessons' worth of "could be either" each feature starts with.
SMOOTHING: Final = 0.02
# Damps the Bayes evidence of a field whose features are mostly neutral or unknown.
DAMPING: Final = 0.6
# Every field counts as this much larger, so that three words are not as sure as three hundred.
EXTRA_FEATURES: Final = 5
# The share of its corrective weight that a feature has only if its counts are one-sided.
ONE_SIDEDNESS: Final = 0.8
# Unknown features point to the label with fewer lessons, whose vocabulary is less well known.
NOVELTY: Final = 0.6
NOVELTY_LESSONS: Final = 20
RATE: Final = 1.6
# A lesson's error is capped, which bounds the harm that a wrong label does.
MAX_ERROR: Final = 1.25
# Fields learn partly from their own error, so that each can stand alone when another is evaded.
OWN_ERROR: Final = 0.5
# The ending of a long text speaks for the text when it is this much more like spam.
ENDING_HANDICAP: Final = 0.1
# Among categories, a field counts half once it has this many features that could tell them apart.
TELLING_FEATURES: Final = 10
WEIGHT_UNIT: Final = 2.0**-18

_TAUGHT: Final = len(FIELDS)
_Singles = NDArray[np.float32]


class _Evidence(NamedTuple):
    """`terms` is by kind, target and slot. The others are by target and segment."""

    terms: _Singles
    bayes_norm: _Singles
    weight_norm: _Singles
    trust_lost: _Singles
    per_unknown: _Singles
    scores: _Singles


class Adaptive(CountModel):
    """After the counts, `table` has a column of weights for each label against the rest.

    Two fixed labels need only one, for the second.
    """

    part_names = FIELDS
    extract = staticmethod(field_features)

    def parts(self, features: Features) -> Floats:
        found = self._weigh(self._gather(features)[1], features)
        shape = (-1, features.messages, features.segments)
        scores = found.scores.astype(np.float64).reshape(shape).swapaxes(0, 1)
        fields = scores[:, :, :_TAUGHT]
        if not self.two_labels:
            return np.asarray(fields * self._field_weights(found, features))
        sizes = np.diff(features.bounds)[ENDING :: features.segments]
        for message in (sizes > 1).nonzero()[0]:
            ending = scores[message, 0, ENDING] - ENDING_HANDICAP
            for field in (TEXT, OPENING):
                fields[message, 0, field] = max(fields[message, 0, field], ending)
        return np.concatenate([np.zeros_like(fields), fields / _TAUGHT], axis=1)

    def contributions(self, features: Features, label: str) -> Floats:
        found = self._weigh(self._gather(features)[1], features)
        target = 0 if self.two_labels else self.labels.index(label)
        sizes = np.diff(features.bounds)
        bayes, _, weights, _, known = found.terms[:, target]
        shares = (
            bayes / found.bayes_norm[target].repeat(sizes)
            + weights * WEIGHT_UNIT / found.weight_norm[target].repeat(sizes)
            + (1 - known) * found.per_unknown[target].repeat(sizes)
        )
        fields = (
            [1 / _TAUGHT] * _TAUGHT
            if self.two_labels
            else self._field_weights(found, features).flat
        )
        shares *= np.repeat([*fields, 0], sizes)
        sign = -1 if self.two_labels and label == self.labels[0] else 1
        return np.asarray(sign * shares, np.float64)

    def learn(self, features: Features, label: str) -> Steps:
        column = self.column(label)
        taught = _taught(features)
        rows, held = self._gather(taught)
        found = self._weigh(held, taught)
        steps = []
        for target, scores, norms in zip(
            self._targets(), found.scores.tolist(), found.weight_norm.tolist(), strict=True
        ):
            sign = 1 if target == column else -1
            shared = (1 - OWN_ERROR) * _error(sign * sum(scores) / _TAUGHT)
            steps += [
                round(
                    sign * RATE * (OWN_ERROR * _error(sign * score) + shared) / norm / WEIGHT_UNIT
                )
                for score, norm in zip(scores, norms, strict=True)
            ]
        recorded = np.array(steps, np.int32)
        self._scatter(rows, held, taught, column, recorded, 1)
        return recorded

    def add(self, features: Features, label: str, steps: Steps = NO_STEPS, count: int = 1) -> None:
        column = self.column(label)
        taught = _taught(features)
        self._scatter(*self._gather(taught), taught, column, steps, count)

    def _field_weights(self, found: _Evidence, features: Features) -> Floats:
        """Plain texts have no headers, and a field that tells no category apart only adds noise."""
        telling = np.diff(features.bounds) - found.trust_lost.mean(axis=0) / ONE_SIDEDNESS
        telling = telling.reshape(features.messages, 1, -1)[:, :, :_TAUGHT].clip(0) + 0.01
        weights = telling / (telling + TELLING_FEATURES)
        return np.asarray(weights / weights.sum(axis=2, keepdims=True))

    def _targets(self) -> range:
        return range(1 if self.two_labels else 0, len(self.labels))

    def _columns(self) -> int:
        return len(self.labels) + len(self._targets())

    def _gather(self, features: Features) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        rows = self._rows(features.slots)
        return rows, self.table.take(rows, axis=0)

    def _scatter(
        self,
        rows: NDArray[np.intp],
        held: NDArray[np.int32],
        features: Features,
        column: int,
        steps: Steps,
        count: int,
    ) -> None:
        held[:, column] += count
        if steps.any():
            sizes = features.bounds[1:] - features.bounds[:-1]
            # A lesson has no steps for labels that came after it.
            for target, by_field in enumerate(steps.reshape(-1, _TAUGHT), len(self.labels)):
                held[:, target] += by_field.repeat(sizes)
        # Whole rows as single items, which NumPy copies several times faster.
        row = f"V{held.strides[0]}"
        self.table.view(row).put(rows, held.view(row))
        self.lessons[column] += count

    def _weigh(self, held: NDArray[np.int32], features: Features) -> _Evidence:
        labels, first = len(self.labels), self._targets().start
        total = sum(self.lessons)
        ratio, novelty = np.array(
            [
                [(mine + 0.5) / (total - mine + 0.5) for mine in self.lessons[first:]],
                [
                    NOVELTY * (total - 2 * mine) / (total + NOVELTY_LESSONS)
                    for mine in self.lessons[first:]
                ],
            ],
            np.float32,
        )[:, :, None]
        columns = held.T.astype(np.float32, order="C")
        own = columns[first:labels]
        seen = columns[0] + columns[1] if self.two_labels else np.add.reduce(own)

        terms = np.empty((5, *own.shape), np.float32)
        bayes, strength, weights, trust_lost, known = terms
        np.sign(seen, out=known[:])
        # The feature's share in the label and in the rest, had both as many lessons. Each is
        # worked out apart, since 1 - share would round to nothing for a very common feature.
        shares = np.empty((2, *own.shape), np.float32)
        shares[0] = own
        np.multiply(seen - own, ratio, out=shares[1])
        shares /= shares[0] + shares[1] + 1e-20
        np.minimum(shares[0], shares[1], out=trust_lost)
        trust_lost *= 2 * ONE_SIDEDNESS
        np.multiply(columns[labels:], known - trust_lost, out=weights)
        shares *= seen
        shares += SMOOTHING / 2
        np.log(shares[0] / shares[1], out=bayes)
        np.abs(bayes, out=strength)

        sums = np.add.reduceat(terms, features.bounds[:-1], axis=2)
        sizes = (features.bounds[1:] - features.bounds[:-1]).astype(np.float32)
        padded = sizes + EXTRA_FEATURES
        bayes_norm = sums[1] + DAMPING * padded
        weight_norm = np.sqrt(padded - sums[3])
        per_unknown = novelty / padded
        scores = (
            sums[0] / bayes_norm
            + sums[2] * WEIGHT_UNIT / weight_norm
            + (sizes - sums[4]) * per_unknown
        )
        return _Evidence(terms, bayes_norm, weight_norm, sums[3], per_unknown, scores)


def _taught(features: Features) -> Features:
    bounds = features.bounds[: _TAUGHT + 1]
    return Features(features.slots[: bounds[-1]], bounds, _TAUGHT)


def _error(margin: float) -> float:
    return min(max(1 - margin, 0), MAX_ERROR)
