"""The one door to the models and the store. Front ends import from here, and never the store."""

from mailfilter.filter.account import AccountStore
from mailfilter.filter.batch import Batch
from mailfilter.filter.core import Filter
from mailfilter.filter.judgement import Judgement
from mailfilter.filter.lesson import LABELS, Lesson
from mailfilter.store.history import Aside, Entry, Outcome, Search
from mailfilter.store.ledger import Selection, Source, Task
from mailfilter.store.mentions import Mention

__all__ = [
    "LABELS",
    "AccountStore",
    "Aside",
    "Batch",
    "Entry",
    "Filter",
    "Judgement",
    "Lesson",
    "Mention",
    "Outcome",
    "Search",
    "Selection",
    "Source",
    "Task",
]
