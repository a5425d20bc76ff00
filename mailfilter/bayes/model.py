"""What every model of hashed features shares: a table of integers that lessons add to.

A lesson only ever adds integers, so the order of replay does not matter and subtracting a lesson
leaves no trace of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Final

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.features import Features
from mailfilter.bayes.hashing import SLOT_BITS
from mailfilter.message.digest import Digest

Floats = NDArray[np.float64]
Steps = NDArray[np.int32]

NO_STEPS: Final[Steps] = np.zeros(0, np.int32)


class CountModel(ABC):
    """Column i of `table` counts features for `labels[i]`. A subclass may add columns after those.

    With `two_labels`, the given labels are the only two. Otherwise new ones may come at any time.
    """

    part_names: ClassVar[tuple[str, ...]]

    def __init__(
        self, labels: Sequence[str] = (), *, two_labels: bool = False, bits: int = SLOT_BITS
    ) -> None:
        self.labels = list(labels)
        self.lessons = [0] * len(self.labels)
        self.two_labels = two_labels
        self._unused_bits = SLOT_BITS - bits
        self.table: NDArray[np.int32] = np.zeros((1 << bits, self._columns()), np.int32)
        self._is_written = False

    @staticmethod
    @abstractmethod
    def extract(digests: Sequence[Digest]) -> Features:
        """The features that this kind of model reads, for at most `MAX_BATCH` messages."""

    @abstractmethod
    def parts(self, features: Features) -> Floats:
        """Evidence by message, label and `part_names`. A label's score is the sum of its parts."""

    @abstractmethod
    def contributions(self, features: Features, label: str) -> Floats:
        """What each of one message's slots adds to the score of a label over the others."""

    @abstractmethod
    def add(self, features: Features, label: str, steps: Steps = NO_STEPS, count: int = 1) -> None:
        """Add `count` times one message's counts, and `steps` as they are given."""

    def learn(self, features: Features, label: str) -> Steps:
        """Teach one message. Keep the result for `unlearn`."""
        self.add(features, label)
        return NO_STEPS

    def unlearn(self, features: Features, label: str, steps: Steps = NO_STEPS) -> None:
        self.add(features, label, -steps, -1)

    def scores(self, features: Features) -> Floats:
        """By message and label. The highest is the model's choice."""
        return np.asarray(self.parts(features).sum(axis=2))

    def counts(self, slots: NDArray[np.uint32]) -> NDArray[np.int32]:
        return self.table.take(self._rows(slots), axis=0)[:, : len(self.labels)]

    def restore(self, lessons: Sequence[int]) -> None:
        """Call after filling `table` with what another instance held."""
        self.lessons, self._is_written = list(lessons), True

    def column(self, label: str) -> int:
        """The label's index. A new label gets the next one."""
        if not self._is_written:
            # A model without lessons takes no memory. Linux gives it huge pages, which make
            # lessons a third faster, only if it is written before it is read.
            self.table, self._is_written = np.full_like(self.table, 0), True
        if label not in self.labels:
            if self.two_labels:
                raise ValueError(f"the label must be one of {self.labels}, not {label!r}")
            known, old = len(self.labels), self.table
            self.labels.append(label)
            self.lessons.append(0)
            self.table = np.zeros((len(old), self._columns()), np.int32)
            self.table[:, :known] = old[:, :known]
            self.table[:, known + 1 : old.shape[1] + 1] = old[:, known:]
        return self.labels.index(label)

    def _columns(self) -> int:
        return len(self.labels)

    def _rows(self, slots: NDArray[np.uint32]) -> NDArray[np.intp]:
        return (slots >> self._unused_bits if self._unused_bits else slots).astype(np.intp)


def softmax(scores: Floats) -> Floats:
    """Log-likelihoods to probabilities, along the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
