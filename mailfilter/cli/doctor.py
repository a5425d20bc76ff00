"""The `doctor` command. Each check returns what it found, or raises an error that has the fix."""

import asyncio
import os
import socket
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from mailfilter.cli import common
from mailfilter.config.load import load_settings
from mailfilter.config.settings import DEFAULT_USER, Account, Endpoint, Proxy, Settings
from mailfilter.daemon.lock_and_status import running_daemon
from mailfilter.errors import ConfigError, MailfilterError, ServerError, StoreError
from mailfilter.filter import Filter
from mailfilter.imap.inspection import describe
from mailfilter.imap.rehearsal import rehearse
from mailfilter.listening import listen
from mailfilter.proxy.next_hop import GREETING, NextHop


@click.command()
@common.config_option
def doctor() -> None:
    """Check the settings, permissions, store, logins, folders and next hop.

    Each failure comes with its fix, and makes the status 1.

    \b
    Example:
      mailfilter doctor
    """
    path = common.config_path()
    healthy = _report("settings", partial(_settings, path))
    if healthy:
        findings = [_report(name, check) for name, check in _checks(common.settings(), path)]
        healthy = all(findings)
    if not healthy:
        raise SystemExit(1)


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        common.show(f"ok    {name}: {check()}")
    except (MailfilterError, OSError) as error:
        common.show(f"FAIL  {name}: {error}")
        return False
    return True


def _checks(settings: Settings, path: Path | None) -> Iterator[tuple[str, Callable[[], str]]]:
    assert settings.state_dir is not None
    yield "permissions", partial(_permissions, settings, path)
    yield "store", partial(_store, settings)
    yield "authentication", partial(_authentication, settings)
    for account in settings.account:
        yield f"account {account.name}", partial(_account, settings, account)
    for key in ("proxy", "spamd", "milter"):
        if listener := getattr(settings, key):
            yield key, partial(_listener, listener.listen, f"{key}.listen", settings.state_dir)
    if settings.proxy:
        yield "next hop", partial(_next_hop, settings.proxy, settings.limits.next_hop_seconds)


def _settings(path: Path | None) -> str:
    load_settings(path)
    return str(path or "no file, so the defaults apply; `mailfilter init` adds an account")


def _permissions(settings: Settings, config: Path | None) -> str:
    assert settings.state_dir is not None
    private = [settings.state_dir, *settings.state_dir.glob("mailfilter.db*")]
    private += [account.password_file for account in settings.account if account.password_file]
    if config and any(account.password for account in settings.account):
        private.append(config)
    if exposed := [str(path) for path in private if path.exists() and path.stat().st_mode & 0o077]:
        raise ConfigError(
            f"other users can read mail excerpts or a password. Run: chmod go= {' '.join(exposed)}"
        )
    if settings.state_dir.exists():
        owner = settings.state_dir.stat().st_uid
        if any(path.lstat().st_uid != owner for path in settings.state_dir.glob("mailfilter.db*")):
            raise StoreError(
                f"the store's files do not belong to its folder's owner. Run: chown -R {owner}"
                f" {settings.state_dir}/"
            )
    return "the store and secrets are private"


def _store(settings: Settings) -> str:
    with Filter(settings, lock_seconds=5) as filter_:
        lessons = filter_.maintenance.check()
    return f"{settings.state_dir} is sound and writable, with {common.counted(lessons, 'lesson')}"


def _authentication(settings: Settings) -> str:
    findings = []
    with Filter(settings) as filter_:
        users = [account.user for account in settings.account] + filter_.records.users()
        for user in dict.fromkeys(users or [DEFAULT_USER]):
            names, is_set = filter_.records.authentication_servers(user)
            why = "as the settings say" if is_set else "as their wanted mail shows"
            findings.append(
                f"for {user}, the results of {', '.join(names)} are believed, {why}"
                if names
                else f"for {user}, no server's results are on most wanted mail so far, so a pass"
                " counts only where no sender could have written it"
            )
    return "; ".join(findings)


def _account(settings: Settings, account: Account) -> str:
    layout, unreachable, lacking = rehearse(settings, account)
    findings = ["logged in, read mail and can watch", *describe(layout)]
    if unreachable:
        findings.append(f"left out, since they cannot be opened: {', '.join(unreachable)}")
    if lacking:
        findings.append(f"the server lacks {', '.join(lacking)}, which is slower but safe")
    return "; ".join(findings)


def _listener(endpoint: Endpoint, key: str, state_dir: Path) -> str:
    if running_daemon(state_dir) is None:
        # Under systemd, a socket's folder exists only while the service runs.
        if not endpoint.path:
            listen(endpoint, key).close()
        return f"{endpoint} is free, and the daemon is not running"
    try:
        if not endpoint.path:
            socket.create_connection((endpoint.host, endpoint.port), 5).close()
        elif not os.path.exists(endpoint.path):
            raise FileNotFoundError
    except OSError:
        raise ServerError(f"the daemon runs but does not listen on {endpoint}: reload it") from None
    return f"listening on {endpoint}"


def _next_hop(proxy: Proxy, seconds: float) -> str:
    async def greet() -> str:
        hop = NextHop(proxy, seconds, socket.gethostname(), f" {GREETING} ")
        if not await hop.connect():
            raise ServerError(
                f"{proxy.next_hop} failed: {hop.failure}. Start it, or correct proxy.next_hop"
            )
        hop.quit()
        return f"{proxy.next_hop} answers"

    return asyncio.run(greet())
