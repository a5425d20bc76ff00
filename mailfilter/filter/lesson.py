"""What can be taught about a message."""

from typing import Final, NamedTuple

from mailfilter.errors import LabelError
from mailfilter.store.ledger import Source, Task

LABELS: Final = ("ham", "spam")


class Lesson(NamedTuple):
    label: str
    """`spam`, `ham`, or a category."""
    source: Source = Source.USER
    rescue: bool = False
    """The user took the message out of Junk, which protects its sender."""
    is_category: bool = False
    """Even if the label is `spam` or `ham`, as it can be in a corpus of many classes."""

    @property
    def task(self) -> Task:
        return Task.CATEGORY if self.is_category or self.label not in LABELS else Task.SPAM


def label_named(name: str) -> str:
    """For a name that a person typed, so that `Spam` is spam and not a new category."""
    if not (name.strip() and name.isprintable()):
        raise LabelError(f"{name!r} cannot be the name of a category")
    return name.strip().lower() if name.strip().lower() in LABELS else name
