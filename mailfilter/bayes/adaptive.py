"""The default model: Bayes counts, plus weights that correct the counts' mistakes.

Each lesson owns a bounded weight for each field, set by how far the rest of the model is from
getting that lesson right. A new lesson changes that for the others, so they are visited again:
that is rehearsal. It settles on a model that depends on which lessons are held, and hardly on
their order. docs/accuracy.md has the measurements behind the constants.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes import rehearsal, slips
from mailfilter.bayes.evidence import EXTRA_FEATURES, WEIGHT_UNIT, Evidence, Singles, weigh
from mailfilter.bayes.features import FIELDS, OPENING, TEXT, Features, field_features
from mailfilter.bayes.model import CountModel, Floats, Recall
from mailfilter.bayes.roster import Fit, Steps
from mailfilter.bayes.table import Rows

# A lesson that scores this far toward its label needs no correction.
MARGIN: Final = 0.65
# Its weight is this many times what it falls short by, up to a limit.
RATE: Final = 2.0
MAX_WEIGHT: Final = 1.3
# Fields learn partly from their own error, so that each can stand alone when another is evaded.
OWN_ERROR: Final = 0.5
# A visit keeps this share of a lesson's weight. Lessons that are visited together all correct the
# same error, and would overshoot.
HELD_BACK: Final = 0.3
# A smaller change of weight is not worth storing.
SMALLEST_CHANGE: Final = 0.03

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
    _knows_spam = False
    _next_calibration = 0
    _waiting: tuple[Features, ...] = ()
    """Of the last lessons of the roster, which have had no visit yet."""

    def parts(self, features: Features) -> Floats:
        found = self._weigh(features)
        fields = found.scores.reshape(-1, features.messages, features.segments)
        if not self.two_labels:
            return np.asarray(fields.swapaxes(0, 1) * _telling_fields(found, features), np.float64)
        parts = np.zeros((features.messages, 2, len(FIELDS)))
        parts[:, 1] = self.calibration().weighing.shares(fields[0])
        return parts

    def face_values(self, features: Features) -> Floats:
        fields = self._weigh(features).scores.reshape(-1, len(FIELDS))
        return np.asarray(self.calibration().weighing.bounded(fields).sum(axis=1))

    def contributions(self, features: Features, label: str) -> Floats:
        found, sizes = self._weigh(features), np.diff(features.bounds)
        if self.two_labels:
            sign = 1 if label == self.labels[1] else -1
            weights = self.calibration().weighing.weights
            target, fields = 0, sign * weights / np.maximum(np.abs(found.scores[0]), 1)
        else:
            target, fields = self.labels.index(label), _telling_fields(found, features).ravel()
        return np.asarray(found.shares(target, sizes) * fields.repeat(sizes))

    def teach(self, key: int, features: Features, label: str, *, guess: bool = False) -> None:
        if guess:
            super().teach(key, features, label, guess=True)
            self.revised.add(key)
            return
        self.roster.append(key, self.column(label), guess=False)
        self._waiting += (features,)
        if len(self._waiting) >= rehearsal.group_size(self.lessons):
            self.take_in()

    def take_in(self) -> None:
        if waiting := self._waiting:
            self._waiting = ()
            indexes = np.arange(len(self.roster) - len(waiting), len(self.roster))
            moved = self._visit(indexes, waiting)
            for column, weight in zip(self.roster.rows["column"][indexes], moved, strict=True):
                self._owe(column, weight)

    def hold(
        self, key: int, features: Features | None, label: str, fit: Fit, *, guess: bool = False
    ) -> None:
        self.take_in()
        super().hold(key, features, label, fit, guess=guess)

    def release(self, key: int, features: Features | None) -> None:
        self.take_in()
        if features is not None and (index := self.roster.find(key)) is not None:
            steps = self.roster.steps[index].reshape(-1, len(FIELDS))
            weights = steps / _step_per_weight(np.diff(features.bounds))
            self._owe(self.roster.rows["column"][index], np.abs(weights).max(axis=0).mean())
        super().release(key, features)

    def rehearse(self, recall: Recall, most: int) -> Iterator[None]:
        per_round = rehearsal.round_size(rehearsal.VISITS_PER_ROUND, len(self.roster))
        corrected = -max(slips.SLIP_MARGINS), MARGIN
        while self.is_unsettled and most > 0:
            # A part of a group costs nearly as much as all of it, and later lessons use the rest.
            together = rehearsal.group_size(self.lessons)
            count = min(together * math.ceil(self._visits_owed / together), most, per_round)
            due = rehearsal.most_due(self.roster.rows, self.visits, count, corrected)
            for start in range(0, len(due), together):
                indexes = due[start : start + together]
                recalled = recall(self.roster.rows["key"][indexes].tolist())
                self.roster.rows["visited"][indexes] = self.visits
                if found := [one for one in recalled if one is not None]:
                    self._visit(indexes[[one is not None for one in recalled]], found)
                yield
            self._visits_owed -= count
            most -= count

    def _calibrate_if_due(self) -> None:
        if self.two_labels and self.visits >= self._next_calibration:
            (self._field_weights, _), _, spam = self.calibration()
            self._knows_spam = slips.knows_spam(spam)
            wait = rehearsal.round_size(rehearsal.VISITS_PER_CALIBRATION, len(self.roster))
            self._next_calibration = self.visits + wait

    def _visit(self, indexes: NDArray[np.intp], lessons: Sequence[Features]) -> Floats:
        """Score lessons as if unseen, and set their weights by that. Returns how far each moved."""
        self._calibrate_if_due()
        features, rows = Features.join(lessons), self.roster.rows[indexes]
        sizes = (features.bounds[1:] - features.bounds[:-1]).reshape(len(rows), -1)
        steps = self.roster.steps[indexes].reshape(len(rows), -1, len(FIELDS))
        is_own = rows["column"][:, None] == np.arange(len(self.labels))
        counts = is_own & rows["counted"][:, None]
        # Take what each lesson adds to the table out of what is read for it.
        added, places = _row_of_each_field(counts, steps), self.table.places(features.slots)
        held = self.table.take(places)
        held -= added.reshape(sizes.size, -1).T.repeat(sizes.ravel(), axis=1).T
        others = (self.lessons - counts.sum(axis=0) / len(rows)).tolist()
        found = weigh(held, features.bounds, others, self._targets().start)
        scores = found.scores.reshape(-1, *sizes.shape).swapaxes(0, 1)

        signs = np.where(is_own[:, self._targets().start :, None], 1, -1)
        margins = signs * scores
        overall = (margins @ self._field_weights)[:, :, None]
        rows["margin"], rows["scores"] = overall.min(axis=(1, 2)), scores[:, 0]
        counted = rows["margin"] >= 0
        for one in (~counted).nonzero()[0].tolist():
            counted[one] = not self._is_slip(indexes[one], rows["margin"][one], margins[one, 0])
        scale = _step_per_weight(sizes)[:, None]
        weights = _weights_for(margins, overall) * counted[:, None, None]
        held_back = HELD_BACK * (counted & rows["counted"])[:, None, None]
        wanted = ((1 - held_back) * weights * (signs * scale) + held_back * steps).astype(np.int32)
        moved = (np.abs(wanted - steps) / scale).max(axis=1)

        rows["visited"] = np.arange(self.visits + 1, self.visits + 1 + len(rows))
        is_changed = (counted != rows["counted"]) | (moved.max(axis=1) > SMALLEST_CHANGE)
        new_counts = is_own & counted[:, None]
        changes = _row_of_each_field(new_counts, wanted) - added
        starts = features.bounds[:: len(FIELDS)].tolist()
        for one in is_changed.nonzero()[0].tolist():
            its_places = places[starts[one] : starts[one + 1]]
            self.table.add(its_places, changes[one], sizes[one])
            self.roster.steps[indexes[one]] = wanted[one].ravel()
        self.lessons = (self.lessons + new_counts.sum(axis=0) - counts.sum(axis=0)).tolist()
        rows["counted"] = counted
        np.copyto(rows["changed"], rows["visited"], where=is_changed)
        self.roster.rows[indexes], self._calibration = rows, None
        self.visits += len(rows)
        self.revised.update(rows["key"].tolist())
        return np.asarray(moved.sum(axis=1) / len(FIELDS))

    def _is_slip(self, index: int, margin: float, by_field: Singles) -> bool:
        if not self.two_labels:
            return False
        rows = self.roster.rows
        key, column, *_ = rows[index].item()
        # Its words must be against it too, or a friend's new mail program would be enough.
        margin = max(margin, (by_field[TEXT] + by_field[OPENING]) / 2)
        if not slips.is_contradicted(
            column, margin, self.backing(key), self.lessons, spam_is_known=self._knows_spam
        ):
            return False
        is_aside = ~(rows["counted"] | rows["guess"]) & (rows["visited"] > 0)
        is_aside[index] = False
        aside: int = self.count_by_label(is_aside)[column]
        return aside < slips.most_slips(column, self.lessons)

    def _owe(self, column: int, weight: float) -> None:
        self._visits_owed += rehearsal.visits_for(weight, self.lessons[column], len(self.roster))

    def _weigh(self, features: Features) -> Evidence:
        held = self.table.read(features.slots)
        return weigh(held, features.bounds, self.lessons, self._targets().start)

    def _add(self, features: Features, column: int, count: int, steps: Steps) -> None:
        counts = count * (np.arange(len(self.labels)) == column)
        (added,) = _row_of_each_field(counts[None], steps.reshape(1, -1, len(FIELDS)))
        sizes = features.bounds[1:] - features.bounds[:-1]
        self.table.add(self.table.places(features.slots), added, sizes)
        self.lessons[column] += count

    def _targets(self) -> range:
        return range(1 if self.two_labels else 0, len(self.labels))

    def _columns(self) -> int:
        return len(self.labels) + len(self._targets())

    def _steps_per_lesson(self) -> int:
        return len(self._targets()) * len(FIELDS)


def _weights_for(margins: Singles, overall: Floats) -> Floats:
    """From how far each field, and the lesson as a whole, scores toward the lesson's label."""
    errors = OWN_ERROR * np.maximum(MARGIN - margins, 0)
    errors += (1 - OWN_ERROR) * np.maximum(MARGIN - overall, 0)
    return np.asarray(np.minimum(RATE * errors, MAX_WEIGHT))


def _row_of_each_field(counts: NDArray[np.generic], steps: Steps) -> Rows:
    """By lesson and field, what it adds to the table at each of that field's slots."""
    lessons, labels = counts.shape
    rows = np.empty((lessons, len(FIELDS), labels + steps.shape[1]), np.int32)
    rows[:, :, :labels], rows[:, :, labels:] = counts[:, None], steps.swapaxes(1, 2)
    return rows


def _step_per_weight(sizes: NDArray[np.intp]) -> Floats:
    return np.asarray((sizes + EXTRA_FEATURES) ** -0.5 / WEIGHT_UNIT)


def _telling_fields(found: Evidence, features: Features) -> Floats:
    """Plain texts have no headers, and a field that tells no category apart only adds noise."""
    telling = found.sums.trust.mean(axis=0) + np.diff(features.bounds) - found.sums.known[0]
    telling = telling.reshape(features.messages, 1, -1) + 0.01
    weights = telling / (telling + TELLING_FEATURES)
    return np.asarray(weights / weights.sum(axis=2, keepdims=True))
