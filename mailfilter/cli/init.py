"""The `init` command."""

import json
import os
import secrets
import sys
from pathlib import Path
from typing import Any

import click

from mailfilter.cli import common, init_server, passwords
from mailfilter.config import load
from mailfilter.config.credentials import exposes_password, read_secret
from mailfilter.config.editing import password_path, safe_name, set_password
from mailfilter.config.providers import provider_of
from mailfilter.config.settings import (
    DEFAULT_USER,
    SYSTEM_CONFIG,
    Account,
    Server,
    Settings,
    default_state_dir,
    user_config,
)
from mailfilter.errors import ConfigError
from mailfilter.evaluation.measures import spam_measures
from mailfilter.evaluation.replay import User, replay
from mailfilter.filter import Batch
from mailfilter.filter.scale import Rate, lacking
from mailfilter.imap.inspection import inspecting, login_report, recent_mail
from mailfilter.message.digest import Digest

Options = dict[str, Any]


@click.command()
@click.option("--server", is_flag=True, help="Serve every user of your own mail server.")
@click.option("--master-user", help="The login that opens every mailbox. It implies --server.")
@click.option("--domain", multiple=True, help="With --server, serve only addresses in these.")
@click.option("--system-users", is_flag=True, help="With --server: logins have no domain.")
@click.option("--address", help="Your e-mail address, or with --server any user's to try.")
@click.option("--username", help="The login, if it is not the address.")
@click.option("--host", help="The IMAP server.")
@click.option("--port", type=click.IntRange(1, 65535), help="993 with tls, else 143.")
@click.option(
    "--security",
    type=click.Choice(["tls", "starttls", "none"]),
    help="tls, unless the port is 143.",
)
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="For a private certificate.",
)
@passwords.file_option
@click.option("--password-command", help="A command that prints the password at each connect.")
@click.option(
    "--oauth2-token-command", help="A command that prints an OAuth2 token at each connect."
)
@click.option("--name", help="What to call the account.")
@click.option(
    "--action",
    type=click.Choice(["move", "tag", "watch"]),
    default="move",
    show_default=True,
    help="What to do with spam.",
)
@click.option(
    "--digest/--no-digest", default=None, help="A weekly digest of mail in doubt. On by default."
)
@click.option("--yes", "-y", is_flag=True, help="Ask nothing.")
@common.user_option
@common.config_option
def init(yes: bool, **given: Any) -> None:
    """Add an IMAP account: log in, try the filter on its mail, and write the settings.

    It moves nothing and overwrites nothing. A further account gets a model of its own, unless
    --user names an existing one. With --server, it sets up one master login for all users instead,
    and prints the lines that Dovecot needs.

    \b
    Examples:
      mailfilter init
      mailfilter init --yes --address me@example.org --host imap.example.org --password-file -
      mailfilter init --server
    """
    path = common.config_path() or (SYSTEM_CONFIG if os.geteuid() == 0 else user_config())
    existing = load.load_settings(path) if path.exists() else None
    if existing and exposes_password(path, existing):
        existing = _move_passwords_out(path, existing)
    if given["server"] or given["master_user"]:
        _add_server(path, existing, given, ask=not yes)
    elif given["domain"] or given["system_users"]:
        raise click.UsageError("--domain and --system-users are for --server.")
    else:
        _add_account(path, existing, given, ask=not yes)


def _add_account(path: Path, existing: Settings | None, given: Options, *, ask: bool) -> None:
    password_file = given["password_file"]
    table = _account_table(given, existing, ask=ask)
    secret: str | None = None
    if not (table["password_command"] or table["oauth2_token_command"]):
        table["password_file"] = password_path(path, table["name"]).name
        if not (password_file or ask):
            raise click.UsageError(
                "With --yes, give --password-file, --password-command or --oauth2-token-command."
            )
        secret = passwords.read(password_file)

    addition, settings = _with_tables(path, {"[[account]]": table})
    account = settings.account[-1]
    with inspecting(account, secret or read_secret(account)) as (session, layout):
        common.show(*login_report(account.host, layout))
        sys.stdout.flush()
        _try_out(recent_mail(session, layout, account), settings)
    if ask and sys.stdin.isatty():
        click.confirm(f"Add this account to {path}?", default=True, abort=True)
    _write(path, addition, account, secret)
    common.show(
        "Turn off your mail client's own junk filter: its moves would be learned as yours.",
        f"Next: {_command(path)} service install",
    )


def _add_server(path: Path, existing: Settings | None, given: Options, *, ask: bool) -> None:
    password_file = given["password_file"]
    tables = init_server.server_tables(given, existing)
    secret: str | None = None
    if not given["password_command"]:
        tables["[server]"]["password_file"] = password_path(path, "server").name
        exists_already = password_file or (ask and (given["address"] or given["master_user"]))
        if not exists_already and given["address"]:
            raise click.UsageError("To try --address with --yes, give --password-file too.")
        if exists_already:
            secret = passwords.read(password_file, "Master password")
        else:
            secret = secrets.token_urlsafe()
    addition, settings = _with_tables(path, tables)
    assert settings.server is not None
    if address := given["address"]:
        trial = secret or read_secret(settings.server)
        tables["[server]"] |= init_server.try_login(settings.server, address, trial)
        addition, settings = _with_tables(path, tables)
    assert settings.server is not None
    _write(path, addition, settings.server, secret)
    common.show(
        *init_server.next_steps(settings, _command(path), has_new_proxy="[proxy]" in tables)
    )


def _move_passwords_out(path: Path, settings: Settings) -> Settings:
    """The system service could not read settings that were made private instead."""
    for login in settings.logins:
        if login.password:
            file = set_password(path, settings, login, login.password)
            common.note(
                f"others could read {path}, so the password of {login.name} is now in {file}"
            )
    return load.load_settings(path)


def _with_tables(path: Path, tables: dict[str, dict[str, Any]]) -> tuple[str, Settings]:
    """The text to add to the file, and the settings that it will then give."""
    addition = "".join(
        f"\n{heading}\n"
        + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items() if value)
        for heading, table in tables.items()
    )
    if path.exists():
        return addition, load.parse_settings(path.read_text("utf-8-sig") + addition, path)
    addition = (
        "# config.example.toml shows every setting.\nstate_dir ="
        f" {_toml(str(default_state_dir(path)))}\n{addition}"
    )
    return addition, load.parse_settings(addition, path)


def _command(path: Path) -> str:
    return "mailfilter" if path == load.find_config() else f"mailfilter --config {path}"


def _account_table(given: Options, existing: Settings | None, *, ask: bool) -> dict[str, Any]:
    if not (given["address"] or given["username"] or ask):
        raise click.UsageError("With --yes, give --address.")
    address = (given["address"] or given["username"] or click.prompt("E-mail address")).strip()
    domain = address.rpartition("@")[2].lower()
    provider = provider_of(address)
    if provider and provider.advice:
        click.echo(provider.advice)
    host = given["host"] or (provider.host if provider else f"imap.{domain}")
    if not given["host"] and ask:
        host = click.prompt("IMAP server", default=host).strip()
    elif not given["host"] and not provider:
        # A guess must not be sent a password unasked.
        raise click.UsageError(f"The server for {domain} is not known: give --host.")

    accounts = existing.account if existing else ()
    username = given["username"] or address
    for other in accounts:
        if (other.host, other.username) == (host, username) and given["port"] in (None, other.port):
            raise ConfigError(f"{username} is in the settings already, as the account {other.name}")
    name = given["name"] or safe_name(address.lower())
    user = common.named_user() or (name if accounts else DEFAULT_USER)
    users = {account.user: account.user for account in accounts}
    if common.named_user() and user not in users and (meant := common.similar_user(user, users)):
        common.note(f"{user} will be a new user: did you mean {meant}?")
    if accounts and ask and not common.named_user() and sys.stdin.isatty():
        same = (
            a.user
            for a in {a.user: a for a in accounts}.values()
            if click.confirm(f"Is this the same person as {a.username}?")
        )
        user = next(same, user)
    digest = given["digest"] is not False
    if given["digest"] is None and ask and sys.stdin.isatty():
        digest = click.confirm("Put a weekly digest of mail in doubt in your inbox?", default=True)
    return {
        "name": load.check_name(name, "--name"),
        "user": user,
        "host": host,
        "port": given["port"],
        "security": given["security"] or ("starttls" if given["port"] == 143 else "tls"),
        "ca_file": given["ca_file"],
        "username": username,
        "addresses": [address] if address != username else None,
        "action": given["action"],
        "digest": digest,
        "password_command": given["password_command"],
        "oauth2_token_command": given["oauth2_token_command"],
    }


def _try_out(mail: list[tuple[str, Digest]], settings: Settings) -> None:
    """Show how a throwaway model does on the account's own mail."""
    spam = sum(label == "spam" for label, _ in mail)
    common.show(
        f"Found {spam:,} spam in Junk and {len(mail) - spam:,} read messages to learn from."
    )
    if needs := lacking({"ham": len(mail) - spam, "spam": spam}).in_words():
        common.show(
            f"It needs {needs} to judge safely. Until then it moves only near-copies of what you"
            " junk.",
            "",
        )
        return
    examples = ((label, Batch.of([digest], settings.model.kind)) for label, digest in mail)
    results = list(replay(examples, settings, User(seeded=len(mail) // 2)))
    found = spam_measures(results)
    junked = Rate.of(found.ham_junked, found.ham)
    common.show(
        "Learning from the older half and judging the newer, it would have",
        f"  junked {found.ham_junked:,} of {found.ham:,} wanted messages, and",
        f"  missed {found.spam_missed:,} of {found.spam:,} spam.",
        f"From so many, the share of your wanted mail that it junks could be {junked.lowest:.1%} to"
        f" {junked.highest:.1%}.",
        "Kinds of mail that you have not had before are more at risk, so look in Junk at times.",
    )
    tried = zip(results, mail[len(mail) // 2 :], strict=True)
    doubts = [
        digest for result, (label, digest) in tried if label == "ham" and result.verdict == "spam"
    ]
    common.show(
        *(f"  Would have junked: {digest.sender}  {digest.subject[:50]}" for digest in doubts[:5])
    )
    common.show("Nothing has been moved.", "")


def _write(path: Path, addition: str, account: Account | Server, secret: str | None) -> None:
    # The system service runs as a user of its own, which must be able to read the settings.
    shared = path == SYSTEM_CONFIG
    previous = os.umask(0o022 if shared else 0o077)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if secret and account.password_file:
            new = os.open(account.password_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with open(new, "wb") as stream:
                stream.write(f"{secret}\n".encode())
        try:
            with path.open("a", encoding="utf-8") as settings:
                settings.write(addition)
        except OSError:
            if secret and account.password_file:
                account.password_file.unlink()
            raise
    finally:
        os.umask(previous)
    where = f", and the password to {account.password_file}" if secret else ""
    common.show(f"Wrote {path}{where}", "")


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
