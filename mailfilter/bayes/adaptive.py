"""The default model: Bayes counts, plus weights that correct the counts' mistakes.

Each lesson owns a bounded weight for each field, set by how far the rest of the model is from
getting that lesson right. A new lesson changes that for the others, so they are visited again:
that is rehearsal. It settles on a model that depends on which lessons are held, and hardly on
their order. docs/accuracy.md has the measurements behind the constants.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.evidence import EXTRA_FEATURES, ONE_SIDEDNESS, WEIGHT_UNIT, Evidence, weigh
from mailfilter.bayes.features import FIELDS, OPENING, TEXT, Features, field_features
from mailfilter.bayes.model import CountModel, Floats, Recall
from mailfilter.bayes.roster import Steps

# A lesson that scores this far toward its label needs no correction.
MARGIN: Final = 0.8
RATE: Final = 1.5
MAX_WEIGHT: Final = 2.0
# Fields learn partly from their own error, so that each can stand alone when another is evaded.
OWN_ERROR: Final = 0.5
# A smaller change of weight is not worth storing.
SMALLEST_CHANGE: Final = 0.03

# A lesson that scores this far toward the other label, as a whole and by its words alone, is set
# aside as a likely slip. By label, since ham that looks like spam is worse to leave unlearned.
SLIP_MARGINS: Final = (0.55, 0.45)
# But only once each label has this many lessons, unless its sender's record is against it too.
LESSONS_TO_DOUBT: Final = 20
# People slip now and then. When more lessons than this disagree with the model, it is the model.
FEW_SLIPS: Final = 15
SLIP_SHARE: Final = 0.05

# The visits that a change calls for: some to keep up with the counts, and more the further it
# moves the weights.
VISITS_PER_DOUBLING: Final = 1.2
VISITS_PER_WEIGHT: Final = 15.0
# A lesson this far from needing a weight is visited a quarter as often as one that has one.
NEAR_MARGIN: Final = 0.2
_VISITS_PER_ROUND: Final = 32
# Visits make do with field weights that are this many visits old.
_VISITS_PER_CALIBRATION: Final = 100

# Among categories, a field counts half once it has this many features that could tell them apart.
TELLING_FEATURES: Final = 10


class Adaptive(CountModel):
    """After the counts, `table` has a column of weights for each label against the rest.

    Two fixed labels need only one, for the second.
    """

    part_names = FIELDS
    rehearses = True
    extract = staticmethod(field_features)

    _field_weights = np.full(len(FIELDS), 1 / len(FIELDS))
    _calibrated_at = -_VISITS_PER_CALIBRATION

    def parts(self, features: Features) -> Floats:
        found = self._weigh(features)
        shape = (-1, features.messages, features.segments)
        fields = found.scores.astype(np.float64).reshape(shape).swapaxes(0, 1)
        if not self.two_labels:
            return np.asarray(fields * _telling_fields(found, features))
        weighted = fields * self.calibration().field_weights
        return np.concatenate([np.zeros_like(fields), weighted], axis=1)

    def contributions(self, features: Features, label: str) -> Floats:
        found, sizes = self._weigh(features), np.diff(features.bounds)
        if self.two_labels:
            sign = 1 if label == self.labels[1] else -1
            target, fields = 0, sign * self.calibration().field_weights
        else:
            target, fields = self.labels.index(label), _telling_fields(found, features).ravel()
        return np.asarray(found.shares(target, sizes) * fields.repeat(sizes))

    def teach(self, key: int, features: Features, label: str, *, guess: bool = False) -> None:
        if guess:
            super().teach(key, features, label, guess=True)
            self.revised.add(key)
        else:
            column = self.column(label)
            self._owe(column, self._visit(self.roster.append(key, column, guess=False), features))

    def release(self, key: int, features: Features | None) -> None:
        if features is not None and (index := self.roster.find(key)) is not None:
            weights = self._weights(index) / _step_per_weight(features)
            self._owe(self.roster.rows["column"][index], np.abs(weights).max(axis=0).mean())
        super().release(key, features)

    def rehearse(self, recall: Recall, most: int) -> Iterator[None]:
        while count := min(round(self._visits_owed), most, _VISITS_PER_ROUND):
            due = self._most_due(count)
            keys = self.roster.rows["key"][due].tolist()
            for index, features in zip(due.tolist(), recall(keys), strict=True):
                if features is None:
                    self.roster.rows["visited"][index] = self.visits
                else:
                    self._visit(index, features)
                yield
            self._visits_owed = max(self._visits_owed - count, 0)
            most -= count

    def _visit(self, index: int, features: Features) -> float:
        """Score a lesson as if unseen, and set its weights by that. Returns how far they moved."""
        key, column, _, was_counted, _, _, _, changed = self.roster.rows[index].item()
        if self.two_labels and self.visits >= self._calibrated_at + _VISITS_PER_CALIBRATION:
            self._field_weights, self._calibrated_at = self.calibration().field_weights, self.visits
        places, steps = self.table.places(features.slots), self._weights(index)
        held = self.table.take(places)
        self._shift(held, features, column, -was_counted, -steps)
        found = weigh(held, features.bounds, self.lessons, self._targets().start)
        signs = np.array([[1 if target == column else -1] for target in self._targets()])
        margins = signs * found.scores
        overall = (margins @ self._field_weights)[:, None]
        margin = float(overall.min())
        by_words = float(margins[0, TEXT] + margins[0, OPENING]) / 2
        counted = not (margin < 0 and self._is_slip(index, max(margin, by_words)))

        errors = OWN_ERROR * np.maximum(MARGIN - margins, 0)
        errors += (1 - OWN_ERROR) * np.maximum(MARGIN - overall, 0)
        scale = _step_per_weight(features)
        wanted = (np.minimum(RATE * errors, MAX_WEIGHT) * (counted * signs * scale)).astype(
            np.int32
        )
        change = np.abs(wanted - steps) / scale
        self.visits += 1
        if counted != was_counted or change.max() > SMALLEST_CHANGE:
            steps[:], changed = wanted, self.visits
            self._shift(held, features, column, counted, steps)
            self.table.put(places, held)
        else:
            self.lessons[column] += counted
        fit = (counted, margin, found.scores[0], self.visits, changed)
        self.roster.rows[index], self._calibration = (key, column, False, *fit), None
        self.revised.add(key)
        return float(change.max(axis=0).mean())

    def _is_slip(self, index: int, margin: float) -> bool:
        if not self.two_labels:
            return False
        rows = self.roster.rows
        key, column, *_ = rows[index].item()
        backing = self.backing(key)
        is_clear = margin < -SLIP_MARGINS[column] and min(self.lessons) >= LESSONS_TO_DOUBT
        if backing > 0 or not (is_clear or backing < 0):
            return False
        is_aside = ~(rows["counted"] | rows["guess"])
        is_aside[index] = False
        allowed = FEW_SLIPS + SLIP_SHARE * self.lessons[1 - column]
        return bool(self.count_by_label(is_aside)[column] < allowed)

    def _owe(self, column: int, weight: float) -> None:
        # A lesson of a rare label moves the counts the most, and so every other lesson's score.
        for_counts = VISITS_PER_DOUBLING * len(self.roster) / (self.lessons[column] + 1)
        self._visits_owed += for_counts + VISITS_PER_WEIGHT * weight

    def _most_due(self, count: int) -> NDArray[np.intp]:
        """The lessons that have waited longest, for how likely a visit is to change them."""
        rows = self.roster.rows
        margins = rows["margin"]
        slack = np.maximum(margins - MARGIN, -SLIP_MARGINS[0] - margins).clip(0, 1.5 * NEAR_MARGIN)
        urgency = (self.visits + 1 - rows["visited"]) / (slack + NEAR_MARGIN) ** 2 * ~rows["guess"]
        due = np.argpartition(-urgency, count)[:count] if count < len(rows) else urgency.argsort()
        due = due[urgency[due] > 0]
        # The labels take turns, or a run of one would tip the model for the next.
        columns = rows["column"][due]
        turns = (columns[:, None] == columns).cumsum(axis=1)
        return np.asarray(due[(turns.diagonal() / turns.max(axis=1, initial=1)).argsort()])

    def _weigh(self, features: Features) -> Evidence:
        held = self.table.read(features.slots)
        return weigh(held, features.bounds, self.lessons, self._targets().start)

    def _weights(self, index: int) -> Steps:
        """A view of a lesson's steps, by target and field."""
        return np.asarray(self.roster.steps[index].reshape(-1, len(FIELDS)))

    def _add(self, features: Features, column: int, count: int, steps: Steps) -> None:
        places = self.table.places(features.slots)
        held = self.table.take(places)
        self._shift(held, features, column, count, steps.reshape(-1, len(FIELDS)))
        self.table.put(places, held)

    def _shift(
        self, held: NDArray[np.int32], features: Features, column: int, count: int, steps: Steps
    ) -> None:
        if count:
            held[:, column] += count
            self.lessons[column] += count
        if steps.any():
            sizes = features.bounds[1:] - features.bounds[:-1]
            held[:, len(self.labels) :] += steps.repeat(sizes, axis=1).T

    def _targets(self) -> range:
        return range(1 if self.two_labels else 0, len(self.labels))

    def _columns(self) -> int:
        return len(self.labels) + len(self._targets())

    def _steps_per_lesson(self) -> int:
        return len(self._targets()) * len(FIELDS)


def _step_per_weight(features: Features) -> Floats:
    sizes = features.bounds[1:] - features.bounds[:-1]
    return np.asarray((sizes + EXTRA_FEATURES) ** -0.5 / WEIGHT_UNIT)


def _telling_fields(found: Evidence, features: Features) -> Floats:
    """Plain texts have no headers, and a field that tells no category apart only adds noise."""
    # Even a feature that every category has keeps some trust.
    one_sided = np.maximum(found.sums.trust - (1 - ONE_SIDEDNESS) * found.sums.known, 0)
    telling = one_sided.mean(axis=0) + np.diff(features.bounds) - found.sums.known[0]
    telling = telling.reshape(features.messages, 1, -1) + 0.01
    weights = telling / (telling + TELLING_FEATURES)
    return np.asarray(weights / weights.sum(axis=2, keepdims=True))
