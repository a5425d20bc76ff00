"""Learn from mail without labels."""

from collections.abc import Iterable
from typing import Final

from mailfilter.bayes.expectation import guess_labels
from mailfilter.bayes.features import word_features
from mailfilter.errors import InputError
from mailfilter.filter.batch import batched
from mailfilter.filter.core import Filter, Lesson
from mailfilter.message.digest import Digest
from mailfilter.store import ledger, messages
from mailfilter.store.ledger import Source, Task

CONFIDENCE: Final = 0.99
MAX_LABELLED: Final = 5000


def teach_unlabelled(
    filter_: Filter, digests: Iterable[Digest], user: str, task: Task
) -> dict[str, int]:
    """Guesses that are confident become lessons. Returns how many of each label are new."""
    with filter_.db.exclusive():
        head = filter_.learner(user, task).head
        newest = f"source != 'unlabelled' ORDER BY position DESC LIMIT {MAX_LABELLED}"
        rows = ledger.select(filter_.db, head.id, newest) if head else []
        known = [
            (row.label, digest)
            for row in rows
            if (digest := messages.digest_of(filter_.db, row.message))
        ]
    labels = sorted({label for label, _ in known})
    if len(labels) < 2:
        raise InputError("unlabelled mail needs lessons of at least two labels to start from")
    taught = {digest.identity for _, digest in known}
    unknown = list({d.identity: d for d in digests if d.identity not in taught}.values())

    documents = []
    for group in batched([digest for _, digest in known] + unknown):
        features = word_features(group)
        documents += [features.segment(index) for index in range(features.messages)]
    beliefs = guess_labels(documents, [labels.index(label) for label, _ in known], len(labels))

    # The model reads mail in another way than those rounds, so its agreement is a second opinion.
    with filter_.db.exclusive():
        model = filter_.learner(user, task).model
        opinions = [
            model.labels[best]
            for group in batched(unknown)
            for best in model.scores(model.extract(group)).argmax(axis=1)
        ]
    learned = {}
    for label, belief in zip(labels, beliefs.T, strict=True):
        agreed = [
            d
            for d, sure, opinion in zip(unknown, belief >= CONFIDENCE, opinions, strict=True)
            if sure and opinion == label
        ]
        lesson = Lesson(label, Source.UNLABELLED, is_category=task is Task.CATEGORY)
        learned[label] = sum(
            filter_.teach_batch(filter_.prepare(group), [lesson] * len(group), user)
            for group in batched(agreed)
        )
    return learned
