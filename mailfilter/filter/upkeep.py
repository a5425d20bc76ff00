"""Keep the store bounded: age out automatic lessons, expire history, and save snapshots."""

from typing import Final

from mailfilter.filter.core import Filter
from mailfilter.store import history, ledger, messages
from mailfilter.store.ledger import Task
from mailfilter.units import DAY

EXCERPT_DAYS: Final = 30
HISTORY_DAYS: Final = 180
# Ageing a share at a time, rather than a lesson at a time, spares snapshots and so the disk.
AGEING_SHARE: Final = 0.05
_AGED_PER_TRANSACTION: Final = 200


def save_snapshots(filter_: Filter) -> None:
    with filter_.db.reading():
        models = ledger.models(filter_.db)
    for user, task in models:
        filter_.learner(user, task).save_snapshot()


def trim(filter_: Filter) -> None:
    db, now = filter_.db, filter_.clock()
    with db.reading():
        models = ledger.models(db)
    for user, task in models:
        _age(filter_, user, task)
    with db.writing(durable=False):
        history.expire(db, now - HISTORY_DAYS * DAY)
        messages.expire(db, now - EXCERPT_DAYS * DAY)
    save_snapshots(filter_)


def _age(filter_: Filter, user: str, task: Task) -> None:
    cap = filter_.settings.model.max_automatic_lessons
    for label in list(filter_.learner(user, task).model.labels):
        keep = cap
        while True:
            with filter_.db.writing():
                learner = filter_.learner(user, task)
                assert learner.head is not None
                automatic = "label = ? AND source != 'user'"
                held = ledger.count(filter_.db, learner.head.id, automatic, label)
                if held <= keep:
                    break
                keep = int(cap * (1 - AGEING_SHARE))
                oldest = (
                    f"{automatic} ORDER BY position LIMIT {min(held - keep, _AGED_PER_TRANSACTION)}"
                )
                learner.remove(
                    ledger.select(filter_.db, learner.head.id, oldest, label), keep_steps=True
                )
                learner.commit_head()
