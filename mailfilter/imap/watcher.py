"""A thread per account: when to look, when to wait, and when to connect again.

Contract: whatever fails, the thread logs the cause once, shows it in `status`, waits, and starts
again from what the store remembers. It never spins, and other accounts are not affected.
"""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Final, NamedTuple

from imapclient.exceptions import IMAPClientError

from mailfilter.config.settings import Account
from mailfilter.errors import MailfilterError, is_same_cause
from mailfilter.filter import Filter
from mailfilter.imap.observe.download import Downloader
from mailfilter.imap.observe.mailbox import FoldersChanged
from mailfilter.imap.observe.scanner import PAUSE_SECONDS, Scanner
from mailfilter.imap.refusals import (
    LoginRefused,
    ServerBusy,
    describe_failure,
    is_busy,
    suggested_wait,
)
from mailfilter.imap.session import Session
from mailfilter.text import printable

# IDLE is only a hint, and a dead connection looks like a quiet one until we write to it. So each
# wait is short, and shorter still just after news, when a notice is likeliest to be missed.
WAIT_AFTER_NEWS: Final = 1.0
LONGEST_WAIT: Final = 50.0
WAIT_WITHOUT_IDLE: Final = 5.0
SURVEY_SECONDS_PER_FOLDER: Final = 1.0
# News is often followed by more, which should not have to wait for a survey.
SURVEY_DELAY: Final = 0.2
BACKGROUND_SLICE: Final = 0.1

FIRST_RETRY: Final = 0.5
LAST_RETRY: Final = 60.0
FIRST_BUSY_RETRY: Final = 2.0
LAST_BUSY_RETRY: Final = 300.0
FIRST_LOGIN_RETRY: Final = 60.0
LAST_LOGIN_RETRY: Final = 1800.0

# How work on an account fails when there is no bug.
ACCOUNT_FAILURES: Final = (MailfilterError, IMAPClientError, OSError)

log: Final = logging.getLogger(__name__)


class Status(NamedTuple):
    state: str
    """`connecting`, `seeding`, `catching up`, `watching` or `error`."""
    detail: str = ""


class BaseWatcher:
    """An account's status and failures, whether it has a thread of its own or a turn in a pool."""

    def __init__(self, filter_: Filter, account: Account, on_change: Callable[[], None]) -> None:
        self.account = account
        self.status = Status("connecting")
        self.last_beat = time.monotonic()
        self._filter, self._on_change = filter_, on_change
        self._downloader = Downloader(account.name, filter_.account_store(account).as_known)
        self._failures = 0
        self._logged_cause = ""
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def _seed(self, scanner: Scanner) -> None:
        if not scanner.mailbox.last_scan:
            self._report(Status("seeding"))
        scanner.first_scan.take()
        if self.status.state != "error":
            self._report(Status("catching up"))

    def _report_watching(self, scanner: Scanner) -> None:
        self._failures, self._logged_cause = 0, ""
        self._report(Status("watching", scanner.applier.trouble))

    def _note_failure(self, error: Exception) -> float:
        """Returns how long to wait."""
        delay = retry_delay(error, self._failures)
        self._failures += 1
        status = Status("error", cause_of(error, self.account.host))
        if not is_same_cause(status.detail, self._logged_cause):
            self._logged_cause = status.detail
            trace = None if isinstance(error, ACCOUNT_FAILURES) else error
            log.error("%s: %s", self.account.name, status.detail, exc_info=trace)
        self._report(status)
        return delay

    def _report(self, status: Status) -> None:
        if status != self.status:
            if status.state != self.status.state and status.state != "error":
                log.info("%s: %s", self.account.name, status.state)
            self.status = status
            self._on_change()

    def _beat(self) -> None:
        self.last_beat = time.monotonic()
        if self._stopping.is_set():
            raise Stopped


class Watcher(BaseWatcher):
    def __init__(
        self, filter_: Filter, account: Account, on_change: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(filter_, account, on_change)
        self._stop_receiver, self._stop_sender = socket.socketpair()
        self._thread = threading.Thread(target=self._run, name=f"imap {account.name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        super().stop()
        self._stop_sender.close()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self) -> None:
        with self._stop_receiver:
            while not self._stopping.is_set():
                try:
                    scanner = Scanner(self._filter, self.account, self._downloader, self._beat)
                    with closing(scanner.mailbox):
                        self._watch(scanner)
                except Stopped:
                    return
                except Exception as error:  # noqa: BLE001 - no failure may end the account's thread
                    self._back_off(error)

    def _watch(self, scanner: Scanner) -> None:
        self._seed(scanner)
        survey: Iterator[None] | None = None
        indexing: Iterator[None] | None = None
        survey_at, lively = 0.0, False
        while True:
            if scanner.look():
                continue
            if scanner.stirred:
                survey_at, lively = min(survey_at, time.monotonic() + SURVEY_DELAY), True
            if survey is None and time.monotonic() >= survey_at:
                survey, survey_at = scanner.survey(), float("inf")
            if survey is not None:
                if advance(survey):
                    continue
                survey, indexing = None, scanner.first_scan.index_older()
                self._report_watching(scanner)
                survey_at = min(survey_at, time.monotonic() + _until_next_survey(scanner))
            if indexing is not None and advance(indexing):
                continue
            indexing = None
            self._wait(scanner, survey_at, lively=lively)
            lively = scanner.stirred

    def _wait(self, scanner: Scanner, until: float, *, lively: bool) -> None:
        """Until the server has news, or `until` comes. It is `lively` just after news."""
        sessions = (scanner.mailbox.inbox, scanner.mailbox.junk)
        pause = WAIT_AFTER_NEWS if lively else LONGEST_WAIT
        while not any(s.has_news() for s in sessions) and (left := until - time.monotonic()) > 0:
            if all(session.can("IDLE") for session in sessions):
                self._idle(sessions, min(left, pause))
                pause = LONGEST_WAIT
            else:
                self._stopping.wait(min(left, WAIT_WITHOUT_IDLE))
                for session in sessions:
                    session.poll()

    def _idle(self, sessions: Sequence[Session], seconds: float) -> None:
        quiet = [session.start_idle() for session in sessions]
        if all(quiet):
            with selectors.PollSelector() as selector:
                for descriptor in (self._stop_receiver.fileno(), *(s.fileno() for s in sessions)):
                    selector.register(descriptor, selectors.EVENT_READ)
                selector.select(seconds)
        self._beat()
        for session in sessions:
            session.end_idle()

    def _back_off(self, error: Exception) -> None:
        if self._stopping.is_set():
            return
        until = time.monotonic() + self._note_failure(error)
        while (left := until - time.monotonic()) > 0 and not self._stopping.is_set():
            self._stopping.wait(min(left, LONGEST_WAIT))
            self.last_beat = time.monotonic()


class Stopped(BaseException):
    """Unwinds the thread between two IMAP commands."""


def retry_delay(error: Exception, earlier_failures: int) -> float:
    if isinstance(error, LoginRefused):
        first, last = FIRST_LOGIN_RETRY, LAST_LOGIN_RETRY
    elif isinstance(error, ServerBusy | IMAPClientError) and is_busy(error):
        first, last = FIRST_BUSY_RETRY, LAST_BUSY_RETRY
    else:
        first, last = FIRST_RETRY, LAST_RETRY
    # A server that is restarting is soon back, so the first few tries stay close together.
    return max(min(first * 1.6 ** min(earlier_failures, 30), last), suggested_wait(error))


def cause_of(error: Exception, host: str) -> str:
    if isinstance(error, MailfilterError | FoldersChanged):
        return printable(str(error))
    if isinstance(error, ACCOUNT_FAILURES):
        return printable(describe_failure(error, host))
    return printable(f"{type(error).__name__}: {error}")


def _until_next_survey(scanner: Scanner) -> float:
    if scanner.stirred:
        return SURVEY_DELAY
    if scanner.unsettled:
        return PAUSE_SECONDS
    return max(LONGEST_WAIT, SURVEY_SECONDS_PER_FOLDER * len(scanner.mailbox.folders))


def advance(steps: Iterator[None]) -> bool:
    """Run steps for a moment. False when there are no more."""
    until = time.monotonic() + BACKGROUND_SLICE
    return any(time.monotonic() >= until for _ in steps)
