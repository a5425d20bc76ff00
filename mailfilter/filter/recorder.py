"""The one way that verdicts reach history.

Contract: delivery waits for neither the store nor the log, so a thread writes its verdicts to both.
While the store is locked or full they stay here, up to a limit. None is lost without a log line.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Final, NamedTuple

from mailfilter.errors import LoggedOnce, MailfilterError
from mailfilter.filter.judgement import Judgement
from mailfilter.message.digest import Digest
from mailfilter.store import history, messages
from mailfilter.store.database import Database
from mailfilter.store.history import Event
from mailfilter.text import printable

# Long enough to gather several in a burst, and over before a command could ask for them.
GATHER_SECONDS: Final = 0.02
RETRY_SECONDS: Final = 1.0
# Each holds an excerpt of some 10 KB.
MAX_WAITING: Final = 2000

log: Final = logging.getLogger(__name__)


class Judged(NamedTuple):
    time: float
    user: str
    via: str
    digest: Digest
    judgement: Judgement
    seconds: float = 0
    """How long it took to judge the message, or the batch that it was in."""


class Recorder:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: list[Judged] = []
        self._uncommitted = 0
        """How many of those the open transaction has written."""
        self._unlogged: deque[Judged] = deque()
        self._wanted, self._closing = threading.Event(), threading.Event()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self.observer: Callable[[Judged], None] | None = None
        """Told of each verdict at once, in the thread that gave it."""

    def record(self, verdicts: Sequence[Judged], *, later: bool = False) -> None:
        """Write them in the caller's transaction or, if `later`, from our own thread."""
        if self.observer:
            for one in verdicts:
                self.observer(one)
        self._unlogged += verdicts
        if not later:
            self._log()
            with self._db.writing(durable=False):
                self._write(verdicts)
        elif len(self._waiting) >= MAX_WAITING:
            self._log()
            log.error("that verdict is left out of history: too many are waiting for the store")
        else:
            self._waiting += verdicts
            self._wanted.set()
            with self._starting:
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run, name="history", daemon=True)
                    self._thread.start()

    def flush(self) -> None:
        """Afterwards the caller can read every verdict. It joins their transaction, if any."""
        self._log()
        if self._waiting:
            with self._db.writing(durable=False):
                verdicts = self._waiting[self._uncommitted :]
                self._db.until_commit(self._waiting_until_commit(len(verdicts)))
                self._write(verdicts)

    def close(self) -> None:
        self._closing.set()
        self._wanted.set()
        if self._thread:
            self._thread.join()
        try:
            self.flush()
        except MailfilterError as error:
            log.error("verdicts left out of history: %d, since %s", len(self._waiting), error)

    def _run(self) -> None:
        trouble = LoggedOnce("history has to wait")
        while self._wanted.wait():
            if self._closing.wait(RETRY_SECONDS if trouble.cause else GATHER_SECONDS):
                return
            self._wanted.clear()
            with trouble:
                self.flush()
            if trouble.cause or self._closing.is_set():
                self._wanted.set()

    def _log(self) -> None:
        with suppress(IndexError):
            while one := self._unlogged.popleft():
                judged = one.judgement
                decision = f"{judged.verdict} {judged.points:.1f}"
                log_decision(
                    one.via, one.user, decision, one.digest, judged.rule or judged.category
                )

    @contextmanager
    def _waiting_until_commit(self, count: int) -> Iterator[None]:
        """So another thread's `flush` waits for the commit, and a rollback loses nothing."""
        self._uncommitted += count
        try:
            yield
        except BaseException:
            self._wanted.set()
            raise
        finally:
            self._uncommitted -= count
        del self._waiting[:count]

    def _write(self, verdicts: Sequence[Judged]) -> None:
        events, latest = [], []
        for time, user, via, digest, judged, _ in verdicts:
            ((message, _),) = messages.remember(self._db, user, [digest], time)
            details = (judged.rule or judged.category, judged.points, judged.probability)
            events.append(
                Event(time, user, "verdict", message, judged.verdict, None, via, *details)
            )
            # A model that is not ready doubts everything, which says nothing of the message.
            if judged.ready or judged.verdict == "spam":
                latest.append((judged.verdict, judged.points, time, message))
        history.record(self._db, events)
        messages.set_verdicts(self._db, latest)


def log_decision(via: str, user: str, decision: str, digest: Digest, note: str | None) -> None:
    if log.isEnabledFor(logging.INFO):
        # An account's name says whose mail it is.
        via = f"{via} for {user}" if via in history.DELIVERY else via
        about = printable(f"{digest.message_id or '<no id>'} from {digest.sender or 'nobody'}")
        log.info("%s: %s%s: %s", via, decision, f" ({note})" if note else "", about)
