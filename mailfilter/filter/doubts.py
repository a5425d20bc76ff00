"""What the digest and the report need to know of judged mail."""

from typing import NamedTuple

from mailfilter.filter import judging, rules
from mailfilter.filter.models import Models
from mailfilter.store import history, messages, reviews
from mailfilter.store.reviews import Case, Place

__all__ = ["Case", "Doubts", "Place", "Sender"]


class Sender(NamedTuple):
    """What is known of a message's sender today."""

    name: str = ""
    protection: str | None = None
    suspicion: str | None = None


class Doubts:
    def __init__(self, models: Models) -> None:
        self._models, self._db = models, models.db

    def cases(self, user: str, since: float, account: str | None = None) -> list[Case]:
        """Oldest first. With an `account`, only the mail that its watcher has seen."""
        with self._db.reading():
            found = reviews.cases(self._db, user, history.outcomes(self._db, user, since), account)
        return [case for case in found if case.place or account is None]

    def sender_of(self, case: Case, user: str) -> Sender:
        if not (excerpt := messages.digest_of(self._db, case.message)):
            return Sender()
        (facts,) = judging.facts_of(self._models, [excerpt], user)
        suspicion = rules.suspected_forgery(facts)
        if not suspicion and facts.authentication == "fail":
            suspicion = "it fails the check that it really comes from that address"
        return Sender(excerpt.sender_name, rules.protection(facts), suspicion)
