"""The thread that turns recipients into users, one login at a time."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from typing import Final

from mailfilter.config.settings import Server
from mailfilter.errors import ConfigError, StoreError
from mailfilter.imap.login import Unreachable
from mailfilter.imap.pool.candidates import Candidates
from mailfilter.imap.pool.master import Master
from mailfilter.imap.refusals import LoginRefused
from mailfilter.imap.watcher import Status, cause_of

OUTAGE_SECONDS: Final = 5.0
# Dovecot delays every login from an address whose logins keep failing, the users' own among them.
REST_PER_SECOND_OF_REFUSAL: Final = 3.0

log: Final = logging.getLogger(__name__)


class Admission:
    def __init__(self, master: Master, server: Server, on_change: Callable[[], None]) -> None:
        self._master, self._server, self._on_change = master, server, on_change
        self.users_domains: Collection[str] = ()
        self.status = Status("watching")
        """The master login's. A refusal is an error only until it has opened some mailbox."""
        self._has_logged_in = False
        self._candidates = Candidates()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="imap admission", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> list[str]:
        """Returns the addresses that were still waiting."""
        self._stopping.set()
        with self._changed:
            self._changed.notify()
            return self._candidates.waiting()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def note_mail(self, address: str) -> None:
        with self._changed:
            self._candidates.note_mail(address, time.monotonic())
            self._changed.notify()

    def note_login(self) -> None:
        self._has_logged_in = True
        self._report(Status("watching"))

    def _run(self) -> None:
        while address := self._next():
            self._stopping.wait(self._try(address))

    def _next(self) -> str | None:
        with self._changed:
            while not self._stopping.is_set():
                now = time.monotonic()
                if address := self._candidates.likeliest(now, self.users_domains):
                    return address
                self._changed.wait(min(self._candidates.next_due() - now, threading.TIMEOUT_MAX))
        return None

    def _try(self, address: str) -> float:
        """Returns how long to rest."""
        began = time.monotonic()
        try:
            admitted = self._master.admit(address)
        except (Unreachable, StoreError, ConfigError) as error:
            self._report(Status("error", str(error)))
            return OUTAGE_SECONDS
        except Exception as error:  # noqa: BLE001 - no failure may end the thread
            cause, now = cause_of(error, self._server.host), time.monotonic()
            log.info("server: %s is not a user: %s", address, cause)
            if not self._has_logged_in and self.status.state != "error":
                self._report(Status("error", f"no mailbox has been opened yet: {cause}"))
            with self._changed:
                if isinstance(error, LoginRefused):
                    self._master.forget_secret()
                    self._candidates.refuse(address, now)
                else:
                    self._candidates.put_off(address, now)
            return REST_PER_SECOND_OF_REFUSAL * min(now - began, OUTAGE_SECONDS)
        self.note_login()
        with self._changed:
            if admitted:
                self._candidates.admit(address)
            else:
                self._candidates.put_off(address, time.monotonic())
        if admitted:
            log.debug("server: found the mailbox of %s", address)
            self._on_change()
        return 0

    def _report(self, status: Status) -> None:
        if status != self.status:
            if status.detail:
                log.error("server: %s", status.detail)
            self.status = status
            self._on_change()
