"""The one door for every front end: judge, teach, forget."""

from mailfilter.filter.batch import Batch
from mailfilter.filter.core import Filter, Lesson
from mailfilter.filter.verdict import Judgement

__all__ = ["Batch", "Filter", "Judgement", "Lesson"]
