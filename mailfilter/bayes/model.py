"""What every model of hashed features shares: a table of integers that lessons add to.

The table is always the sum of what the roster says each lesson adds. Integers add up exactly, so
the same roster gives the same table in any process, and taking a lesson out leaves no trace of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.calibration import Calibration, calibrate
from mailfilter.bayes.calibration import Floats as Floats
from mailfilter.bayes.features import Features
from mailfilter.bayes.hashing import SLOT_BITS
from mailfilter.bayes.roster import Fit, Roster, Steps
from mailfilter.bayes.slips import Backing
from mailfilter.bayes.table import Table
from mailfilter.message.digest import Digest

Recall = Callable[[Sequence[int]], Sequence[Features | None]]
"""From lessons' keys to their features, or None for those that are lost."""


class CountModel(ABC):
    """Column i of `table` counts features for `labels[i]`. A subclass may add columns after those.

    With `two_labels`, the given labels are the only two. Otherwise new ones may come at any time.
    `learn` and `unlearn` are all that a model in memory needs. A caller that keeps the lessons
    elsewhere uses `teach`, `release` and `rehearse` with keys of its own, and `hold` and `drop` to
    copy what another instance did.
    """

    part_names: ClassVar[tuple[str, ...]]
    rehearses: ClassVar[bool] = False
    """Its lessons have fits that are worth keeping."""

    def __init__(
        self, labels: Sequence[str] = (), *, two_labels: bool = False, bits: int = SLOT_BITS
    ) -> None:
        self.labels = list(labels)
        self.lessons = [0] * len(self.labels)
        """By label, those that are counted."""
        self.two_labels = two_labels
        self.table = Table(self._columns(), bits)
        self.roster = Roster(self._steps_per_lesson())
        self.visits = 0
        self._visits_owed = 0.0
        self._calibration: Calibration | None = None
        self.revised: set[int] = set()
        """The keys whose fits have changed since the caller last emptied this."""
        self.backing: Callable[[int], Backing] = lambda key: 0
        """For a lesson that the model disagrees with."""
        self._features: dict[int, Features] = {}

    @staticmethod
    @abstractmethod
    def extract(digests: Sequence[Digest]) -> Features:
        """The features that this kind of model reads."""

    @abstractmethod
    def parts(self, features: Features) -> Floats:
        """Evidence by message, label and `part_names`. A label's score is the sum of its parts."""

    @abstractmethod
    def contributions(self, features: Features, label: str) -> Floats:
        """What each of one message's slots adds to the score of a label over the others."""

    def scores(self, features: Features) -> Floats:
        """By message and label. The highest is the model's choice."""
        return np.asarray(self.parts(features).sum(axis=2))

    def face_values(self, features: Features) -> Floats:
        """For two labels, each message's score toward the second, with no eye for padding."""
        return np.asarray(np.diff(self.scores(features))[:, 0])

    def counts(self, slots: NDArray[np.uint32]) -> NDArray[np.int32]:
        return self.table.read(slots)[:, : len(self.labels)]

    def calibration(self) -> Calibration:
        """For two labels."""
        if self._calibration is None:
            rows = self.roster.rows
            of_label = (rows["counted"] & (rows["column"] == column) for column in (0, 1))
            self._calibration = calibrate(*(rows["scores"][chosen] for chosen in of_label))
        return self._calibration

    def learn(self, features: Features, label: str) -> int:
        """Teach one message. Keep the result for `unlearn`."""
        key = next(reversed(self._features), 0) + 1
        self._features[key] = features
        self.teach(key, features, label)
        self.take_in()
        self._rehearse_from_memory()
        return key

    def unlearn(self, features: Features, label: str, key: int) -> None:
        self.release(key, features)
        del self._features[key]
        self._rehearse_from_memory()

    def teach(self, key: int, features: Features, label: str, *, guess: bool = False) -> None:
        """Take a new lesson. A guess is no ground for correcting, nor for calling mail spam."""
        self.hold(key, features, label, Fit(counted=not (guess and self.two_labels)), guess=guess)

    def take_in(self) -> None:  # noqa: B027 (most kinds keep no lesson waiting)
        """After `teach`, which may keep a few lessons waiting to fit them together."""

    def release(self, key: int, features: Features | None) -> None:
        """Take a lesson back. Without its `features`, the table keeps what it added."""
        self.drop(key, features)

    @property
    def is_unsettled(self) -> bool:
        return round(self._visits_owed) > 0

    def consider_settled(self) -> None:
        """Many changes at once need far fewer visits than as many one by one."""
        self._visits_owed = min(self._visits_owed, 0.5)

    def rehearse(self, recall: Recall, most: int) -> Iterator[None]:
        """Adapt up to `most` lessons to the latest changes. Yields between steps."""
        return iter(())

    def hold(
        self, key: int, features: Features | None, label: str, fit: Fit, *, guess: bool = False
    ) -> None:
        """Give a new or known lesson this fit. `features` are needed if it `is_changed_by` that."""
        if (index := self.roster.find(key)) is None:
            index = self.roster.append(key, self.column(label), guess=guess)
        row, steps = self.roster.rows[index], self.roster.steps[index]
        if features is not None:
            wanted = np.frombuffer(fit.steps.ljust(steps.nbytes, b"\0"), np.int32)
            self._add(features, row["column"], fit.counted - int(row["counted"]), wanted - steps)
            steps[:], row["counted"], row["changed"] = wanted, fit.counted, fit.visited
        row["margin"], row["visited"] = fit.margin, fit.visited
        row["scores"], self._calibration = np.frombuffer(fit.scores, "<f4"), None
        self.visits = max(self.visits, fit.visited)

    def is_changed_by(self, key: int, fit: Fit) -> bool:
        if (index := self.roster.find(key)) is None:
            return True
        held = self.roster.fit(index)
        return (held.counted, held.steps) != (fit.counted, fit.steps)

    def drop(self, key: int, features: Features | None) -> None:
        """Take a lesson out, where `hold` brings the other lessons' new fits."""
        if (index := self.roster.find(key)) is not None:
            row = self.roster.rows[index]
            if features is not None:
                self._add(features, row["column"], -int(row["counted"]), -self.roster.steps[index])
            self.roster.remove(index)
            self.revised.discard(key)
            self._calibration = None

    def arrays(self) -> list[NDArray[np.generic]]:
        """All that it holds, once its table has been replaced by a packed one."""
        return [*self.table.arrays(), self.roster.rows, self.roster.steps]

    def make_room(self, lessons: int, rows: int) -> None:
        """In an empty model, to fill through `arrays` before `restore`."""
        self.roster = Roster(self._steps_per_lesson(), lessons)
        self.table = Table(self._columns(), self.table.bits, rows)

    def restore(self) -> None:
        self.table.restore()
        rows = self.roster.rows
        self.lessons = self.count_by_label(rows["counted"])
        self.visits = int(rows["visited"].max(initial=0))

    def count_by_label(self, chosen: NDArray[np.bool_]) -> list[int]:
        """`chosen` has an item for each row of the roster."""
        columns = self.roster.rows["column"][chosen]
        return list(np.bincount(columns, minlength=len(self.labels)).tolist())

    def column(self, label: str) -> int:
        """The label's index. A new label gets the next one."""
        if label not in self.labels:
            if self.two_labels:
                raise ValueError(f"the label must be one of {self.labels}, not {label!r}")
            known, columns = len(self.labels), self._columns()
            self.labels.append(label)
            self.lessons.append(0)
            self.table.add_columns([known] + [columns] * (self._columns() - columns - 1))
            self.roster.widen(self._steps_per_lesson())
        return self.labels.index(label)

    @abstractmethod
    def _add(self, features: Features, column: int, count: int, steps: Steps) -> None:
        """Add `count` times one message's counts, and the steps."""

    def _rehearse_from_memory(self) -> None:
        for _ in self.rehearse(lambda keys: [self._features[key] for key in keys], 100):
            pass

    def _columns(self) -> int:
        return len(self.labels)

    def _steps_per_lesson(self) -> int:
        return 0


def softmax(scores: Floats) -> Floats:
    """Log-likelihoods to probabilities, along the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
