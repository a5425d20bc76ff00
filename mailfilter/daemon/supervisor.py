"""The daemon's main thread: signals, the watchdog, and the published status."""

import logging
import math
import os
import queue
import signal
import time
from collections import Counter
from pathlib import Path
from typing import Final

from mailfilter.config.credentials import check_files, check_private, make_private
from mailfilter.config.load import load_settings
from mailfilter.config.settings import Settings
from mailfilter.daemon import lock_and_status, systemd
from mailfilter.daemon.maintenance import return_free_memory
from mailfilter.daemon.workers import Workers
from mailfilter.errors import ConfigError, MailfilterError

# A signal that lands on another thread, or just before the wait, does not end the wait.
TICK_SECONDS: Final = 1.0
# Hundreds of users change state together at the start, and are published together.
GATHER_SECONDS_PER_ACCOUNT: Final = 0.001
MAX_ACCOUNTS_NAMED: Final = 5

_CHANGE: Final = 0
_STOPS: Final = frozenset({signal.SIGTERM, signal.SIGINT})

log: Final = logging.getLogger(__name__)


def run(config: Path | None) -> None:
    """Until SIGTERM or SIGINT. SIGHUP reloads the settings."""
    # Signal numbers, and changes of status. Its `put` is safe in a signal handler.
    events: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in (*_STOPS, signal.SIGHUP):
        signal.signal(number, lambda received, _: events.put(received))
    settings = _checked_settings(config, starting=True)
    watchdog, started = systemd.watchdog_seconds(), time.time()

    with lock_and_status.sole_daemon(settings.state_folder):
        workers = Workers(settings, lambda: events.put(_CHANGE))
        try:
            news = {_CHANGE}
            while not news & _STOPS:
                if signal.SIGHUP in news:
                    _reload(workers, config)
                if news:
                    return_free_memory()
                    _publish(workers, started)
                    gathering = GATHER_SECONDS_PER_ACCOUNT * len(workers.watchers)
                    time.sleep(min(gathering, TICK_SECONDS))
                if watchdog:
                    feed_watchdog(workers)
                news = _take_all(events, min(TICK_SECONDS, (watchdog or math.inf) / 3))
        finally:
            systemd.notify("STOPPING=1")
            workers.stop()
    log.info("stopped")


def feed_watchdog(workers: Workers) -> None:
    if hung := workers.hung():
        log.error("%s stuck; leaving the watchdog to restart the daemon", " and ".join(hung))
    else:
        systemd.notify("WATCHDOG=1")


def _take_all(events: queue.SimpleQueue[int], timeout: float) -> set[int]:
    try:
        return {events.get(timeout=timeout), *(events.get() for _ in range(events.qsize()))}
    except queue.Empty:
        return set()


def _checked_settings(config: Path | None, *, starting: bool) -> Settings:
    settings = load_settings(config)
    parts = len(settings.logins) + len(settings.listeners)
    if config is None or not parts:
        raise ConfigError(
            "there is nothing to run: add an account with `mailfilter init`, or a [proxy],"
            " [milter] or [spamd] table"
        )
    if make_private(config, settings):
        log.warning("other users could read the password in %s, so it is now private", config)
    check_private(config, settings)
    # At the start, one account's missing file must not keep the other parts down.
    for login in settings.logins if parts == 1 or not starting else ():
        check_files(login)
    return settings


def _reload(workers: Workers, config: Path | None) -> None:
    systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
    try:
        settings = _checked_settings(config, starting=False)
        if settings.state_dir != workers.settings.state_dir:
            raise ConfigError("a new state_dir needs a restart")
        workers.reload(settings)
    except MailfilterError as error:
        log.error("keeping the old settings: %s", error)
    else:
        log.info("reloaded the settings")


def _publish(workers: Workers, started: float) -> None:
    accounts = {watcher.account.name: watcher.status._asdict() for watcher in workers.watchers}
    status = {"pid": os.getpid(), "started": started, "accounts": accounts}
    if workers.pool:
        status["server"] = workers.pool.status._asdict()
    lock_and_status.publish(workers.settings.state_folder, status)
    states = {name: account["state"] for name, account in accounts.items()}
    systemd.notify(f"READY=1\nSTATUS={_summary(states) or 'listening'}")


def _summary(states: dict[str, str]) -> str:
    if len(states) <= MAX_ACCOUNTS_NAMED:
        return ", ".join(f"{name}: {state}" for name, state in states.items())
    return ", ".join(f"{state}: {count}" for state, count in Counter(states.values()).items())
