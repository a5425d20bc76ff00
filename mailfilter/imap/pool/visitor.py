"""One user's mailbox, visited now and then over a single connection.

Contract: the Scanner is an account's own, and outlives the connections. A visit ends within about
a turn, seeding aside. Whatever fails is logged once and shown in `status`, and affects no one else.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Final

from msgspec.structs import replace

from mailfilter.config.settings import Account, Secret
from mailfilter.filter import Filter
from mailfilter.filter.users import UserRemoved
from mailfilter.imap.observe.scanner import PAUSE_SECONDS, Scanner
from mailfilter.imap.pool.master import Master
from mailfilter.imap.refusals import LoginRefused
from mailfilter.imap.session import Session
from mailfilter.imap.watcher import BaseWatcher, Status, advance
from mailfilter.message.folders import Role
from mailfilter.tracking import Stage

# A move is to be a lesson within a minute, even when it has to queue for a connection.
LONGEST_WAIT: Final = 45.0
# News is often followed by more, so the wait starts short and triples while nothing happens.
WAIT_AFTER_NEWS: Final = 1.0
# A visit does not check these. They can be many, and a move that teaches shows elsewhere too.
LEFT_TO_SURVEYS: Final = (Role.ORDINARY, Role.ARCHIVE, Role.TRASH, Role.ALL)
# Mail settles, and is flagged in those folders, even while the rest are quiet.
SURVEY_SECONDS: Final = 3600.0
TURN_SECONDS: Final = 2.0
# Seeding cannot stop for a turn's end, and more than this takes longer than a turn.
QUICK_SEEDING: Final = 200


class Visitor(BaseWatcher):
    def __init__(
        self, filter_: Filter, account: Account, master: Master, on_change: Callable[[], None]
    ) -> None:
        super().__init__(filter_, account, on_change)
        self._master = master
        self.is_slow = False
        """Its next visit may take long, so only a few such may be under way."""
        self.is_removed = False
        self._scanner: Scanner | None = None
        self._survey: Iterator[None] | None = None
        self._indexing: Iterator[None] | None = None
        self._survey_at = 0.0
        self._is_seeded = self._was_cut_short = False
        self._wait: float | None = None

    def visit(self) -> float:
        """Returns the seconds until the next one is due."""
        try:
            scanner = self._connected(self._master.secret())
            with closing(scanner.mailbox.roaming):
                return self._take_turn(scanner)
        except UserRemoved:
            self.is_removed = True
            return LONGEST_WAIT
        except Exception as error:  # noqa: BLE001 - no failure may reach the other users
            self._scanner = self._survey = self._indexing = None
            # Dovecot delays its answer to a wrong password.
            self.is_slow = isinstance(error, TimeoutError | LoginRefused) or self.is_slow
            if isinstance(error, LoginRefused):
                self._master.forget_secret()
            return self._note_failure(error)

    def expect_mail(self) -> None:
        self._wait = WAIT_AFTER_NEWS

    def _connected(self, secret: Secret) -> Scanner:
        if self._scanner:
            self._scanner.mailbox.roaming.reconnect(secret)
            return self._scanner
        account = replace(self.account, password=secret)
        session = Session(account, secret, self._beat)
        try:
            self._scanner = Scanner(
                self._filter, account, self._downloader, self._beat, lambda *_: session, polled=True
            )
        except BaseException:
            session.close()
            raise
        self._survey_at, self._is_seeded = 0.0, False
        return self._scanner

    def _take_turn(self, scanner: Scanner) -> float:
        if not self._is_seeded:
            if not self.is_slow and _unscanned_mail(scanner) > QUICK_SEEDING:
                self.is_slow = True
                self._report(Status("catching up" if scanner.mailbox.last_scan else "seeding"))
                return 0
            self._seed(scanner)
            self._is_seeded, self.is_slow = True, False
        if not (self._was_cut_short or time.monotonic() >= self._survey_at):
            if not _has_changed(scanner):
                return self._next_wait()
            scanner.stirred, self._wait = True, WAIT_AFTER_NEWS
        self._was_cut_short = not self._catch_up(scanner)
        if self._was_cut_short:
            return 0
        if scanner.unsettled or scanner.applier.trouble:
            self._survey_at = 0.0
        return PAUSE_SECONDS if scanner.unsettled else self._next_wait()

    def _catch_up(self, scanner: Scanner) -> bool:
        """False if the turn was too short.

        It ends with a look, or mail could hide behind the statuses that the next visit compares.
        """
        until = time.monotonic() + TURN_SECONDS
        while self._step(scanner):
            if time.monotonic() >= until:
                return False
        return True

    def _step(self, scanner: Scanner) -> bool:
        """True if there is more to do."""
        if scanner.look():
            scanner.stirred = True
            return True
        if self._survey is None and (scanner.stirred or time.monotonic() >= self._survey_at):
            self._survey = scanner.survey()
            self._survey_at = time.monotonic() + SURVEY_SECONDS
        if self._survey is not None:
            if not advance(self._survey):
                self._survey, self._indexing = None, scanner.first_scan.index_older()
            return True
        self._report_watching(scanner)
        if self._indexing and not advance(self._indexing):
            self._indexing = None
        return self._indexing is not None

    def _next_wait(self) -> float:
        if self._wait is None:
            # Users who start together would otherwise always be visited together.
            self._wait = LONGEST_WAIT
            return random.uniform(0, LONGEST_WAIT)
        wait = min(self._wait, LONGEST_WAIT)
        self._wait = 3 * wait
        return wait


def _unscanned_mail(scanner: Scanner) -> int:
    """How many messages the folders hold that have not had their first scan."""
    mailbox = scanner.mailbox
    return sum(
        status[b"MESSAGES"]
        for name, status in mailbox.statuses.items()
        if mailbox.folders[name].stage is not Stage.WATCH
    )


def _has_changed(scanner: Scanner) -> bool:
    mailbox = scanner.mailbox
    return any(
        mailbox.roaming.status(name) != before
        for name, before in mailbox.statuses.items()
        if mailbox.layout.roles[name] not in LEFT_TO_SURVEYS
    )
