"""Find a user's regular senders, whose mail is ham whether it is read, unread or deleted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from mailfilter.filter import judging, kept
from mailfilter.filter.models import Models
from mailfilter.message.digest import Digest
from mailfilter.message.folders import Role
from mailfilter.store import messages, sightings
from mailfilter.store.sightings import Sighting, State
from mailfilter.tracking import Tracked

# How much of one sender's past mail is kept to learn from. It bounds what an import costs.
MAX_BACKLOG: Final = 100


class Regulars:
    def __init__(self, models: Models, user: str) -> None:
        self._models, self._db, self._user = models, models.db, user

    def note(
        self, tracked: Sequence[Tracked], digests: Mapping[str, Digest], *, arriving: bool
    ) -> None:
        """Record where these messages are. Only mail that is `arriving` sets off lessons."""
        db, user, now = self._db, self._user, self._models.clock()
        sightings.set_junked(db, user, [(one.identity, one.role is Role.JUNK) for one in tracked])
        if not digests:
            return
        is_own = judging.sender_lists(self._models.settings, user).is_own
        known = sightings.known(db, user, digests)
        fresh = [
            (message, digest)
            for message in tracked
            if (digest := digests.get(message.identity)) and message.identity not in known
            if digest.sender and not is_own(digest.sender)
        ]
        facts = judging.facts_of(self._models, [digest for _, digest in fresh], user)
        rows, excerpts, backlog = [], [], Counter[int]()
        for (message, digest), fact in zip(fresh, facts, strict=True):
            sender, junked = sightings.key_of(digest.sender), message.role is Role.JUNK
            state = State.SETTLING if arriving else State.WAITING
            if arriving and not message.open:
                backlog[sender] = 1 + (backlog[sender] or self._backlog(sender))
                if junked or backlog[sender] > MAX_BACKLOG:
                    state = State.DONE
                else:
                    excerpts.append(digest)
            failed, date = fact.authentication == "fail", min(message.date, now)
            rows.append(Sighting(message.identity, sender, date, failed, junked, state))
        sightings.add(db, user, rows)
        messages.remember(db, user, excerpts, now)

    def among(self, addresses: Iterable[str]) -> set[str]:
        return {
            address
            for address in set(addresses)
            if kept.is_regular(sightings.record_of(self._db, self._user, sightings.key_of(address)))
            and not sightings.has_sent_spam(self._db, self._user, address)
        }

    def has_settled(self, before: float) -> bool:
        return bool(sightings.settled(self._db, self._user, before, 1))

    def take_settled(self, before: float, most: int) -> list[Digest]:
        """The regular senders' share of the next mail from before then, with their older mail."""
        db, user = self._db, self._user
        by_sender = defaultdict(list)
        for identity, sender in sightings.settled(db, user, before, most):
            by_sender[sender].append(identity)
        wanted: list[Digest] = []
        for sender, identities in by_sender.items():
            if len(wanted) >= most:
                break
            digests, state = [], State.WAITING
            if kept.is_regular(sightings.record_of(db, user, sender)):
                identities += sightings.newest_in_state(
                    db, user, sender, State.WAITING, MAX_BACKLOG
                )
                held = messages.find(db, user, identities).values()
                digests = [digest for one in held if (digest := messages.digest_of(db, one))]
            if digests and not sightings.has_sent_spam(db, user, digests[0].sender):
                wanted, state = wanted + digests, State.DONE
            sightings.set_state(db, user, identities, state)
        return wanted

    def _backlog(self, sender: int) -> int:
        return sum(
            len(sightings.newest_in_state(self._db, self._user, sender, state, MAX_BACKLOG))
            for state in (State.SETTLING, State.WAITING)
        )
