"""What each part of the default model is worth, and what attributes would add."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final
from unittest.mock import patch

from benchmarks.accuracy import Examples
from benchmarks.corpus import Corpus, row
from mailfilter.bayes import Adaptive, adaptive, calibration, evidence, features
from mailfilter.bayes.attributes import Categorical, Gaussian
from mailfilter.bayes.message_attributes import (
    discrete_attributes,
    numeric_attributes,
    ranged_attributes,
)
from mailfilter.evaluation.measures import spam_measures
from mailfilter.evaluation.replay import Result
from mailfilter.filter import LABELS
from mailfilter.filter.batch import batched
from mailfilter.message.digest import Digest

MOST_MESSAGES: Final = 3000

_BLANKED: Final = ("headers", "text", "subject")
_CONSTANTS: Final = {
    "no corrective weights": (adaptive, "RATE", 0),
    "no Bayes evidence": (evidence, "DAMPING", 1e9),
    "no novelty term": (evidence, "NOVELTY", 0),
    "fields share one error": (adaptive, "OWN_ERROR", 0),
    "no sender field": (features, "trait_lines", lambda _: "\nnone"),
    "fields weigh alike": (calibration, "HALF_LEARNED", math.inf),
    "no 4-grams": (features, "OPENING_BYTES", 0),
}
_ATTRIBUTES: Final[dict[str, tuple[Callable[[], Any], Callable[[Digest], Any]]]] = {
    "discrete attributes": (Categorical, discrete_attributes),
    "numbers in ranges": (Categorical, ranged_attributes),
    "numbers as normal distributions": (Gaussian, numeric_attributes),
}
# The most that attributes may move a score by.
_ATTRIBUTE_WEIGHT: Final = 0.1


def _scores(examples: Examples) -> list[float]:
    model = Adaptive(LABELS, two_labels=True)
    scores = []
    for group in batched(examples):
        extracted = model.extract([digest for _, digest in group])
        for index, (label, _) in enumerate(group):
            scores.append(float(model.scores(extracted.message(index))[0, 1]))
            model.learn(extracted.message(index), label)
    return scores


def _scores_without(field: str, examples: Examples) -> list[float]:
    return _scores([(label, digest._replace(**{field: ""})) for label, digest in examples])


def _scores_with(
    kind: Callable[[], Any], attributes_of: Callable[[Digest], Any], examples: Examples
) -> list[float]:
    pairs = zip(_scores(examples), _attribute_scores(kind, attributes_of, examples), strict=True)
    return [score + _ATTRIBUTE_WEIGHT * math.tanh(log_odds / 4) for score, log_odds in pairs]


def _attribute_scores(
    kind: Callable[[], Any], attributes_of: Callable[[Digest], Any], examples: Examples
) -> list[float]:
    model, scores = kind(), []
    for label, digest in examples:
        attributes = attributes_of(digest)
        scores.append(
            model.log_likelihood(attributes, "spam") - model.log_likelihood(attributes, "ham")
        )
        model.learn(attributes, label)
    return scores


def ablation(corpora: Sequence[Corpus]) -> None:
    def report(name: str, score: Callable[[Examples], list[float]]) -> None:
        figures = []
        for examples in (corpus.mixed[:MOST_MESSAGES] for corpus in corpora):
            results = [
                Result(label, value, "", 0)
                for (label, _), value in zip(examples, score(examples), strict=True)
            ]
            figures.append(spam_measures(results).roca_percent or 0)
        row(name, *(f"{figure:.3f}" for figure in (*figures, statistics.geometric_mean(figures))))

    row(
        "(1-ROCA)%",
        *(corpus.name for corpus in corpora),
        "geometric mean",
    )
    report("the default", _scores)
    for name, change in _CONSTANTS.items():
        with patch.object(*change):
            report(name, _scores)
    for field in _BLANKED:
        report(f"no {field}", partial(_scores_without, field))
    for name, form in _ATTRIBUTES.items():
        report(f"with {name}", partial(_scores_with, *form))


BENCHMARKS = {"ablation": ablation}
