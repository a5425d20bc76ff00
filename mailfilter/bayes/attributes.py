"""Naive Bayes on attributes rather than words: discrete ones, and numbers."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Final, Generic, TypeVar

import numpy as np

from mailfilter.bayes.model import softmax

Value = TypeVar("Value")

# Without it, an attribute that never varied in one class would have an infinite density there.
VARIANCE_SMOOTHING: Final = 1e-9


class _AttributeModel(ABC, Generic[Value]):
    def __init__(self) -> None:
        self.lessons: Counter[str] = Counter()

    def learn(self, attributes: Mapping[str, Value], label: str, count: int = 1) -> None:
        self.lessons[label] += count
        for name, value in attributes.items():
            self._count(name, value, label, count)

    def unlearn(self, attributes: Mapping[str, Value], label: str) -> None:
        self.learn(attributes, label, -1)

    def log_likelihood(self, attributes: Mapping[str, Value], label: str) -> float:
        """The logarithm of P(attributes | label), which leaves the prior out."""
        return sum(self._log_density(name, value, label) for name, value in attributes.items())

    def log_joint(self, attributes: Mapping[str, Value]) -> dict[str, float]:
        """For each label with lessons, the logarithm of P(label) P(attributes | label)."""
        return {
            label: math.log(lessons / self.lessons.total()) + self.log_likelihood(attributes, label)
            for label, lessons in self.lessons.items()
            if lessons
        }

    def probabilities(self, attributes: Mapping[str, Value]) -> dict[str, float]:
        joint = self.log_joint(attributes)
        if max(joint.values(), default=-math.inf) == -math.inf:
            raise ValueError("no label has lessons that allow these attributes")
        return dict(zip(joint, softmax(np.array(list(joint.values()))).tolist(), strict=True))

    @abstractmethod
    def _count(self, name: str, value: Value, label: str, count: int) -> None: ...

    @abstractmethod
    def _log_density(self, name: str, value: Value, label: str) -> float: ...


class Categorical(_AttributeModel[str]):
    """Each attribute has one of a few values. `smoothing` is 1 for Laplace's rule, 0 for none."""

    def __init__(self, smoothing: float = 1.0) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.counts: dict[str, dict[str, dict[str, int]]] = {}
        """By attribute, value and label."""

    def _count(self, name: str, value: str, label: str, count: int) -> None:
        by_label = self.counts.setdefault(name, {}).setdefault(value, {})
        by_label[label] = by_label.get(label, 0) + count
        if not any(by_label.values()):
            del self.counts[name][value]

    def _log_density(self, name: str, value: str, label: str) -> float:
        values = self.counts.get(name, {})
        if value not in values:
            return 0.0
        seen = values[value].get(label, 0) + self.smoothing
        total = sum(by_label.get(label, 0) + self.smoothing for by_label in values.values())
        return math.log(seen / total) if seen else -math.inf


class Gaussian(_AttributeModel[float]):
    """Each attribute is normally distributed within each label."""

    def __init__(self) -> None:
        super().__init__()
        self.moments: dict[str, dict[str, list[Fraction]]] = {}
        """By attribute and label: the count, sum and sum of squares.

        They are exact, so unlearning leaves no rounding behind and no variance cancels to noise.
        """

    def mean_and_variance(self, name: str, label: str) -> tuple[float, float]:
        return _mean_and_variance(*self.moments[name][label])

    def _count(self, name: str, value: float, label: str, count: int) -> None:
        exact = Fraction(value)
        sums = self.moments.setdefault(name, {}).setdefault(label, [Fraction(0)] * 3)
        for power in range(3):
            sums[power] += count * exact**power
        if not sums[0]:
            del self.moments[name][label]

    def _log_density(self, name: str, value: float, label: str) -> float:
        by_label = self.moments.get(name, {})
        if any(lessons and other not in by_label for other, lessons in self.lessons.items()):
            return 0.0
        if label not in by_label:
            return 0.0
        mean, variance = self.mean_and_variance(name, label)
        pooled = (sum(sums, Fraction(0)) for sums in zip(*by_label.values(), strict=True))
        overall = _mean_and_variance(*pooled)[1]
        variance += VARIANCE_SMOOTHING * (overall or 1)
        return -(math.log(2 * math.pi * variance) + (value - mean) ** 2 / variance) / 2


def _mean_and_variance(count: Fraction, total: Fraction, squares: Fraction) -> tuple[float, float]:
    mean = total / count
    return float(mean), float(squares / count - mean * mean)
