"""Take lessons back, and restore the ones that they replaced."""

from collections.abc import Callable

from mailfilter.filter.models import Models
from mailfilter.store import history, ledger, replaced
from mailfilter.store.history import Event
from mailfilter.store.ledger import Row, Selection, Task


def take_back(
    models: Models,
    user: str,
    task: Task,
    wanted: Selection,
    via: str | None = None,
    only: Callable[[Row], bool] = lambda _: True,
) -> None:
    """Give the messages of these lessons the ones that they had at `wanted.since`, or none.

    Inside a transaction, and call `finish_rehearsal` after it.
    """
    assert wanted.since is not None
    db, now = models.db, models.clock()
    head = ledger.read_head(db, user, task)
    if not (head and (rows := list(filter(only, ledger.select(db, head.id, wanted))))):
        return
    messages = [row.message for row in rows]
    earlier = replaced.take(db, head.id, messages, wanted.since)
    learner = models.unloaded(user, task)
    with learner.changing():
        learner.remove(rows)
        for row in earlier:
            learner.add(None, row, bulk=True)
    if task is Task.SPAM:
        replaced.recount_senders(db, head.id, user, messages)
    history.record(
        db,
        [Event(now, user, "forget", row.message, row.label, row.source, via) for row in rows]
        + [Event(now, user, "lesson", row.message, row.label, row.source, via) for row in earlier],
    )
