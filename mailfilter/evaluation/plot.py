"""Draw the ROC and learning curves. It needs matplotlib, from the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mailfilter.evaluation.measures import sorted_scores
from mailfilter.evaluation.replay import Result


def plot(results: Sequence[Result], path: Path, *, categories: bool) -> None:
    figure = Figure(figsize=(6 if categories else 11, 4.5), layout="constrained")
    if categories:
        curves = {"wrong category": [result.verdict != result.label for result in results]}
    else:
        _roc(figure.add_subplot(1, 2, 1), results)
        curves = {
            "spam missed": [result.label == "spam" != result.verdict for result in results],
            "ham junked": [result.label != "spam" == result.verdict for result in results],
        }
    axes = figure.add_subplot(*((1, 1, 1) if categories else (1, 2, 2)))
    for name, mistakes in curves.items():
        axes.plot(np.cumsum(mistakes), label=name)
    axes.set(title="Learning curve", xlabel="Messages", ylabel="Mistakes so far")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(path)


def _roc(axes: Axes, results: Sequence[Result]) -> None:
    ham, spam = sorted_scores(results, "ham")[::-1], sorted_scores(results, "spam")
    caught = 100 * (1 - spam.searchsorted(ham, "right") / max(len(spam), 1))
    axes.step(100 * np.arange(1, len(ham) + 1) / max(len(ham), 1), caught, where="pre")
    axes.set(title="ROC", xlabel="Ham junked (%)", ylabel="Spam caught (%)", xscale="log")
    axes.grid(alpha=0.3)
