"""The shared model: the models of a server's best-taught users, which advise its newcomers.

Contract: it holds no lessons of its own, so it is always what the users' ledgers give. All that
leaves it is whether a message is spam: no word, sender, score or name of another user's.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Final

import numpy as np

from mailfilter.bayes.model import Floats
from mailfilter.config.settings import Settings
from mailfilter.filter import advice, readings
from mailfilter.filter.advice import Opinion, Trial
from mailfilter.filter.batch import Batch, batched
from mailfilter.filter.learner import Learner
from mailfilter.message.digest import Digest
from mailfilter.store import excerpts, ledger, senders
from mailfilter.store.database import Database
from mailfilter.store.ledger import NO_HEAD, Head, Task

_MOST_TRIALS_KEPT: Final = 1000


class SharedModel:
    """Its caches are keyed by the ledgers' heads, so each lesson makes them miss."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self._settings, self._db = settings, db
        self._lessons: dict[Head, Mapping[str, int]] = {}
        self._trials: dict[tuple[Head, Head], Trial] = {}
        self._ham: tuple[Head, list[Batch]] | None = None

    def may_advise(self, own: Learner) -> bool:
        return (
            advice.is_shared(self._settings)
            and own.held()["spam"] < advice.SPAM_TO_STAND_ALONE
            and ledger.has_others(self._db, own.user)
        )

    def spam_among(self, batch: Batch, own: Learner, load: Callable[[str], Learner]) -> set[int]:
        """The indexes of the messages that the user's advisers agree are spam."""
        advisers = {load(name): trusted for name, trusted in self._advisers(own.user).items()}
        knowing_firms = 0
        opinions: defaultdict[int, dict[Learner, Opinion]] = defaultdict(dict)
        for adviser, is_trusted in advisers.items():
            scale, (scores, strengths) = readings.scale(adviser), _weighed(adviser, batch)
            knows_firms = readings.guarded_ham(adviser) >= advice.FIRMS_MAIL
            knowing_firms += knows_firms
            for index in np.flatnonzero((scores >= scale.threshold) & scale.ready).tolist():
                opinions[index][adviser] = Opinion(strengths[index], is_trusted, knows_firms)
        return {
            index
            for index, given in opinions.items()
            if self._is_carried(batch.digests[index], own, given, advisers, knowing_firms)
        }

    def _is_carried(
        self,
        digest: Digest,
        own: Learner,
        opinions: Mapping[Learner, Opinion],
        advisers: Iterable[Learner],
        knowing_firms: int,
    ) -> bool:
        vote = partial(advice.vote, own_ham=own.held()["ham"], settings=self._settings)
        # Trials are slow and can only take votes away, so first count without them.
        untried = {who: cast for who, one in opinions.items() if (cast := vote(one, Trial()))}
        if not advice.is_carried(list(untried.values())):
            return False
        standings = {who: senders.standings(self._db, who.user, [digest])[0] for who in advisers}
        votes = [
            cast._replace(has_junked_sender=standings[who].spam > 0)
            for who in untried
            if (cast := vote(opinions[who], self._trial(who, own)))
        ]
        keepers = sum(one.ham > 0 for one in standings.values())
        return advice.is_carried(advice.counted(votes, knowing_firms), keepers)

    def _advisers(self, user: str) -> dict[str, bool]:
        with self._db.reading():
            heads = {
                name: head
                for (name, task), head in ledger.heads(self._db).items()
                if task is Task.SPAM
            }
            self._lessons = lessons = {
                head: self._lessons.get(head) or ledger.labels(self._db, head.id)
                for head in heads.values()
            }
        held = {name: lessons[head] for name, head in heads.items() if name != user}
        return advice.advisers_among(held, self._settings)

    def _trial(self, adviser: Learner, own: Learner) -> Trial:
        theirs, mine = adviser.head, own.head
        if theirs is None or mine is None:
            return Trial()
        if (trial := self._trials.get((theirs, mine))) is None:
            (read_at, ham), trial = self._newest_ham(own), Trial()
            if ham:
                scores, strengths = np.concatenate([_weighed(adviser, one) for one in ham], axis=1)
                trial = Trial(strengths.max(), (scores >= readings.scale(adviser).threshold).mean())
            if len(self._trials) >= _MOST_TRIALS_KEPT:
                self._trials = {}
            self._trials[theirs, read_at] = trial
        return trial

    def _newest_ham(self, own: Learner) -> tuple[Head, list[Batch]]:
        """The last user's is kept, since each of their advisers is tried on it."""
        with self._db.reading():
            head = ledger.read_head(self._db, own.user, Task.SPAM) or NO_HEAD
            if (kept := self._ham) and kept[0] == head:
                return kept
            packed = ledger.newest_ham(self._db, head.id, advice.TRIED_HAM)
        digests = list(filter(None, map(excerpts.readable, packed)))
        kind = self._settings.model.kind
        self._ham = kept = head, [Batch.of(group, kind) for group in batched(digests)]
        return kept


def _weighed(adviser: Learner, batch: Batch) -> tuple[Floats, Floats]:
    """Scores and strengths, without the check for padding, which unfamiliar mail sets off."""
    with adviser.model() as model:
        scores = model.face_values(batch.features)
        return scores, advice.strengths(model, batch.features, scores)
