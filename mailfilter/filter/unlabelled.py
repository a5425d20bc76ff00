"""Guess the categories of mail without labels."""

from collections.abc import Iterable, Iterator
from typing import Final

from mailfilter.bayes.expectation import guess_labels
from mailfilter.bayes.features import word_features
from mailfilter.bayes.model import Floats
from mailfilter.errors import InputError
from mailfilter.filter.batch import Batch, batched
from mailfilter.filter.lesson import Lesson
from mailfilter.filter.models import Models
from mailfilter.message.digest import Digest
from mailfilter.store import ledger, messages
from mailfilter.store.ledger import Selection, Source, Task

CONFIDENCE: Final = 0.99
MAX_LABELLED: Final = 5000
ONLY_CATEGORIES: Final = (
    "--unlabelled needs lessons of at least two categories. It does not guess spam and ham: kinds"
    " of wanted mail that no lesson covers would be guessed to be spam, and then junked"
)


def guessed_lessons(
    models: Models, digests: Iterable[Digest], user: str
) -> dict[str, Iterator[tuple[Batch, list[Lesson]]]]:
    """By category, the confident guesses."""
    learner = models.of(user, Task.CATEGORY)
    certain = Selection(sources=set(Source) - {Source.UNLABELLED})
    rows = ledger.select(models.db, learner.head.id, certain) if learner.head else []
    known = [
        (row.label, digest)
        for row in rows[-MAX_LABELLED:]
        if (digest := messages.digest_of(models.db, row.message))
    ]
    labels = sorted({label for label, _ in known})
    if len(labels) < 2:
        raise InputError(ONLY_CATEGORIES)
    taught = {digest.identity for _, digest in known}
    unknown = list({d.identity: d for d in digests if d.identity not in taught}.values())

    documents = []
    for group in batched([digest for _, digest in known] + unknown):
        features = word_features(group)
        documents += [features.segment(index) for index in range(features.messages)]
    beliefs = guess_labels(documents, [labels.index(label) for label, _ in known], len(labels))

    # The model reads mail in another way than `guess_labels`, so it gives a second opinion.
    with learner.model() as model:
        opinions = [
            model.labels[best]
            for group in batched(unknown)
            for best in model.scores(model.extract(group)).argmax(axis=1)
        ]

    def agreed(label: str, belief: Floats) -> Iterator[tuple[Batch, list[Lesson]]]:
        views = zip(unknown, belief >= CONFIDENCE, opinions, strict=True)
        lesson = Lesson(label, Source.UNLABELLED, is_category=True)
        for group in batched([d for d, sure, opinion in views if sure and opinion == label]):
            yield Batch.of(group, models.settings.model.kind), [lesson] * len(group)

    return {label: agreed(label, belief) for label, belief in zip(labels, beliefs.T, strict=True)}
