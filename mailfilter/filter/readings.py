"""What a verdict needs from a user's lessons besides a score. Each is too slow to read every time.

Contract: a reading is kept with its Learner until the lessons change, in this process or another.
"""

from collections.abc import Callable
from functools import wraps
from typing import Final, TypeVar

from mailfilter.filter.learner import Learner, lessons_by_label
from mailfilter.filter.near_copies import Examples
from mailfilter.filter.scale import Scale, scale_for
from mailfilter.filter.threshold import heeds_guarded
from mailfilter.store import ledger, senders
from mailfilter.store.ledger import NO_HEAD, Head

Value = TypeVar("Value")

LATELY_JUNKED: Final = 50
LATELY_SET_ASIDE: Final = 200


def reading(read: Callable[[Learner, Head, Value | None], Value]) -> Callable[[Learner], Value]:
    """`read` also gets its last result, if lessons have only been added since then."""

    @wraps(read)
    def cached(learner: Learner) -> Value:
        kept, mine = learner.readings, learner.head
        last: tuple[Head | None, Value] | None = kept.get(read)
        if last and last[0] == mine:
            return last[1]
        with learner.db.reading():
            head = learner.stored_head()
            value = read(learner, head or NO_HEAD, last[1] if last else None)
        # Until another thread's change is committed, the model is ahead of what was read.
        if head == mine:
            kept[read] = head, value
        return value

    return cached


@reading
def scale(learner: Learner, *_: object) -> Scale:
    guarded = guarded_ham(learner) if heeds_guarded(learner.held()) else 0
    with learner.model() as model:
        return scale_for(learner.settings, lessons_by_label(model), model.calibration(), guarded)


@reading
def guarded_ham(learner: Learner, *_: object) -> int:
    """How many ham lessons are from senders whom the rules protect whatever the score."""
    return senders.guarded_ham(learner.db, learner.user)


@reading
def examples(learner: Learner, head: Head, _: object) -> Examples:
    """The user's corrections that are too new, or too unusual, for the model to follow yet."""
    with learner.model() as model:
        rows = model.roster.rows
        aside = rows["key"][~rows["counted"]][-LATELY_SET_ASIDE:].tolist()
    return Examples(ledger.examples(learner.db, head.id, LATELY_JUNKED, aside))
