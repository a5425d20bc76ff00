"""The evidence behind a verdict, and the words that mark each label."""

import re
from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.features import feature_names, vocabulary
from mailfilter.bayes.model import CountModel
from mailfilter.filter import judging
from mailfilter.filter.batch import Batch
from mailfilter.filter.categories import Choice
from mailfilter.filter.judgement import Judgement
from mailfilter.filter.models import Models
from mailfilter.filter.sender_notes import sender_notes
from mailfilter.message.digest import Digest
from mailfilter.message.domains import organisation
from mailfilter.store import ledger, messages, senders
from mailfilter.store.ledger import Selection, Task

# The model keeps only hashes, so words are named from lessons. One that marks a label is common
# in it, and so is in any fair sample.
WORD_SAMPLE: Final = 500

_READABLE: Final = re.compile(r"[^\W\d_]{3,}|[^\0-\x7f]")


class Clue(NamedTuple):
    text: str
    weight: float


class Evidence(NamedTuple):
    """For a label. `parts` add up to the score."""

    parts: dict[str, float]
    strongest_for: list[Clue]
    strongest_against: list[Clue]


class Explanation(NamedTuple):
    judgement: Judgement
    authentication: str
    sender_notes: list[str]
    spam: Evidence
    choice: Choice | None
    category: Evidence | None


class Word(NamedTuple):
    word: str
    in_label: int
    in_others: int


class Explainer:
    def __init__(self, models: Models) -> None:
        self._models = models

    def explain(self, digest: Digest, user: str, clues: int) -> Explanation:
        models = self._models
        batch = Batch.of(models.as_known([digest], user), models.settings.model.kind)
        (judgement,) = judging.judge(models, batch, user)
        (facts,) = judging.facts_of(models, batch.digests, user)
        record = senders.record_of(models.db, user, organisation(digest.sender_domain))
        notes = list(sender_notes(facts, *record))
        with models.of(user).model() as model:
            spam = _evidence(model, batch, "spam", clues)
        for choice in judging.choose_categories(models, batch, user):
            with models.of(user, Task.CATEGORY).model() as model:
                category = _evidence(model, batch, choice.category, clues)
            return Explanation(judgement, facts.authentication, notes, spam, choice, category)
        return Explanation(judgement, facts.authentication, notes, spam, None, None)

    def marking_words(self, user: str, task: Task, most: int) -> dict[str, list[Word]]:
        db, learner, marking = self._models.db, self._models.of(user, task), {}
        for column, (label, held) in enumerate(learner.held().items()):
            if learner.head and held:
                rows = ledger.select(db, learner.head.id, Selection(label))
                sample = rows[:: len(rows) // WORD_SAMPLE + 1]
                digests = [d for row in sample if (d := messages.digest_of(db, row.message))]
                with learner.model() as model:
                    marking[label] = _marking(model, column, digests, most)
        return marking


def _marking(model: CountModel, column: int, digests: Sequence[Digest], most: int) -> list[Word]:
    words, slots = vocabulary(digests)
    counts = model.counts(slots)
    own, others = counts[:, column], counts.sum(axis=1) - counts[:, column]
    own_rate = (own + 0.5) / (model.lessons[column] + 1)
    other_rate = (others + 0.5) / (sum(model.lessons) - model.lessons[column] + 1)
    # Words that lean one way rank first, then common ones. The root keeps "the" from winning.
    lean = np.log(own_rate / other_rate)
    strength = np.sqrt(own_rate) * lean * np.abs(lean)
    ranked = (
        index for index in np.argsort(-strength, kind="stable")[: 20 * most] if strength[index] > 0
    )
    readable = [index for index in ranked if _READABLE.search(words[index])]
    return [Word(words[index], int(own[index]), int(others[index])) for index in readable[:most]]


def _evidence(model: CountModel, batch: Batch, label: str, most: int) -> Evidence:
    parts = model.parts(batch.features)[0]
    own = parts[model.labels.index(label)] - (parts[0] if model.two_labels else 0)
    names = feature_names(batch.digests[0])
    weights: dict[str, float] = {}
    known = model.counts(batch.features.slots).any(axis=1)
    shares = model.contributions(batch.features, label)
    for slot, share in zip(
        batch.features.slots[known].tolist(), shares[known].tolist(), strict=True
    ):
        if name := names.get(slot):
            weights[name] = weights.get(name, 0) + share
    ranked = sorted(map(Clue._make, weights.items()), key=lambda clue: -abs(clue.weight))
    return Evidence(
        dict(zip(model.part_names, own.tolist(), strict=True)),
        [clue for clue in ranked if clue.weight > 0][:most],
        [clue for clue in ranked if clue.weight < 0][:most],
    )
