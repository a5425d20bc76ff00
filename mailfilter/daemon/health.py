"""The thread that notes how each account is doing, and shows that the daemon is not stuck.

Contract: it writes to the store only when an account starts or stops failing, or its cause changes.
"""

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from typing import Final, Protocol

from mailfilter.daemon import lock_and_status
from mailfilter.daemon.routine import Routine
from mailfilter.errors import LoggedOnce, is_same_cause
from mailfilter.filter import Filter
from mailfilter.filter.health import Failure

TICK_SECONDS: Final = 1.0
_PLAIN_NAME: Final = re.compile(r"[\w-]+")


class AccountStatus(Protocol):
    @property
    def state(self) -> str: ...
    @property
    def detail(self) -> str: ...


def is_failing(state: str, detail: str) -> bool:
    """An account that is `watching` has a detail when the server refuses its moves."""
    return state == "error" or (state == "watching" and bool(detail))


def works(state: str, detail: str) -> bool:
    return state != "connecting" and not is_failing(state, detail)


def metrics_label(account: str) -> str:
    """A name is hashed unless it is plain, since by default it is the account's address."""
    if _PLAIN_NAME.fullmatch(account):
        return account
    return f"account.{hashlib.sha256(account.encode()).hexdigest()[:10]}"


class HealthThread(Routine):
    def __init__(
        self,
        filter_: Filter,
        statuses: Callable[[], Mapping[str, AccountStatus]],
        hung: Callable[[], list[str]] = list,
    ) -> None:
        """`statuses` gives each account's by its name, and `hung` the workers that are stuck."""
        super().__init__("health")
        self._filter, self.statuses, self._hung = filter_, statuses, hung
        self.worked_at: dict[str, float] = {}
        """When each account was last seen to work."""
        self._failures: dict[str, Failure] = {}
        self._recorded: dict[str, Failure] | None = None

    def look(self) -> None:
        now, statuses = self._filter.clock(), self.statuses()
        working = [name for name, one in statuses.items() if works(one.state, one.detail)]
        if not self._hung():
            self.worked_at.update(dict.fromkeys(working, now))
        if self._recorded is None:
            # A restart does not end a failure.
            self._failures = {one.account: one for one in self._filter.health.failures()}
            self._recorded = self._failures
            for name, failure in self._failures.items():
                self.worked_at.setdefault(name, failure.worked_at)
        self._failures = self._updated(statuses, now)
        if self._failures != self._recorded:
            self._filter.health.record_failures(self._failures.values())
            self._recorded = self._failures

    def _updated(self, statuses: Mapping[str, AccountStatus], now: float) -> dict[str, Failure]:
        failures, users = {}, None
        for name, status in statuses.items():
            old, cause = self._failures.get(name), status.detail
            if works(status.state, cause):
                continue
            if old and (not cause or is_same_cause(cause, old.cause)):
                failures[name] = old
            elif is_failing(status.state, cause):
                users = users or {one.name: one.user for one in self._filter.accounts()}
                since, worked_at = old.since if old else now, self.worked_at.get(name, 0)
                failures[name] = Failure(name, users.get(name, ""), since, cause, worked_at)
        return failures

    def _run(self) -> None:
        folder, trouble = self._filter.settings.state_folder, LoggedOnce("health")
        while not self._stopping.wait(TICK_SECONDS):
            self.last_beat = time.monotonic()
            with trouble:
                if not self._hung():
                    lock_and_status.beat(folder)
                self.look()
