"""Add lessons to the ledger and the models, and take them out."""

import logging
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Final

from mailfilter.filter.acquaintance import believed_servers
from mailfilter.filter.batch import Batch
from mailfilter.filter.learner import Learner
from mailfilter.filter.lesson import Lesson
from mailfilter.filter.models import Models
from mailfilter.filter.recorder import log_decision
from mailfilter.message.authentication import authenticate
from mailfilter.store import history, ledger, messages, replaced
from mailfilter.store.history import Event
from mailfilter.store.ledger import RANKS, Row, Selection, Source, Task
from mailfilter.store.messages import Origin

log: Final = logging.getLogger(__name__)


def teach(
    models: Models, batch: Batch, lessons: Sequence[Lesson], user: str, via: str | None, bulk: bool
) -> int:
    """Inside a transaction. Returns how many lessons were new."""
    now, events = models.clock(), []
    digests = models.as_known(batch.digests, user)
    known = messages.find(models.db, user, [digest.identity for digest in digests]).values()
    # Where the stored excerpt is damaged or gone, today's copy takes its place.
    if unread := [message for message in known if not messages.digest_of(models.db, message)]:
        forget(models, user, Selection(messages=unread), unread)
    with ExitStack() as changes:
        learners = {task: models.unloaded(user, task) for task in {one.task for one in lessons}}
        for learner in learners.values():
            changes.enter_context(learner.changing())
            if len(lessons) > 1 and not known:
                learner.expect(batch.features)
        held = messages.remember(models.db, user, digests, now, batch.packed)
        origins = batch.origins or list(map(Origin.of, digests))
        labels = (lesson.label for lesson in lessons)
        ham_claims = [o.claim for o, label in zip(origins, labels, strict=True) if label == "ham"]
        servers = (
            believed_servers(models.settings, learners[Task.SPAM], ham_claims)
            if Task.SPAM in learners
            else ()
        )
        for index, ((message, is_new), lesson) in enumerate(zip(held, lessons, strict=True)):
            learner = learners[lesson.task]
            row = Row(0, message, lesson.label, lesson.source, lesson.rescue, now)
            if not (is_new or _makes_way(models, learner, row, bulk)):
                continue
            if lesson.task is Task.SPAM:
                found = authenticate(digests[index], servers).overall
                origin = origins[index]._replace(authentication=found)
                messages.set_origin(models.db, message, origin)
            # A removal subtracts the stored excerpt's features, so those are the ones to add.
            # Today's copy of a known message may have more Received lines.
            learner.add(batch.features.message(index) if is_new else None, row, bulk=bulk)
            events.append(Event(now, user, "lesson", message, lesson.label, lesson.source, via))
            if via and lesson.source is not Source.SEED:
                learned = f"learned {lesson.label}"
                log_decision(via, user, learned, batch.digests[index], lesson.source)
    history.record(models.db, events)
    return len(events)


def forget(models: Models, user: str, wanted: Selection, erase: Collection[int]) -> int:
    """Inside a transaction. The excerpts go too, and so do those of the messages in `erase`."""
    now, removed = models.clock(), []
    for task in Task:
        head = ledger.read_head(models.db, user, task)
        if head and (rows := ledger.select(models.db, head.id, wanted)):
            learner = models.unloaded(user, task)
            with learner.changing():
                learner.remove(rows)
            removed += rows
    history.record(
        models.db, [Event(now, user, "forget", r.message, r.label, r.source) for r in removed]
    )
    messages.erase(models.db, {*erase, *(row.message for row in removed)})
    return len(removed)


def _makes_way(models: Models, learner: Learner, row: Row, bulk: bool) -> bool:
    """Remove the message's old lesson, unless that outranks the new one or says the same."""
    assert learner.head is not None
    for old in ledger.select(models.db, learner.head.id, Selection(messages=[row.message])):
        rank, old_rank = RANKS[row.source], RANKS[old.source]
        is_repeat = (row.label, rank) == (old.label, old_rank) and row.rescue <= old.rescue
        if rank < old_rank or is_repeat:
            return False
        learner.remove([old], bulk=bulk)
        replaced.note(models.db, learner.head.id, old, row.time)
    return True
