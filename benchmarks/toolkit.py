"""Sorting into categories, and learning from unlabelled mail."""

import email
import re
import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from benchmarks.accuracy import of_label, shuffled, taught
from benchmarks.corpus import Corpus, row
from mailfilter import Filter
from mailfilter.config.settings import DEFAULT_USER, Model, Settings
from mailfilter.evaluation.measures import category_measures
from mailfilter.evaluation.replay import User, replay_categories
from mailfilter.filter import Batch
from mailfilter.filter.batch import KINDS, batched
from mailfilter.message.digest import Digest
from mailfilter.message.files import as_message
from mailfilter.message.parse import parse


def largest_lists(corpus: Corpus) -> list[tuple[str, bytes, bytes]]:
    """The list, message and body of each single-part ham of the five largest mailing lists."""
    found = []
    for label, raw in corpus.mail:
        message = email.message_from_bytes(raw)
        name = re.search(r"<([\w-]+)", str(message.get("List-Id", "")))
        body = message.get_payload(decode=True)
        if label == "ham" and name and isinstance(body, bytes):
            found.append((name[1], raw, body))
    largest = dict(Counter(name for name, _, _ in found).most_common(5))
    return [entry for entry in found if entry[0] in largest]


def _openings(corpus: Corpus) -> list[tuple[str, Digest]]:
    return [
        (name, parse(as_message(b"\n" + body[:400]))) for name, _, body in largest_lists(corpus)
    ]


def categories(corpora: Sequence[Corpus]) -> None:
    examples = _openings(corpora[0])
    for kind in KINDS:
        batches = ((name, Batch.of([digest], kind)) for name, digest in examples)
        found = category_measures(
            list(replay_categories(batches, Settings(model=Model(kind)), User()))
        )
        row(kind, f"{found.error_percent:.1f}% of {found.messages:,} wrong")
    names = [name for name, _ in examples]
    counts = CountVectorizer().fit_transform(digest.text for _, digest in examples)
    oracle, wrong = MultinomialNB(), 1
    with np.errstate(divide="ignore"):
        for index, name in enumerate(names):
            wrong += bool(index) and oracle.predict(counts[index])[0] != name
            oracle.partial_fit(counts[index], [name], sorted(set(names)))
    row("scikit-learn MultinomialNB", f"{wrong / len(names):.1%} wrong")


def _error_percent(filter_: Filter, test: Sequence[tuple[str, Digest]]) -> float:
    wrong = 0
    for group in batched(test):
        choices = filter_.choose_categories(
            filter_.prepare([digest for _, digest in group]), DEFAULT_USER
        )
        wrong += sum(
            choice.category != name for (name, _), choice in zip(group, choices, strict=True)
        )
    return 100 * wrong / len(test)


def unlabelled(corpora: Sequence[Corpus]) -> None:
    """Half of the mail is for testing. Of the other half, all but a few lose their labels."""
    row("", "labels a class", "error %", "with unlabelled mail")
    whole = [(name, parse(raw)) for name, raw, _ in largest_lists(corpora[0])]
    for name, examples in (("lists, 400 bytes", _openings(corpora[0])), ("lists, whole", whole)):
        for labels in (10, 50):
            before, after = [], []
            for seed in range(5):
                mixed = shuffled(examples, seed)
                pool, test = mixed[::2], mixed[1::2]
                few = [
                    (label, d)
                    for label in sorted(dict(pool))
                    for d in of_label(pool, label)[:labels]
                ]
                with taught(shuffled(few, seed)) as filter_:
                    before.append(_error_percent(filter_, test))
                    filter_.guess((digest for _, digest in pool), DEFAULT_USER)
                    after.append(_error_percent(filter_, test))
            row(name, labels, *(f"{statistics.mean(runs):.1f}" for runs in (before, after)))


BENCHMARKS = {"categories": categories, "unlabelled": unlabelled}
