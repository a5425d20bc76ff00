"""Fetch messages, telling one that is beyond reach from a server that is having trouble.

Contract: a message is passed over, and logged once, only when it has failed by itself in several
tries and each time another message, the witness, could be fetched. Any other failure is raised, so
that the caller waits and tries again on a new connection.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final, NamedTuple

from imapclient.exceptions import IMAPClientError

from mailfilter.imap.refusals import ignoring_refusal, is_hang_up, is_refusal, is_throttling
from mailfilter.imap.session import Content, Session
from mailfilter.text import printable
from mailfilter.tracking import INBOX

STRIKES: Final = 3
_WITNESSES_PER_FOLDER: Final = 2
_WITNESSES: Final = 4

log: Final = logging.getLogger(__name__)


class Place(NamedTuple):
    folder: str
    validity: int
    uid: int


def place_of(session: Session, uid: int) -> Place:
    return Place(session.selected or "", session.validity, uid)


class Fetcher:
    def __init__(self, account: str) -> None:
        self._account = account
        self._suspects: dict[Place, int] = {}
        """How often each has failed by itself. At 0, it has only failed among others."""
        self._hung_up_on: set[Place] = set()
        self._skipped: set[Place] = set()
        self._witness: Place | None = None
        self._failed_witnesses = 0

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def fetch(self, session: Session, uids: Sequence[int], headers_only: bool) -> Iterator[Content]:
        places = [place for uid in uids if (place := place_of(session, uid)) not in self._skipped]
        suspects = [place for place in places if place in self._suspects]
        if others := [place for place in places if place not in self._suspects]:
            yield from self._fetch_together(session, others, headers_only)
        unresolved = None
        for place in suspects:
            try:
                yield from self._fetch_alone(session, place, headers_only)
            except _Struck as struck:
                unresolved = struck
        if unresolved:
            raise unresolved

    def _fetch_together(
        self, session: Session, places: Sequence[Place], headers_only: bool
    ) -> list[Content]:
        try:
            return _fetch_all(session, [place.uid for place in places], headers_only)
        except (IMAPClientError, OSError) as error:
            if not is_throttling(error):
                self._suspects |= dict.fromkeys(places, 0)
            raise

    def _fetch_alone(self, session: Session, place: Place, headers_only: bool) -> list[Content]:
        # Dovecot hangs up on a message that it cannot read, so then the witness must go first.
        witnessed = place in self._hung_up_on and self._others_succeed(session, headers_only)
        for _ in range(2):
            try:
                found = _fetch_all(session, [place.uid], headers_only)
            except (IMAPClientError, OSError) as error:
                if is_throttling(error):
                    raise
                if is_hang_up(error):
                    self._hung_up_on.add(place)
                    if witnessed:
                        self._strike(place, error)
                    raise
                if not self._others_succeed(session, headers_only):
                    raise
                failure = error
            else:
                del self._suspects[place]
                self._hung_up_on.discard(place)
                return found
        self._strike(place, failure)
        if place not in self._skipped:
            raise _Struck(str(failure))
        return []

    def _strike(self, place: Place, error: Exception) -> None:
        self._suspects[place] += 1
        if self._suspects[place] >= STRIKES:
            del self._suspects[place]
            self._skipped.add(place)
            log.warning(
                "%s: skipping UID %d in %s, which fails while other mail does not: %s",
                self._account,
                place.uid,
                printable(place.folder),
                printable(str(error)),
            )

    def _others_succeed(self, session: Session, headers_only: bool) -> bool:
        """False if there is no other message to try. If one fails, that is raised."""
        witness, self._witness = self._witness, None
        try:
            with session.visiting():
                if not (witness and _can_fetch(session, witness, headers_only)):
                    witness = self._choose_witness(session)
                    if not (witness and _can_fetch(session, witness, headers_only)):
                        self._failed_witnesses += 1
                        return False
        except (IMAPClientError, OSError):
            # The trouble is the server's, so what was held against any message no longer counts.
            self._suspects = dict.fromkeys(self._suspects, 0)
            self._failed_witnesses += 1
            raise
        self._witness = witness
        return True

    def _choose_witness(self, session: Session) -> Place | None:
        """Another after each failure, since a witness may be beyond reach itself."""
        untried = [
            place
            for place, strikes in self._suspects.items()
            if not strikes and place not in self._hung_up_on
        ]
        choices = list(islice(self._unsuspected(session), _WITNESSES)) or untried
        return choices[self._failed_witnesses % len(choices)] if choices else None

    def _unsuspected(self, session: Session) -> Iterator[Place]:
        listed = (f.name for f in session.list_folders() if "\\noselect" not in f.flags)
        for folder in dict.fromkeys([session.selected or INBOX, INBOX, *listed]):
            uids = []
            with ignoring_refusal():
                session.select(folder)
                uids = session.search("UNDELETED")
            newest = (place_of(session, uid) for uid in reversed(uids))
            sound = (p for p in newest if p not in self._suspects and p not in self._skipped)
            yield from islice(sound, _WITNESSES_PER_FOLDER)


class _Struck(IMAPClientError):  # type: ignore[misc]
    """A message failed while others did not, but not yet often enough to be passed over."""


def _can_fetch(session: Session, place: Place, headers_only: bool) -> bool:
    """False if it is gone. Twice, since a server may be refusing every other command."""
    return session.select(place.folder) == place.validity and all(
        _fetch_all(session, [place.uid], headers_only) for _ in range(2)
    )


def _fetch_all(session: Session, uids: Sequence[int], headers_only: bool) -> list[Content]:
    """Each message that is still there, or an error."""
    try:
        found = session.fetch(uids, headers_only=headers_only)
    except ValueError as error:
        raise IMAPClientError(f"the reply to FETCH makes no sense: {error}") from None
    except IMAPClientError as error:
        # Some servers refuse the whole command when one of the messages has just been removed.
        if not is_refusal(error) or len(left := _still_there(session, uids)) == len(uids):
            raise
        return _fetch_all(session, left, headers_only) if left else []
    # Exchange sometimes answers OK and leaves a message out.
    if withheld := _still_there(session, [uid for uid in uids if uid not in found]):
        raise IMAPClientError(f"no content came for UID {withheld[0]}")
    return list(found.values())


def _still_there(session: Session, uids: Sequence[int]) -> list[int]:
    return [uid for uid, marks in session.marks(uids).items() if marks is not None]
