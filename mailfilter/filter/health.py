"""What has gone wrong for a user, in plain sentences. It reads the store, and loads no model."""

import math
import time
from collections.abc import Iterable
from enum import StrEnum
from typing import Final

from mailfilter.filter import symptoms
from mailfilter.filter.models import Models
from mailfilter.filter.scale import LESSONS_TO_BE_READY
from mailfilter.store import health
from mailfilter.store.health import Failure
from mailfilter.units import DAY

__all__ = ["Failure", "Health", "Symptom"]

# By then a refused login has been tried again, and a server that was restarting is back.
KEEPS_FAILING_SECONDS: Final = 120.0


class Symptom(StrEnum):
    NO_HAM = "no_ham"
    JUNK_JUMP = "junk_jump"


class Health:
    def __init__(self, models: Models) -> None:
        self._db, self._clock = models.db, models.clock

    def warnings(self, user: str) -> list[str]:
        """One may quote a server's reply, so a page must escape them."""
        accounts = [
            f"The account {one.account} has not worked since {_minute(one.since)}:"
            f" {one.cause.rstrip('.')}."
            for one in self.failures(user)
            if self._clock() - one.since >= KEEPS_FAILING_SECONDS
        ]
        return [*accounts, *self.symptoms(user).values()]

    def symptoms(self, user: str) -> dict[Symptom, str]:
        """The warnings that are about the model."""
        now = self._clock()
        with self._db.reading():
            found = {
                Symptom.NO_HAM: self._no_ham(user, now),
                Symptom.JUNK_JUMP: self._junk_jump(user, now),
            }
        return {symptom: sentence for symptom, sentence in found.items() if sentence}

    def failures(self, user: str | None = None) -> list[Failure]:
        """As the daemon last recorded them."""
        return health.failures(self._db, user)

    def record_failures(self, current: Iterable[Failure]) -> None:
        """Every other account works, or is no longer watched."""
        with self._db.writing(durable=False):
            health.replace_failures(self._db, current)

    def _no_ham(self, user: str, now: float) -> str | None:
        db, since = self._db, now - symptoms.NO_HAM_DAYS * DAY
        is_new = (health.first_verdict_time(db, user) or now) > since
        if is_new or health.has_learned(db, user, "ham", since):
            return None
        lately = health.verdicts(db, user, since, math.inf)
        if not symptoms.is_starved_of_ham(lately):
            return None
        return (
            f"The filter has learned no wanted mail (ham) for {symptoms.NO_HAM_DAYS} days, though"
            f" it let {lately.judged - lately.spam:,} messages through, so it is falling out of"
            " date. Archive, answer or flag mail that you want, or use `mailfilter train --ham`."
        )

    def _junk_jump(self, user: str, now: float) -> str | None:
        db = self._db
        enough_since = health.latest_verdicts_began(db, user, symptoms.RECENT_MESSAGES)
        start = symptoms.recent_start(now, enough_since)
        recent = health.verdicts(db, user, start, math.inf)
        if recent.spam < symptoms.FEWEST_JUNKED:
            return None
        usual_since = max(start - symptoms.USUAL_SECONDS, self._ready_since(user))
        usual = health.verdicts(db, user, usual_since, start)
        if not symptoms.has_jumped(usual, recent, start, now):
            return None
        return (
            f"The share of mail junked has jumped from {usual.spam / usual.judged:.0%} to"
            f" {recent.spam / recent.judged:.0%}: {recent.spam:,} of {recent.judged:,} messages"
            f" since {_minute(start)}. Look in Junk for wanted mail. If wrong lessons caused it,"
            " `mailfilter undo --lessons --since TIME` takes them back."
        )

    def _ready_since(self, user: str) -> float:
        """A model junks next to nothing until it is ready, and its starting to is no jump."""
        times = [
            health.first_lessons_ended(self._db, user, label, needed)
            for label, needed in LESSONS_TO_BE_READY.items()
        ]
        return max(filter(None, times)) if all(times) else 0


def _minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
