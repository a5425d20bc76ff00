"""The `users` and `password` commands."""

import json
from typing import IO, Any

import click

from mailfilter.cli import common, passwords
from mailfilter.config.recipients import unclaimed_address
from mailfilter.config.settings import Account, Server, Settings
from mailfilter.daemon.lock_and_status import running_daemon
from mailfilter.errors import ConfigError, InputError
from mailfilter.filter import Filter


@click.group(invoke_without_command=True)
@common.json_option
@common.config_option
@click.pass_context
def users(context: click.Context, as_json: bool) -> None:
    """List the users, or remove one.

    \b
    Example:
      mailfilter users
    """
    if context.invoked_subcommand is None:
        context.invoke(list_users, as_json=as_json)


@users.command("list")
@common.json_option
@common.config_option
def list_users(as_json: bool) -> None:
    """Show each user's lessons, accounts and addresses.

    \b
    Example:
      mailfilter users list
    """
    with common.open_filter() as filter_:
        listed = _describe(filter_)
    if as_json:
        common.show(*map(json.dumps, listed))
    elif not listed:
        common.note("there are no users yet")
    else:
        width = max(len(one["user"]) for one in [*listed, {"user": "User"}])
        common.show(f"{'User':{width}}     Spam      Ham  Mailboxes and addresses")
        for one in listed:
            places = ", ".join(dict.fromkeys([*one["accounts"], *one["addresses"]]))
            common.show(
                f"{one['user']:{width}}  {one['spam']:7,}  {one['ham']:7,}  {places or '-'}"
            )


@users.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
@common.config_option
def remove(name: str, yes: bool) -> None:
    """Erase a user's lessons, models, history and excerpts. Safe while the daemon runs.

    Their mail is not touched.

    \b
    Example:
      mailfilter users remove ann@example.org
    """
    with common.open_filter() as filter_:
        user = common.user_called(filter_.settings, name)
        if user != name and unclaimed_address(filter_.settings, name) not in (None, user):
            raise InputError(f"{name} is only another address of the user {user}")
        if not filter_.users.is_known(user):
            raise InputError(common.no_such_user(filter_, user))
        _check_unwatched(filter_, user)
        if not yes:
            lessons = common.counted(sum(filter_.users.lessons(user).values()), "lesson")
            click.confirm(f"Erase {user}, with {lessons}, for good?", abort=True, err=True)
        if not filter_.users.remove(user):
            common.note(
                "the store is in use, so erased data stays in its log until it is next idle"
            )
    common.show(f"Removed {user}. Backups that were made earlier still hold their data.")


@click.command()
@click.argument("name", metavar="[ACCOUNT]", required=False)
@passwords.file_option
@common.config_option
def password(name: str | None, password_file: IO[bytes] | None) -> None:
    """Try a new password for an account, or for `server`, and keep it if it works.

    It goes into a private file, also where the old one stood in the settings.

    \b
    Example:
      mailfilter password home
    """
    from mailfilter.config.editing import set_password
    from mailfilter.imap.inspection import inspecting

    config, settings = common.config_path(), common.settings()
    login = _login_named(settings, name)
    for key in ("password_command", "oauth2_token_command"):
        if getattr(login, key):
            raise ConfigError(f"{login.name} uses {key}: change the password where that finds it")
    secret = passwords.read(password_file)
    if trial := login if isinstance(login, Account) else _any_user_of(login):
        with inspecting(trial, secret):
            common.show(f"Logged in to {login.host}.")
    else:
        common.note("the server has no user yet, so the password has not been tried")
    assert config is not None
    common.show(f"Wrote the password to {set_password(config, settings, login, secret)}")
    if running_daemon(settings.state_folder) is not None:
        common.show("For the daemon to use it, run `mailfilter service install` or restart it.")


def _describe(filter_: Filter) -> list[dict[str, Any]]:
    listed: dict[str, dict[str, Any]] = {
        user: {"user": user, **filter_.users.lessons(user), "accounts": [], "addresses": []}
        for user in filter_.users.names()
    }
    accounts = filter_.accounts()
    addresses = {address: one.user for one in accounts for address in one.addresses}
    for key, users_by_name in (
        ("accounts", {account.name: account.user for account in accounts}),
        ("addresses", addresses | filter_.users.enrolled()),
    ):
        for name, user in users_by_name.items():
            if user in listed:
                listed[user][key].append(name)
    return list(listed.values())


def _check_unwatched(filter_: Filter, user: str) -> None:
    """A user whose [[account]] is still watched would be learned again at once."""
    settings = filter_.settings
    if named := [account.name for account in settings.account if account.user == user]:
        raise ConfigError(f"{user} has the account {named[0]}: take it out of the settings first")
    watched = (running_daemon(settings.state_folder) or {}).get("accounts", {})
    for name in filter_.users.watched_as(user):
        if name in watched and not filter_.users.is_enrolled(name):
            raise ConfigError(f"the daemon still watches the account {name}: reload it first")


def _login_named(settings: Settings, name: str | None) -> Account | Server:
    if not settings.logins:
        raise ConfigError("the settings have no account: add one with `mailfilter init`")
    found = [login for login in settings.logins if name is None or name == login.name]
    if not found or (name is None and len(found) > 1):
        names = ", ".join(login.name for login in settings.logins)
        problem = f"there is no account {name}" if name else "say whose password it is"
        raise ConfigError(f"{problem}: choose from {names}")
    return found[0]


def _any_user_of(server: Server) -> Account | None:
    """The one whose mailbox was looked at last, since others may have been deleted."""
    with common.open_filter() as filter_:
        user = filter_.users.last_visited()
    return server.account(user) if user else None
