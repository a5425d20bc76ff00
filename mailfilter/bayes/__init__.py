"""Naive Bayes models and their features. NumPy only: no I/O and no clock."""

from mailfilter.bayes.adaptive import Adaptive
from mailfilter.bayes.textbook import Bernoulli, Multinomial

__all__ = ["Adaptive", "Bernoulli", "Multinomial"]
