"""The part of `init` that sets up [server]."""

import os
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any, Final

import click
from msgspec.structs import replace

from mailfilter.cli import common
from mailfilter.config.load import is_loopback
from mailfilter.config.recipients import server_address
from mailfilter.config.settings import Server, Settings
from mailfilter.errors import ConfigError, ServerError
from mailfilter.imap.inspection import inspecting, login_report
from mailfilter.imap.login import Unreachable

MASTER_USER: Final = "mailfilter"
# By Dovecot's version, how it writes a user's name without the domain.
_BARE_NAME: Final = {"2.3": "%Ln", "2.4": "%{user | username | lower}"}
_LMTP_PROXY: Final = {"listen": "lmtp://127.0.0.1:10025", "next_hop": "lmtp:///run/dovecot/lmtp"}


def server_tables(given: dict[str, Any], existing: Settings | None) -> dict[str, dict[str, Any]]:
    """[server], and [proxy] if there is no listener yet: users are found as their mail passes."""
    if existing and existing.server:
        raise ConfigError(
            "the settings have [server] already: `mailfilter password` changes its own"
        )
    for key in ("username", "name", "oauth2_token_command"):
        if given[key]:
            raise click.UsageError(f"--{key.replace('_', '-')} is for an account, not a server.")
    if given["address"] and "@" not in given["address"]:
        raise click.UsageError("--address must be a whole address, such as ann@example.org.")
    if given["system_users"] and not given["domain"]:
        raise click.UsageError("With --system-users, give their domain with --domain.")
    host = given["host"] or "127.0.0.1"
    plain = "none" if is_loopback(host) and not given["ca_file"] else "starttls"
    is_plain = given["port"] == 143 or (plain == "none" and given["port"] != 993)
    table = {
        "host": host,
        "port": given["port"],
        "security": given["security"] or (plain if is_plain else "tls"),
        "ca_file": given["ca_file"],
        "master_user": given["master_user"] or MASTER_USER,
        "domains": list(given["domain"]),
        "strip_domain": given["system_users"],
        "action": given["action"],
        "digest": given["digest"] is not False,
        "password_command": given["password_command"],
    }
    if existing is None or not existing.listeners:
        return {"[server]": table, "[proxy]": _LMTP_PROXY}
    proxy = existing.proxy
    if not (table["domains"] or (proxy and proxy.next_hop.protocol == "lmtp")):
        if not given["address"]:
            raise click.UsageError(
                "Outgoing mail may pass your listeners too, so give each of your domains with"
                " --domain."
            )
        table["domains"] = [given["address"].rpartition("@")[2].strip()]
    return {"[server]": table}


def served(server: Server, given_address: str) -> str:
    if not (address := server_address(server, given_address.strip())):
        raise click.UsageError(f"{given_address} is not an address in the server's domains.")
    return address


def try_login(server: Server, given_address: str, secret: str) -> dict[str, Any]:
    """Returns any further settings that it needed."""
    address = served(server, given_address)
    try:
        _show_mailbox(server, address, secret)
    except Unreachable:
        raise
    except ServerError as refusal:
        # System users log in by name alone.
        more: dict[str, Any] = {
            "strip_domain": True,
            "domains": list(server.domains) or [address.partition("@")[2]],
        }
        try:
            _show_mailbox(replace(server, **more), address, secret)
        except ServerError:
            raise ConfigError(
                f"{refusal}. If Dovecot has no master user yet, leave out --address"
            ) from None
        return more
    return {}


def next_steps(settings: Settings, command: str, *, has_new_proxy: bool) -> list[str]:
    server = settings.server
    assert server is not None
    password = (
        f"cat {_quoted(server.password_file)}"
        if server.password_file
        else "the-command-that-prints-the-password"
    )
    lines = [
        "1. Tell Dovecot the master password, unless it has it already:",
        "",
        f'     p=$({password}); hash=$(printf "%s\\n%s\\n" "$p" "$p" | doveadm pw -s SSHA512)',
        f'     echo {_quoted(server.master_user)}":$hash" >> /etc/dovecot/master-users',
        "     chown root:dovecot /etc/dovecot/master-users; chmod 640 /etc/dovecot/master-users",
        "",
        "2. Install dovecot-sieve, and the script that files spam in Junk:",
        "",
        f"     cp {_quoted(_shipped('mailfilter.sieve'))} /etc/dovecot/",
        "",
        "3. Put the lines for your `dovecot --version` in /etc/dovecot/conf.d/99-mailfilter.conf.",
    ]
    for version, bare_name in _BARE_NAME.items():
        lines += ["", f"   Dovecot {version}:", ""]
        for name in (f"dovecot-{version}-master.conf", f"dovecot-{version}.conf"):
            text = _shipped(name).read_text()
            lines += [f"     {line}" for line in text.splitlines() if not line.startswith("#")]
        if server.strip_domain:
            # Postfix hands over whole addresses, and mail for an unknown one would bounce.
            lines += [
                "     protocol lmtp {",
                f"       auth_username_format = {bare_name}",
                "     }",
            ]
    lines += [
        "",
        "4. Start it, and try it on any user's address:",
        "",
        "     doveadm reload; sievec /etc/dovecot/mailfilter.sieve",
        f"     {command} service install",
        f"     {command} doctor --address ADDRESS",
    ]
    if has_new_proxy:
        # Postfix delivers to system users, who log in without a domain, by another setting.
        setting = "mailbox_transport" if server.strip_domain else "virtual_transport"
        lines += [
            "",
            "5. Once that finds nothing wrong, send Postfix's deliveries through it:",
            "",
            f"     postconf '{setting} = lmtp:inet:[127.0.0.1]:10025'; postfix reload",
        ]
        if not server.strip_domain:
            lines += ["", "   If your users are system users, set mailbox_transport instead."]
    return [*lines, "", f"Each user appears in `{command} users` with their next message."]


def _show_mailbox(server: Server, address: str, secret: str) -> None:
    with inspecting(server.account(address), secret) as (_, layout):
        common.show(*login_report(f"{server.host} as {server.master_user}, for {address}", layout))


def _shipped(name: str) -> Path:
    return Path(str(files("mailfilter.service").joinpath(name)))


def _quoted(word: str | os.PathLike[str]) -> str:
    return shlex.quote(os.fspath(word))
