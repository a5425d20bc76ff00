"""The daemon's workers, and how they come and go when the settings change.

Contract: a listener whose address stays the same keeps its socket and its connections through a
reload. There is one Filter for the daemon's whole life, so no old model outlives its settings.
"""

import gc
import logging
import time
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol

from mailfilter.config.settings import Endpoint, Settings
from mailfilter.daemon.health import AccountStatus, HealthThread
from mailfilter.daemon.maintenance import MaintenanceThread
from mailfilter.errors import MailfilterError, StoreError
from mailfilter.filter import Filter

if TYPE_CHECKING:
    from mailfilter.imap.pool.dispatcher import Pool
    from mailfilter.imap.watcher import BaseWatcher, Watcher

# Well beyond every timeout that a healthy worker can be waiting out.
HUNG_SECONDS: Final = 300.0
STOP_SECONDS: Final = 3.0
# A client may be waiting to teach, so the daemon gives up on a locked store sooner than a command.
STORE_LOCK_SECONDS: Final = 2.0

log: Final = logging.getLogger(__name__)


class Worker(Protocol):
    @property
    def last_beat(self) -> float: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def join(self, seconds: float) -> None: ...


class Listener(Worker, Protocol):
    def reconfigure(self, settings: Any) -> None:
        """Take its table anew, and the Filter's limits, for the connections that come next."""


class _Listening(NamedTuple):
    listener: Listener
    endpoint: Endpoint


class Workers:
    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        self._filter = Filter(settings, lock_seconds=STORE_LOCK_SECONDS)
        self._on_change = on_change
        self._listening: dict[str, _Listening] = {}
        self._running: dict[str, Worker] = {}
        """All but the listeners."""
        self._watchers: list[Watcher] = []
        self.pool: Pool | None = None
        self._health: HealthThread | None = None
        try:
            self._open_store()
            self._listen(settings)
            self._start_others()
        except BaseException:
            self.stop()
            raise

    @property
    def settings(self) -> Settings:
        return self._filter.settings

    @property
    def watchers(self) -> list["BaseWatcher"]:
        """One for each account, those of the server's users included."""
        return [*self._watchers, *(self.pool.visitors if self.pool else ())]

    def reload(self, settings: Settings) -> None:
        """Raises MailfilterError, with the old settings in force, if it cannot listen."""
        try:
            self._listen(settings)
        except MailfilterError:
            self._listen(self.settings)
            raise
        # The other workers restart even under the same settings, to try a mended password at once.
        _stop(self._running.values())
        self._running, self._watchers, self.pool, self._health = {}, [], None, None
        if settings != self.settings:
            self._filter.reconfigure(settings)
        for name, table in settings.sockets.items():
            self._listening[name].listener.reconfigure(table)
        # Old models are in reference cycles, which could wait hours for a full collection.
        gc.collect()
        self._start_others()

    def stop(self) -> None:
        _stop(self._everyone().values())
        self._filter.close()

    def hung(self) -> list[str]:
        return [
            name
            for name, worker in self._everyone().items()
            if time.monotonic() - worker.last_beat > HUNG_SECONDS
        ]

    def _everyone(self) -> dict[str, Worker]:
        return {name: one.listener for name, one in self._listening.items()} | self._running

    def _statuses(self) -> dict[str, AccountStatus]:
        statuses: dict[str, AccountStatus] = {one.account.name: one.status for one in self.watchers}
        return statuses | ({"server": pool.status} if (pool := self.pool) else {})

    def _open_store(self) -> None:
        """No model is loaded before it is needed, so the start takes no longer with many."""
        try:
            self._filter.users.names()
        except StoreError as error:
            if not self.settings.listeners:
                raise
            log.error("%s; mail will pass untagged until that is mended", error)

    def _listen(self, settings: Settings) -> None:
        """An old address closes last, unless a new one needs its port."""
        tables = settings.sockets
        wanted = {name: _address(table.listen) for name, table in tables.items()}
        leaving = {
            name: one
            for name, one in self._listening.items()
            if wanted.get(name) != _address(one.endpoint)
        }
        ports = {_port(table.listen) for table in tables.values()}
        self._close([name for name, one in leaving.items() if _port(one.endpoint) in ports])
        opened: dict[str, _Listening] = {}
        try:
            for name, table in tables.items():
                if name in leaving or name not in self._listening:
                    listener = self._new_listener(name, table)
                    listener.start()
                    opened[name] = _Listening(listener, table.listen)
        except BaseException:
            _stop([one.listener for one in opened.values()])
            raise
        self._close(leaving.keys() & self._listening.keys())
        self._listening |= opened

    def _close(self, names: Iterable[str]) -> None:
        _stop([self._listening.pop(name).listener for name in names])

    def _new_listener(self, name: str, table: Any) -> Listener:
        """A front end that is not used is not imported, which saves its memory."""
        if name == "proxy":
            from mailfilter.proxy.server import ProxyServer

            return ProxyServer(self._filter, table)
        if name == "milter":
            from mailfilter.milter.server import MilterServer

            return MilterServer(self._filter, table)
        if name == "metrics":
            from mailfilter.daemon.metrics_server import MetricsServer

            return MetricsServer(self._filter, table, lambda: self._health)
        assert name == "spamd"
        from mailfilter.spamd.server import SpamdServer

        return SpamdServer(self._filter, table)

    def _start_others(self) -> None:
        workers: dict[str, Worker] = {}
        if self.settings.account:
            from mailfilter.imap.watcher import Watcher

            self._watchers = [
                Watcher(self._filter, one, self._on_change) for one in self.settings.account
            ]
            workers |= {f"account {watcher.account.name}": watcher for watcher in self._watchers}
        if self.settings.server:
            from mailfilter.imap.pool.dispatcher import Pool

            workers["server"] = self.pool = Pool(
                self._filter, self.settings.server, self._on_change
            )
        workers["health"] = self._health = HealthThread(self._filter, self._statuses, self.hung)
        workers["maintenance"] = MaintenanceThread(self._filter)
        for name, worker in workers.items():
            worker.start()
            # A new dictionary, since the health thread reads it.
            self._running = self._running | {name: worker}


def _stop(workers: Collection[Worker]) -> None:
    for worker in workers:
        worker.stop()
    deadline = time.monotonic() + STOP_SECONDS
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))


def _address(endpoint: Endpoint) -> Endpoint:
    """One socket can go from SMTP to LMTP."""
    return endpoint._replace(protocol="")


def _port(endpoint: Endpoint) -> int | str:
    return endpoint.path or endpoint.port
