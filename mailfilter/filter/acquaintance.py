"""What a user's lessons show: whose authentication to believe, and which senders are known."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Final, NamedTuple

from mailfilter.config.settings import Settings
from mailfilter.filter.impersonation import KnownSenders
from mailfilter.filter.learner import Learner
from mailfilter.filter.lesson import LABELS
from mailfilter.filter.readings import reading
from mailfilter.message.authentication import Server, own_servers
from mailfilter.store import ledger, senders
from mailfilter.store.database import Database
from mailfilter.store.ledger import Head

NEWEST_LESSONS: Final = 500
# A few new lessons hardly move a majority of those.
RECOUNT_AFTER_CHANGES: Final = 200


class Claims(NamedTuple):
    """Which server each of the newest lessons says authenticated it."""

    position: int = 0
    newest: Sequence[Sequence[str]] = ((), ())
    """For each of `LABELS`."""
    servers: frozenset[Server] = frozenset()


class _Known(NamedTuple):
    position: int
    senders: KnownSenders


def named_servers(settings: Settings, user: str) -> list[str]:
    own = [account.authentication_servers for account in settings.accounts_of(user)]
    return list(chain(settings.senders.authentication_servers, *own))


def believed_servers(
    settings: Settings, learner: Learner, more_ham_claims: Collection[str] = ()
) -> Collection[Server | str]:
    """Those that the settings name, or else those that the user's lessons show."""
    if named := named_servers(settings, learner.user):
        return named
    claims = _claims(learner)
    if not more_ham_claims:
        return claims.servers
    ham, spam = claims.newest
    return own_servers(Counter(chain(ham, more_ham_claims)), Counter(spam))


def read_claims(db: Database, head: Head, last: Claims | None = None) -> Claims:
    position, earlier, _ = last or Claims()
    newest = [
        [*ledger.claims(db, head.id, label, position, NEWEST_LESSONS), *older][:NEWEST_LESSONS]
        for label, older in zip(LABELS, earlier, strict=True)
    ]
    return Claims(head.position, newest, own_servers(*map(Counter, newest)))


def known_senders(learner: Learner) -> KnownSenders:
    return _known(learner).senders


@reading
def _claims(learner: Learner, head: Head, last: Claims | None) -> Claims:
    if last and head.position - last.position <= min(last.position // 8, RECOUNT_AFTER_CHANGES):
        return last
    return read_claims(learner.db, head, last)


@reading
def _known(learner: Learner, head: Head, last: _Known | None) -> _Known:
    if last and last.senders.has_all(senders.of_ham_after(learner.db, head.id, last.position)):
        return _Known(head.position, last.senders)
    return _Known(head.position, KnownSenders(senders.known(learner.db, learner.user)))
