"""Decide whose mailbox is visited next.

Contract: however many users there are, at most VISITS connections visit them, and two more look for
new users. Visits that may take long get only some of those, so that no one waits for them.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from mailfilter.config.recipients import unclaimed_address
from mailfilter.config.settings import Server
from mailfilter.errors import LoggedOnce, MailfilterError
from mailfilter.filter import Filter
from mailfilter.imap.pool.admission import Admission
from mailfilter.imap.pool.master import Master
from mailfilter.imap.pool.visitor import Visitor
from mailfilter.imap.watcher import Status, Stopped

VISITS: Final = 6
SLOW_VISITS: Final = 3
# New mail should be seen where it was delivered, before the user can move it.
SHORTEST_WAIT: Final = 0.25
# Another process may have removed a user, or the store may have been mended.
RELOAD_USERS_SECONDS: Final = 5.0
ALIAS_SECONDS: Final = 3600.0
_AT_ONCE: Final = -math.inf


class _Turn:
    """A user's place in the queue."""

    def __init__(self, visitor: Visitor, due: float) -> None:
        self.visitor, self.due = visitor, due
        self.thread: threading.Thread | None = None
        self.is_slow = self.is_over = self.has_mail = False
        self.ended = -math.inf

    @property
    def due_at(self) -> float:
        """Mail brings a visit forward, but not into a wait after a failure."""
        if self.has_mail and self.visitor.status.state != "error":
            return min(self.due, self.ended + SHORTEST_WAIT)
        return self.due


class Pool:
    def __init__(
        self, filter_: Filter, server: Server, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self._filter, self._server, self._on_change = filter_, server, on_change
        self._master = Master(filter_, server)
        self._admission = Admission(self._master, server, self._note_admission)
        self._user_at: dict[str, str] = {}
        self._check_alias_at: dict[str, float] = {}
        self._turns: dict[str, _Turn] = {}
        self._under_way: list[_Turn] = []
        self._reload_at = _AT_ONCE
        self._beat = time.monotonic()
        self._news, self._stopping = filter_.deliveries.news, threading.Event()
        self._thread = threading.Thread(target=self._run, name="imap pool", daemon=True)

    @property
    def status(self) -> Status:
        return self._admission.status

    @property
    def visitors(self) -> list[Visitor]:
        return [turn.visitor for turn in list(self._turns.values())]

    @property
    def last_beat(self) -> float:
        return min([self._beat, *(turn.visitor.last_beat for turn in self._under_way)])

    def start(self) -> None:
        # So that the first status has every user.
        with suppress(MailfilterError):
            self._reload_users()
        self._admission.start()
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._news.set()
        self._thread.join()
        for turn in self._under_way:
            turn.visitor.stop()
        # After a reload, the next pool takes these up.
        for address in self._admission.stop():
            self._filter.enrol(address)

    def join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for worker in (self._admission, *(turn.thread for turn in self._under_way)):
            if worker:
                worker.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        trouble = LoggedOnce("server")
        while True:
            self._news.clear()
            if self._stopping.is_set():
                return
            self._beat = time.monotonic()
            self._collect_finished()
            with trouble:
                self._take_deliveries()
            self._news.wait(min(self._dispatch(), self._reload_at) - time.monotonic())

    def _note_admission(self) -> None:
        self._reload_at = _AT_ONCE
        self._news.set()
        self._on_change()

    def _take_deliveries(self) -> None:
        if time.monotonic() >= self._reload_at:
            self._reload_users()
        for recipient in self._filter.deliveries.take():
            if address := unclaimed_address(self._filter.settings, recipient):
                user = self._user_at.get(address)
                if user and not self._filter.users.is_enrolled(user):
                    # They have just been removed, and must come back with nothing remembered.
                    self._reload_users()
                if user := self._user_at.get(address):
                    self._turns[user].has_mail = True
                is_stranger = user is None and self._filter.user_for(address) == address
                if is_stranger or (user != address and self._is_time_to_check(address)):
                    self._admission.note_mail(address)

    def _is_time_to_check(self, alias: str) -> bool:
        """An alias may since have been given a mailbox of its own."""
        if is_time := time.monotonic() >= self._check_alias_at.get(alias, _AT_ONCE):
            self._check_alias_at[alias] = time.monotonic() + ALIAS_SECONDS
        return is_time

    def _reload_users(self) -> None:
        self._reload_at = time.monotonic() + RELOAD_USERS_SECONDS
        user_at = self._filter.users.enrolled()
        turns = {
            user: turn
            for user, turn in self._turns.items()
            if user in user_at and not turn.visitor.is_removed
        }
        for user in self._turns.keys() - turns.keys():
            self._turns[user].visitor.stop()
        for user in user_at.values():
            if user not in turns:
                account = self._server.account(user)
                visitor = Visitor(self._filter, account, self._master, self._on_change)
                turns[user] = _Turn(visitor, time.monotonic())
        has_changed = turns != self._turns
        self._user_at, self._turns = user_at, turns
        if has_changed:
            self._admission.users_domains = {address.partition("@")[2] for address in user_at}
            self._on_change()

    def _collect_finished(self) -> None:
        for turn in self._under_way:
            if turn.is_over:
                turn.thread, turn.is_over = None, False
                if turn.visitor.status.state == "watching":
                    self._admission.note_login()
        self._under_way = [turn for turn in self._under_way if turn.thread]

    def _dispatch(self) -> float:
        """Start what is due. Returns when the next is, unless it must wait for another to end."""
        now, soonest = time.monotonic(), math.inf
        visited = {turn.visitor.account.name for turn in self._under_way}
        due = []
        for user, turn in self._turns.items():
            if user not in visited:
                if (due_at := turn.due_at) <= now:
                    due.append(turn)
                else:
                    soonest = min(soonest, due_at)
        for turn in sorted(due, key=lambda turn: turn.due_at):
            if len(self._under_way) >= VISITS:
                return math.inf
            slow = sum(other.is_slow for other in self._under_way)
            if not (turn.visitor.is_slow and slow >= SLOW_VISITS):
                self._begin(turn)
        return soonest

    def _begin(self, turn: _Turn) -> None:
        if turn.has_mail:
            turn.visitor.expect_mail()
        turn.has_mail, turn.is_slow = False, turn.visitor.is_slow
        turn.visitor.last_beat = time.monotonic()
        name = f"imap {turn.visitor.account.name}"
        turn.thread = threading.Thread(target=self._visit, args=[turn], name=name, daemon=True)
        self._under_way = [*self._under_way, turn]
        turn.thread.start()

    def _visit(self, turn: _Turn) -> None:
        wait = math.inf
        with suppress(Stopped):
            wait = turn.visitor.visit()
        turn.ended = time.monotonic()
        turn.due, turn.is_over = turn.ended + wait, True
        self._news.set()
