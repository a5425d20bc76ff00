"""The shared model: the models of a server's best-taught users, which advise its newcomers.

Contract: it holds no lessons of its own, so it is always what the users' ledgers give. All that
leaves it is whether a message is spam: no word, sender, score or name of another user's.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from mailfilter.bayes.model import Floats
from mailfilter.config.settings import Settings
from mailfilter.filter import advice
from mailfilter.filter.advice import Trial, Vote
from mailfilter.filter.batch import Batch, batched
from mailfilter.filter.learner import Learner
from mailfilter.store import excerpts, ledger, senders
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head, Task

_MOST_TRIALS_KEPT: Final = 1000


class _Opinion(NamedTuple):
    adviser: Learner
    is_trusted: bool
    knows_firms: bool
    strengths: Floats
    is_spam: list[bool]


class SharedModel:
    """What it keeps is filed under the ledgers' heads, so none of it can go stale."""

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
        opinions = []
        for name, is_trusted in self._advisers(own.user).items():
            adviser = load(name)
            scale, (scores, strengths) = adviser.scale(), _weighed(adviser, batch)
            knows_firms = adviser.guarded() >= advice.FIRMS_MAIL
            least = advice.least_strength(own.held()["ham"], self._settings, _share(knows_firms))
            is_spam = (scores >= scale.threshold) & (is_trusted | (strengths >= least))
            opinions.append(
                _Opinion(adviser, is_trusted, knows_firms, strengths, list(is_spam & scale.ready))
            )
        return {
            index
            for index in range(len(batch.digests))
            if self._is_spam(batch, index, own, opinions)
        }

    def _is_spam(self, batch: Batch, index: int, own: Learner, opinions: list[_Opinion]) -> bool:
        voters = [one for one in opinions if one.is_spam[index]]
        if not advice.is_carried([Vote(one.is_trusted) for one in voters]):
            return False
        standings = {
            adviser: senders.standings(self._db, adviser.user, [batch.digests[index]])[0]
            for adviser, *_ in opinions
        }
        least, votes = advice.least_strength(own.held()["ham"], self._settings), []
        for adviser, is_trusted, knows_firms, strengths, _ in voters:
            strength, trial = strengths[index], self._trial(adviser, own)
            passes = partial(advice.passes, strength, trial, is_trusted=is_trusted)
            if passes(share=_share(knows_firms)):
                is_strong = (is_trusted or strength >= least) and passes()
                votes.append(Vote(is_trusted, standings[adviser].spam > 0, is_strong, knows_firms))
        return advice.is_carried(
            advice.counted(votes, sum(one.knows_firms for one in opinions)),
            keepers=sum(one.ham > 0 for one in standings.values()),
        )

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
                trial = Trial(strengths.max(), (scores >= adviser.scale().threshold).mean())
            if len(self._trials) >= _MOST_TRIALS_KEPT:
                self._trials = {}
            self._trials[theirs, read_at] = trial
        return trial

    def _newest_ham(self, own: Learner) -> tuple[Head, list[Batch]]:
        """The last user's is kept, since each of their advisers is tried on it."""
        with self._db.reading():
            head = ledger.read_head(self._db, own.user, Task.SPAM) or Head(0, "", "", 0)
            if (kept := self._ham) and kept[0] == head:
                return kept
            packed = ledger.newest_ham(self._db, head.id, advice.TRIED_HAM)
        digests = list(filter(None, map(excerpts.readable, packed)))
        kind = self._settings.model.kind
        self._ham = kept = head, [Batch.of(group, kind) for group in batched(digests)]
        return kept


def _share(knows_firms: bool) -> float:
    return advice.SHARE_WITH_FIRMS_MAIL if knows_firms else 1


def _weighed(adviser: Learner, batch: Batch) -> tuple[Floats, Floats]:
    """Scores and strengths. An eye for padding would find some in all unfamiliar mail."""
    with adviser.model() as model:
        scores = model.face_values(batch.features)
        return scores, advice.strengths(model, batch.features, scores)
