"""From the categories' scores to a choice. Pure."""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.model import Floats, softmax
from mailfilter.config.settings import Kind

CATEGORY_LESSONS: Final = 5
CATEGORY_CONFIDENCE: Final = 0.95
_CATEGORY_SLOPE: Final = 5.0


class Choice(NamedTuple):
    """The likeliest category."""

    category: str
    probability: float
    confident: bool


def choose(kind: Kind, labels: Sequence[str], lessons: Sequence[int], scores: Floats) -> Choice:
    taught = np.array(lessons) > 0
    slope = _CATEGORY_SLOPE if kind == "adaptive" else 1
    probabilities = softmax(np.where(taught, scores * slope, -np.inf))
    best = int(probabilities.argmax())
    known = (
        sum(count >= CATEGORY_LESSONS for count in lessons) >= 2
        and lessons[best] >= CATEGORY_LESSONS
    )
    # An adaptive score below zero means "not this one", even when the others fit still worse.
    fits = kind != "adaptive" or scores[best] > 0
    probability = float(probabilities[best])
    return Choice(
        labels[best], probability, bool(known and fits and probability >= CATEGORY_CONFIDENCE)
    )
