"""The measures of the TREC spam track, and the error rate for categories."""

from collections import Counter
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.model import Floats
from mailfilter.evaluation.replay import Result

HAM_LOSS: Final = 0.001


class SpamMeasures(NamedTuple):
    ham: int
    spam: int
    ham_junked: int
    spam_missed: int
    """Unsure counts as missed."""
    unsure: int
    roca_percent: float | None
    """The share of ham/spam pairs ranked the wrong way round, ties counting half."""
    missed_percent_at_ham_loss: float | None


class CategoryMeasures(NamedTuple):
    messages: int
    errors: int
    error_percent: float
    by_category: dict[str, tuple[int, int]]
    """Messages and errors."""


def sorted_scores(results: Sequence[Result], label: str) -> Floats:
    return np.sort([result.score for result in results if result.label == label])


def spam_measures(results: Sequence[Result]) -> SpamMeasures:
    ham, spam = sorted_scores(results, "ham"), sorted_scores(results, "spam")
    roca = missed = None
    if len(ham) and len(spam):
        right = (ham.searchsorted(spam, "left") + ham.searchsorted(spam, "right")).sum() / 2
        roca = float(100 * (1 - right / (len(ham) * len(spam))))
        missed = float(100 * np.mean(spam <= ham[-1 - int(len(ham) * HAM_LOSS)]))
    counts = Counter((result.label, result.verdict) for result in results)
    unsure = counts["ham", "unsure"] + counts["spam", "unsure"]
    ham_junked, spam_missed = counts["ham", "spam"], len(spam) - counts["spam", "spam"]
    return SpamMeasures(len(ham), len(spam), ham_junked, spam_missed, unsure, roca, missed)


def category_measures(results: Sequence[Result]) -> CategoryMeasures:
    totals = Counter(result.label for result in results)
    errors = Counter(result.label for result in results if result.verdict != result.label)
    by_category = {label: (totals[label], errors[label]) for label in sorted(totals)}
    return CategoryMeasures(
        len(results), errors.total(), 100 * errors.total() / len(results), by_category
    )
