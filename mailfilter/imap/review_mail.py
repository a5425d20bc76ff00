"""Put the digest in an account's inbox. It works beside the daemon or without it.

Contract: a digest's Message-ID is committed before the server hears of it. If we then do not learn
that it arrived, we look for it on the server, and only failing that is its mail listed again. So a
crash neither sends one twice nor loses a week. A server that refuses it stops nothing else.
"""

import logging
from contextlib import closing
from functools import partial
from typing import Final, NamedTuple

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.errors import ServerError
from mailfilter.filter import Filter
from mailfilter.imap.refusals import ignoring_refusal, is_refusal
from mailfilter.imap.session import Session
from mailfilter.review.choice import Figures, Section, choose
from mailfilter.text import printable
from mailfilter.tracking import INBOX, ReviewState
from mailfilter.units import DAY

WEEK: Final = 7 * DAY
# Longer than a server takes to finish an APPEND that we gave up on, or that a command is making.
RETRY_SECONDS: Final = 3600.0
# A list that takes more than a minute to read is not read.
MOST_OF_A_KIND: Final = 15

log: Final = logging.getLogger(__name__)


class _Refused(ServerError):
    pass


class _Contents(NamedTuple):
    sections: list[Section]
    figures: Figures
    began: float
    listed_until: float


class ReviewPoster:
    def __init__(self, filter_: Filter, account: Account) -> None:
        self._filter, self._account = filter_, account
        self._store = filter_.account_store(account)

    def post_if_due(self, session: Session) -> None:
        """Post the weekly digest. The first is due a week after the first call."""
        if not self._account.digest:
            return
        state, now = self._state(), self._store.clock()
        if state.tried_id and now < state.tried_at + RETRY_SECONDS:
            return
        state = self._resolved(state, session)
        if now < state.due:
            return
        try:
            if self._post(state, session):
                log.info("%s: put the digest in the inbox", self._account.name)
            else:
                self._change(state, state._replace(due=now + WEEK, began=now))
        except _Refused as error:
            log.warning("%s: %s; will try again in an hour", self._account.name, error)

    def post_now(self) -> int:
        """Returns how many messages it is about. With none, nothing is posted."""
        if not self._store.mailbox.find():
            return 0
        with closing(Session(self._account)) as session:
            return self._post(self._resolved(self._state(), session), session)

    def _post(self, state: ReviewState, session: Session) -> int:
        # Jinja and the mail generator are needed once a week at most.
        from mailfilter.review.letter import compose

        now = self._store.clock()
        sections, figures, began, listed_until = self._contents(state, now)
        if not sections:
            return 0
        addresses = self._account.addresses
        letter = compose(
            sections,
            figures,
            self._filter.health.warnings(self._account.user),
            addresses=addresses,
            began=began,
            now=now,
        )
        tried = state._replace(tried_at=now, tried_id=letter.message_id, tried_until=listed_until)
        if not self._change(state, tried):
            return 0
        try:
            session.append(letter.raw)
        except IMAPClientError as error:
            if is_refusal(error):
                raise _Refused(printable(f"the server refused the digest: {error}")) from None
            raise
        self._change(tried, _arrived(tried))
        return sum(section.total for section in sections)

    def _contents(self, state: ReviewState, now: float) -> _Contents:
        doubts, user = self._filter.doubts, self._account.user
        began = state.began or min(now, state.due) - WEEK
        listed_until = state.listed_until or began
        # The proxy judges mail before the watcher sees it, and an outage can make that days.
        cases = doubts.cases(user, began - WEEK, self._store.mailbox.reviews.account)
        places = [(case, case.place.since) for case in cases if case.place]
        unlisted = [case for case, since in places if since > listed_until]
        return _Contents(
            choose(unlisted, MOST_OF_A_KIND, partial(doubts.sender_of, user=user)),
            Figures.of([case for case in cases if case.outcome.time >= began]),
            began,
            # Not `now`: a daemon beside us may be about to commit mail that it saw before that.
            max([listed_until, *(since for _, since in places)]),
        )

    def _state(self) -> ReviewState:
        records = self._store.mailbox.reviews
        if state := records.state():
            return state
        with self._store.unit_of_work():
            state = records.state() or ReviewState(due=self._store.clock() + WEEK)
            records.save(state)
        return state

    def _change(self, old: ReviewState, new: ReviewState) -> bool:
        """False if another process has got there first."""
        records = self._store.mailbox.reviews
        with self._store.unit_of_work():
            if is_unchanged := records.state() == old:
                records.save(new)
        return is_unchanged

    def _resolved(self, state: ReviewState, session: Session) -> ReviewState:
        """Find out what became of a digest that was cut short. Its reader may have moved it."""
        if not state.tried_id:
            return state
        folders = dict.fromkeys([INBOX, *self._store.mailbox.folders()])
        is_there = any(_holds(session, folder, state.tried_id) for folder in folders)
        session.release()
        lost = ReviewState(state.due, state.began, state.listed_until)
        self._change(state, _arrived(state) if is_there else lost)
        return self._state()


def _arrived(tried: ReviewState) -> ReviewState:
    return ReviewState(tried.tried_at + WEEK, tried.tried_at, tried.tried_until)


def _holds(session: Session, folder: str, message_id: str) -> bool:
    with ignoring_refusal():
        session.select(folder)
        session.poll()
        return bool(session.search(f"HEADER Message-ID {message_id}"))
    return False
