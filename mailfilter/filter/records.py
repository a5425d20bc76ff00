"""What the store can tell of its users, lessons and history. It loads a model only to fit it."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.bayes.calibration import calibrate
from mailfilter.bayes.features import FIELDS
from mailfilter.errors import InputError
from mailfilter.filter.acquaintance import named_servers, read_claims
from mailfilter.filter.batch import KINDS
from mailfilter.filter.lesson import LABELS
from mailfilter.filter.loader import recipe_of
from mailfilter.filter.models import Models
from mailfilter.filter.scale import Rate, Scale, scale_for
from mailfilter.message.digest import Digest
from mailfilter.message.pasted import bare_message_id
from mailfilter.store import history, ledger, mentions, messages, senders
from mailfilter.store.history import Entry, Outcome, Search
from mailfilter.store.ledger import NO_HEAD, Head, Source, Task
from mailfilter.store.mentions import Mention


class Summary(NamedTuple):
    """What one user's lessons add up to."""

    labels: Counter[str]
    sources: Counter[str]
    """Where the spam and ham lessons came from."""
    categories: Counter[str]
    newest: float | None
    scale: Scale
    junked: Rate | None
    """Of the ham lessons, each scored as if unseen, those that reach the threshold."""
    missed: Rate | None
    guesses: Counter[str]
    """By label, what was learned from unlabelled mail. `labels` and `categories` leave it out."""


class Records:
    def __init__(self, models: Models) -> None:
        self._models, self._db, self._settings = models, models.db, models.settings
        self._recipe = recipe_of(models.settings.model.kind)

    def summary(self, user: str) -> Summary:
        self._fit_if_needed(user)
        db = self._db
        labels, sources, categories, guesses = (Counter[str]() for _ in range(4))
        with db.reading():
            spam, sorting = (ledger.tally(db, user, task) for task in Task)
            head = ledger.read_head(db, user, Task.SPAM) or NO_HEAD
            guarded = senders.guarded_ham(db, user)
            counted, aside = (
                [self._scores(head, label, counted=is_counted) for label in LABELS]
                for is_counted in (True, False)
            )
        for label, source, lessons, _ in spam:
            (guesses if source == Source.UNLABELLED else labels)[label] += lessons
            sources[source] += lessons
        for label, source, lessons, _ in sorting:
            (guesses if source == Source.UNLABELLED else categories)[label] += lessons
        newest = max((tally.newest for tally in spam + sorting), default=None)
        calibration = calibrate(*counted)
        scale = scale_for(self._settings.model, labels, calibration, guarded)
        # A lesson that is set aside as a slip may be right, so an honest estimate counts it.
        ham, spams = (
            calibration.weighing.total(np.concatenate(scores)) >= scale.threshold
            for scores in zip(counted, aside, strict=True)
        )
        junked, missed = (
            Rate.of(int(wrong.sum()), len(wrong)) if scale.ready and len(wrong) else None
            for wrong in (ham, ~spams)
        )
        return Summary(labels, sources, categories, newest, scale, junked, missed, guesses)

    def authentication_servers(self, user: str) -> tuple[list[str], bool]:
        """Whose results are believed, and whether the settings say so."""
        if named := named_servers(self._settings, user):
            return sorted(set(named)), True
        head = ledger.read_head(self._db, user, Task.SPAM) or NO_HEAD
        return sorted({server.name for server in read_claims(self._db, head).servers}), False

    def history(self, wanted: Search) -> list[Entry]:
        return history.entries(self._db, wanted)

    def entry(self, number: int, user: str | None = None) -> Entry:
        """With `user`, an entry of another user's counts as missing."""
        entry = history.entry(self._db, number)
        if entry is None or user not in (None, entry.user):
            whose = f"the history of {user}" if user else "history"
            raise InputError(f"{whose} has no entry {number}")
        return entry

    def mentions(self, numbers: Iterable[int]) -> dict[int, Mention]:
        """The messages that entries and lessons refer to by these numbers."""
        return mentions.of(self._db, numbers)

    def with_message_ids(self, wanted: Collection[str], user: str) -> dict[str, list[int]]:
        """For each bare Message-ID, the user's messages that have it. Senders can reuse one."""
        found: dict[str, list[int]] = {bare: [] for bare in wanted}
        for message, message_id in mentions.message_ids(self._db, user):
            if (bare := bare_message_id(message_id)) in found:
                found[bare].append(message)
        return found

    def excerpt(self, entry: Entry | Mention) -> Digest | None:
        return messages.digest_of(self._db, entry.message)

    def outcomes(self, user: str, since: float) -> list[Outcome]:
        with self._db.reading():
            return history.outcomes(self._db, user, since)

    def _fit_if_needed(self, user: str) -> None:
        """Lessons from before an upgrade, or from another kind of model, have no scores yet."""
        head = ledger.read_head(self._db, user, Task.SPAM)
        has_fits = KINDS[self._settings.model.kind].rehearses
        if head and has_fits and ledger.lacks_fits(self._db, head.id, self._recipe):
            self._models.of(user).save()

    def _scores(self, head: Head, label: str, *, counted: bool) -> NDArray[np.float32]:
        packed = ledger.scores(self._db, head.id, self._recipe, label, counted=counted)
        return np.frombuffer(packed, "<f4").reshape(-1, len(FIELDS))
