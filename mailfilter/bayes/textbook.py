"""Bernoulli and multinomial naive Bayes as the textbooks give them.

Both work in log space, with Laplace smoothing and class priors. The vocabulary is every word of
the lessons held, and words outside it are ignored.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.features import Features, word_features
from mailfilter.bayes.hashing import SLOT_BITS, Slots
from mailfilter.bayes.model import CountModel, Floats, softmax
from mailfilter.bayes.roster import Steps


class _Textbook(CountModel):
    part_names = ("prior", "words", "absent words")
    extract = staticmethod(word_features)
    _counts_repeats: ClassVar[bool]

    def __init__(
        self, labels: Sequence[str] = (), *, two_labels: bool = False, bits: int = SLOT_BITS
    ) -> None:
        super().__init__(labels, two_labels=two_labels, bits=bits)
        self._vocabulary = 0

    def parts(self, features: Features) -> Floats:
        parts = np.empty((features.messages, len(self.labels), 3))
        # A label without lessons gets a vanishing prior rather than the logarithm of zero.
        lessons = np.maximum(self.lessons, 1e-9)
        parts[:, :, 0] = np.log(lessons / lessons.sum())
        parts[:, :, 2] = self._all_absent()
        for index in range(features.messages):
            slots, repeats = self._distinct(features.message(index))
            parts[index, :, 1] = repeats @ self._known_evidence(slots)
        return parts

    def probabilities(self, features: Features) -> Floats:
        """By message and label."""
        return softmax(self.scores(features))

    def contributions(self, features: Features, label: str) -> Floats:
        evidence = self._known_evidence(features.slots)
        own = evidence[:, self.labels.index(label)]
        shares = own - (evidence.sum(axis=1) - own) / max(len(self.labels) - 1, 1)
        if not self._counts_repeats:
            rows = self.table.coarse(features.slots)
            _, word, repeats = np.unique(rows, return_inverse=True, return_counts=True)
            shares /= repeats[word]
        return np.asarray(shares)

    def _add(self, features: Features, column: int, count: int, steps: Steps) -> None:
        slots, repeats = self._distinct(features)
        places = self.table.places(slots)
        held = self.table.take(places)
        before = held[:, column].copy()
        self._vocabulary -= int(held.any(axis=1).sum())
        held[:, column] += count * repeats
        self._vocabulary += int(held.any(axis=1).sum())
        self.table.put(places, held)
        self.lessons[column] += count
        self._recount(self.labels[column], before, held[:, column])

    def restore(self) -> None:
        super().restore()
        _, used = self.table.arrays()
        self._vocabulary = len(used)
        for label, counts in zip(self.labels, used.T, strict=True):
            self._recount(label, np.zeros_like(counts), counts)

    def _distinct(self, features: Features) -> tuple[Slots, NDArray[np.intp]]:
        """A slot for each row of the table, and how often it counts."""
        rows, repeats = np.unique(self.table.coarse(features.slots), return_counts=True)
        slots = rows << np.uint32(SLOT_BITS - self.table.bits)
        return slots, repeats if self._counts_repeats else np.ones_like(repeats)

    def _known_evidence(self, slots: Slots) -> Floats:
        held = self.table.read(slots)
        return np.asarray(self._evidence(held) * held.any(axis=1, keepdims=True))

    @abstractmethod
    def _evidence(self, counts: NDArray[np.int32]) -> Floats:
        """By word and label: what the word adds to the log-likelihood."""

    @abstractmethod
    def _all_absent(self) -> Floats:
        """By label: the log-likelihood of a message without any word."""

    @abstractmethod
    def _recount(self, label: str, before: NDArray[np.int32], after: NDArray[np.int32]) -> None:
        """Keep sums over the whole vocabulary up to date, so that no score has to scan it."""


class Multinomial(_Textbook):
    """A message is a bag of words, and every repeat counts."""

    _counts_repeats = True

    def __init__(
        self, labels: Sequence[str] = (), *, two_labels: bool = False, bits: int = SLOT_BITS
    ) -> None:
        super().__init__(labels, two_labels=two_labels, bits=bits)
        self._words: dict[str, int] = {}

    def _evidence(self, counts: NDArray[np.int32]) -> Floats:
        words = np.array([self._words.get(label, 0) for label in self.labels])
        return np.asarray(np.log((counts + 1) / (words + max(self._vocabulary, 1))))

    def _all_absent(self) -> Floats:
        return np.zeros(len(self.labels))

    def _recount(self, label: str, before: NDArray[np.int32], after: NDArray[np.int32]) -> None:
        self._words[label] = self._words.get(label, 0) + int((after - before).sum())


class Bernoulli(_Textbook):
    """A message is a set of words, and the words that it lacks count too."""

    _counts_repeats = False

    def __init__(
        self, labels: Sequence[str] = (), *, two_labels: bool = False, bits: int = SLOT_BITS
    ) -> None:
        super().__init__(labels, two_labels=two_labels, bits=bits)
        # Per label, item n is the number of words that are in exactly n + 1 of its lessons.
        self._spectra: dict[str, NDArray[np.intp]] = {}

    def _evidence(self, counts: NDArray[np.int32]) -> Floats:
        return np.asarray(np.log((counts + 1) / (np.array(self.lessons) - counts + 1)))

    def _all_absent(self) -> Floats:
        sums = []
        for label, lessons in zip(self.labels, self.lessons, strict=True):
            spectrum = self._spectra.get(label, np.zeros(0, np.intp))[:lessons]
            absent = np.log((lessons + 1 - np.arange(len(spectrum) + 1)) / (lessons + 2))
            sums.append(spectrum @ absent[1:] + (self._vocabulary - spectrum.sum()) * absent[0])
        return np.array(sums)

    def _recount(self, label: str, before: NDArray[np.int32], after: NDArray[np.int32]) -> None:
        old = self._spectra.get(label, np.zeros(0, np.intp))
        spectrum = np.bincount(after, minlength=len(old) + 1)
        spectrum -= np.bincount(before, minlength=len(spectrum))
        spectrum[1 : len(old) + 1] += old
        self._spectra[label] = spectrum[1:]
