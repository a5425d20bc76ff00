"""The daemon's main thread: signals, the watchdog, and the published status."""

import logging
import math
import os
import queue
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Final, Protocol

from mailfilter.config.credentials import check_files
from mailfilter.config.load import load_settings
from mailfilter.config.settings import Settings
from mailfilter.daemon import lock_and_status, systemd
from mailfilter.daemon.maintenance import MaintenanceThread, return_free_memory
from mailfilter.errors import ConfigError, MailfilterError, StoreError
from mailfilter.filter import Filter

if TYPE_CHECKING:
    from mailfilter.imap.watcher import Watcher

# Well beyond every timeout that a healthy worker can be waiting out.
HUNG_SECONDS: Final = 300.0
STOP_SECONDS: Final = 3.0
# A signal that lands on another thread, or just before the wait, does not end the wait.
TICK_SECONDS: Final = 1.0
# A client may be waiting to teach, so the daemon gives up on a locked store sooner than a command.
STORE_LOCK_SECONDS: Final = 2.0

log: Final = logging.getLogger(__name__)


class Worker(Protocol):
    @property
    def last_beat(self) -> float: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def join(self, seconds: float) -> None: ...


class Workers:
    """The workers that one version of the settings calls for."""

    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        self.settings = settings
        self._filter = Filter(settings, lock_seconds=STORE_LOCK_SECONDS)
        self.watchers: list[Watcher] = []
        self._running: dict[str, Worker] = {}
        try:
            self._load_models()
            for name, worker in self._create(on_change).items():
                worker.start()
                self._running[name] = worker
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        for worker in self._running.values():
            worker.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for worker in self._running.values():
            worker.join(max(deadline - time.monotonic(), 0))
        self._filter.close()

    def hung(self) -> list[str]:
        return [
            name
            for name, worker in self._running.items()
            if time.monotonic() - worker.last_beat > HUNG_SECONDS
        ]

    def _load_models(self) -> None:
        try:
            self._filter.maintenance.load_and_save()
        except StoreError as error:
            if not (self.settings.proxy or self.settings.spamd or self.settings.milter):
                raise
            log.error("%s; mail will pass untagged until that is mended", error)

    def _create(self, on_change: Callable[[], None]) -> dict[str, Worker]:
        """A front end that is not used is not imported, which saves its memory."""
        workers: dict[str, Worker] = {}
        if self.settings.proxy:
            from mailfilter.proxy.server import ProxyServer

            workers["proxy"] = ProxyServer(self._filter, self.settings.proxy)
        if self.settings.spamd:
            from mailfilter.spamd.server import SpamdServer

            workers["spamd"] = SpamdServer(self._filter, self.settings.spamd)
        if self.settings.milter:
            from mailfilter.milter.server import MilterServer

            workers["milter"] = MilterServer(self._filter, self.settings.milter)
        if self.settings.account:
            from mailfilter.imap.watcher import Watcher

            self.watchers = [
                Watcher(self._filter, account, on_change) for account in self.settings.account
            ]
            workers |= {f"account {watcher.account.name}": watcher for watcher in self.watchers}
        return workers | {"maintenance": MaintenanceThread(self._filter)}


def run(config: Path | None) -> None:
    """Until SIGTERM or SIGINT. SIGHUP reloads the settings."""
    # Signal numbers, and 0 for a change of status. Its `put` is safe in a signal handler.
    events: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: events.put(received))
    settings = _checked_settings(config, starting=True)
    assert settings.state_dir is not None
    watchdog, started = systemd.watchdog_seconds(), time.time()

    with lock_and_status.sole_daemon(settings.state_dir):
        workers = Workers(settings, lambda: events.put(0))
        try:
            event: int | None = 0
            while event not in (signal.SIGTERM, signal.SIGINT):
                if event == signal.SIGHUP:
                    workers = _reloaded(workers, config, lambda: events.put(0))
                if event is not None:
                    return_free_memory()
                    _publish(workers, started)
                if watchdog:
                    feed_watchdog(workers)
                try:
                    event = events.get(timeout=min(TICK_SECONDS, (watchdog or math.inf) / 3))
                except queue.Empty:
                    event = None
        finally:
            systemd.notify("STOPPING=1")
            workers.stop()
    log.info("stopped")


def feed_watchdog(workers: Workers) -> None:
    if hung := workers.hung():
        log.error("%s stuck; leaving the watchdog to restart the daemon", " and ".join(hung))
    else:
        systemd.notify("WATCHDOG=1")


def _checked_settings(config: Path | None, *, starting: bool) -> Settings:
    settings = load_settings(config)
    parts = len(settings.account) + sum(
        map(bool, (settings.proxy, settings.spamd, settings.milter))
    )
    if not parts:
        raise ConfigError(
            "there is nothing to run: add an account with `mailfilter init`, or a [proxy],"
            " [milter] or [spamd] table"
        )
    # At the start, one account's missing file must not keep the other parts down.
    for account in settings.account if parts == 1 or not starting else ():
        check_files(account)
    return settings


def _reloaded(workers: Workers, config: Path | None, on_change: Callable[[], None]) -> Workers:
    systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
    try:
        settings = _checked_settings(config, starting=False)
        if settings.state_dir != workers.settings.state_dir:
            raise ConfigError("a new state_dir needs a restart")
    except MailfilterError as error:
        log.error("keeping the old settings: %s", error)
        return workers
    workers.stop()
    try:
        new = Workers(settings, on_change)
    except MailfilterError as error:
        log.error("keeping the old settings: %s", error)
        return Workers(workers.settings, on_change)
    log.info("reloaded the settings")
    return new


def _publish(workers: Workers, started: float) -> None:
    assert workers.settings.state_dir is not None
    accounts = {watcher.account.name: watcher.status._asdict() for watcher in workers.watchers}
    lock_and_status.publish(
        workers.settings.state_dir, {"pid": os.getpid(), "started": started, "accounts": accounts}
    )
    summary = ", ".join(f"{name}: {status['state']}" for name, status in accounts.items())
    systemd.notify(f"READY=1\nSTATUS={summary or 'listening'}")
