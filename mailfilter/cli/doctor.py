"""The `doctor` command. Each check returns what it found, or raises an error that has the fix."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from mailfilter.cli import checking, common, init_server, references, service
from mailfilter.config.credentials import exposes_password, is_exposed, read_secret
from mailfilter.config.load import load_settings
from mailfilter.config.settings import DEFAULT_USER, Account, Settings, Socket
from mailfilter.daemon import probes
from mailfilter.daemon.lock_and_status import has_run, running_daemon
from mailfilter.errors import ConfigError, MailfilterError, ServerError, StoreError
from mailfilter.filter import Filter
from mailfilter.imap.inspection import describe
from mailfilter.imap.rehearsal import rehearse
from mailfilter.listening import listen


class _Untried(MailfilterError):
    """A check could not be made, which is no failure and no success."""


@click.command()
@click.option("--address", help="With [server], a user to try the master login and delivery on.")
@common.config_option
def doctor(address: str | None) -> None:
    """Check the settings, permissions, store, logins, folders, daemon, listeners and models.

    Each failure or warning comes with its fix, and makes the status 1.

    \b
    Examples:
      mailfilter doctor
      mailfilter doctor --address ann@example.org
    """
    path = common.config_path()
    healthy = _report("settings", partial(_settings, path))
    if healthy:
        settings = common.settings()
        if address is not None:
            if not settings.server:
                raise click.UsageError("--address is for settings that have [server].")
            address = init_server.served(settings.server, address)
        findings = [_report(name, check) for name, check in _checks(settings, path, address)]
        healthy = all([*findings, _report_warnings(settings)])
    if not healthy:
        raise SystemExit(1)


def _report(name: str, check: Callable[[], str]) -> bool:
    try:
        common.show(f"ok    {name}: {check()}")
    except _Untried as reason:
        common.show(f"skip  {name}: {reason}")
    except (MailfilterError, OSError) as error:
        common.show(f"FAIL  {name}: {error}")
        return False
    return True


def _report_warnings(settings: Settings) -> bool:
    try:
        with Filter(settings) as filter_:
            warnings = checking.model_warnings(filter_)
    except StoreError:
        return False  # the check of the store has said why
    common.show(*(f"WARN  {warning}" for warning in warnings))
    return not warnings


def _checks(
    settings: Settings, path: Path | None, address: str | None
) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "permissions", partial(_permissions, settings, path)
    yield "store", partial(_store, settings)
    yield "authentication", partial(_authentication, settings)
    for account in settings.account:
        yield f"account {account.name}", partial(_account, settings, account)
    if settings.server:
        yield "server", partial(_server, settings, address)
    yield "daemon", partial(_daemon, settings, path)
    for key, table in settings.sockets.items():
        yield key, partial(_listener, key, table, settings.state_folder)
    if proxy := settings.proxy:
        seconds = settings.limits.next_hop_seconds
        yield "next hop", partial(probes.probe_next_hop, proxy, seconds, address)


def _settings(path: Path | None) -> str:
    load_settings(path)
    return str(path or "no file, so the defaults apply; `mailfilter init` adds an account")


def _permissions(settings: Settings, config: Path | None) -> str:
    folder = settings.state_folder
    store = [folder, *folder.glob("mailfilter.db*")]
    passwords = [login.password_file for login in settings.logins if login.password_file]
    exposed = [path for path in store if path.exists() and path.stat().st_mode & 0o077]
    exposed += [path for path in passwords if path.exists() and is_exposed(path)]
    if config and exposes_password(config, settings):
        exposed.append(config)
    if names := " ".join(map(str, exposed)):
        raise ConfigError(
            f"other users can read mail excerpts or a password. Run: chmod go= {names}"
        )
    if folder.exists():
        owner = folder.stat().st_uid
        if any(path.lstat().st_uid != owner for path in folder.glob("mailfilter.db*")):
            raise StoreError(
                f"the store's files do not belong to its folder's owner. Run: chown -R {owner}"
                f" {folder}/"
            )
    return "the store and secrets are private"


def _store(settings: Settings) -> str:
    with Filter(settings, lock_seconds=5) as filter_:
        lessons = filter_.maintenance.check()
    return f"{settings.state_dir} is sound and writable, with {common.counted(lessons, 'lesson')}"


def _authentication(settings: Settings) -> str:
    alike = defaultdict(list)
    with Filter(settings) as filter_:
        for user in filter_.users.names() or [DEFAULT_USER]:
            names, is_set = filter_.records.authentication_servers(user)
            why = "as the settings say" if is_set else "as their wanted mail shows"
            alike[
                f"the results of {', '.join(names)} are believed, {why}"
                if names
                else "no server's results are on most wanted mail so far, so a pass counts only"
                " where no sender could have written it"
            ].append(user)
    return "; ".join(f"for {references.some(users)}, {found}" for found, users in alike.items())


def _account(settings: Settings, account: Account) -> str:
    layout, unreachable, lacking = rehearse(settings, account)
    findings = ["logged in, read mail and can watch", *describe(layout)]
    if unreachable:
        findings.append(f"left out, since they cannot be opened: {', '.join(unreachable)}")
    if lacking:
        findings.append(f"the server lacks {', '.join(lacking)}, which is slower but safe")
    return "; ".join(findings)


def _daemon(settings: Settings, config: Path | None) -> str:
    daemon = running_daemon(settings.state_folder)
    if daemon is None and not _should_run(settings, config):
        return (
            "it has not been started yet: `mailfilter service install` does that"
            if settings.logins
            else "the settings give it nothing to do"
        )
    with Filter(settings) as filter_:
        found = checking.daemon_runs(filter_, daemon)
        if troubles := checking.account_troubles(filter_, daemon or {}, patient=True):
            raise ServerError(f"it runs, but not for {'; '.join(troubles)}")
    return found


def _server(settings: Settings, address: str | None) -> str:
    server = settings.server
    assert server is not None
    with Filter(settings) as filter_:
        user = address or filter_.users.last_visited()
    if user is None:
        read_secret(server)
        raise _Untried(
            "the master login has not been tried, since there is no user yet. Name one who has a"
            " mailbox: mailfilter doctor --address ADDRESS"
        )
    return f"for {user}, {_account(settings, server.account(user))}"


def _should_run(settings: Settings, config: Path | None) -> bool:
    """A mail server waits on a listener. An account can be tried out before the first start."""
    if settings.listeners:
        return True
    is_set_up = has_run(settings.state_folder) or (config and service.is_installed(config))
    return bool(settings.logins and is_set_up)


def _listener(key: str, table: Socket, state_dir: Path) -> str:
    endpoint = table.listen
    if running_daemon(state_dir) is not None:
        return probes.probe_listener(key, table)
    # Under systemd, a socket's folder exists only while the service runs.
    if not endpoint.path:
        listen(endpoint, f"{key}.listen").close()
    return f"{endpoint} is free for the daemon"
