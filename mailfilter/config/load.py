"""Find and read the settings file, fill in defaults, and check what types alone cannot."""

import ipaddress
import os
import re
import tomllib
from operator import attrgetter
from pathlib import Path
from typing import Final, TypeVar

from msgspec.structs import asdict, replace

from mailfilter.config.decode import decode
from mailfilter.config.settings import (
    DEFAULT_USER,
    SYSTEM_CONFIG,
    Account,
    Proxy,
    Server,
    Settings,
    Socket,
    default_state_dir,
    user_config,
)
from mailfilter.errors import ConfigError
from mailfilter.text import printable

Login = TypeVar("Login", Account, Server)

MIN_REJECT_SCORE: Final = 8.0
MIN_AUTOMATIC_LESSONS: Final = 100
CREDENTIALS: Final = ("password", "password_file", "password_command", "oauth2_token_command")

_NAME: Final = re.compile(r"\w[\w.@+'&=-]{0,99}")
_HOST: Final = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*")
_SENDER: Final = re.compile(r"(?:[^\s@<>*,]+@)?[\w-]+(?:\.[\w-]+)*")


def find_config(given: str | os.PathLike[str] | None = None) -> Path | None:
    if named := given or os.environ.get("MAILFILTER_CONFIG"):
        return Path(named).expanduser().absolute()
    return next((path for path in (user_config(), SYSTEM_CONFIG) if os.path.exists(path)), None)


def load_settings(path: Path | None) -> Settings:
    """The defaults, when there is no file."""
    if path is None:
        return parse_settings("", None)
    try:
        return parse_settings(path.read_text(encoding="utf-8-sig"), path)
    except OSError as error:
        raise ConfigError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it again as UTF-8") from None


def parse_settings(text: str, path: Path | None) -> Settings:
    try:
        return _completed(decode(tomllib.loads(text), path.parent if path else Path()), path)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def check_name(name: str, key: str) -> str:
    if not is_name(name):
        raise ConfigError(f"{key} may hold only letters, digits and . _ @ + ' & = -, not {name!r}")
    return name


def _completed(settings: Settings, path: Path | None) -> Settings:
    several = len(settings.account) > 1
    accounts = tuple(
        _completed_account(account, f"account[{number}]", several)
        for number, account in enumerate(settings.account, 1)
    )
    _check_accounts_differ(accounts)
    if settings.model.max_automatic_lessons < MIN_AUTOMATIC_LESSONS:
        raise ConfigError(f"model.max_automatic_lessons must be at least {MIN_AUTOMATIC_LESSONS}")
    for key, limit in asdict(settings.limits).items():
        if not limit:
            raise ConfigError(f"limits.{key} must be more than 0")
    for name, table in settings.sockets.items():
        _check_listener(table, name)
    if settings.proxy:
        _check_proxy(settings.proxy)
    if settings.milter:
        _check_reject_score(settings.milter.reject_score, "milter")
    return replace(
        settings,
        state_dir=settings.state_dir or default_state_dir(path),
        account=accounts,
        server=settings.server and _completed_server(settings.server),
        senders=replace(
            settings.senders,
            allow=_senders(settings.senders.allow, "senders.allow"),
            block=_senders(settings.senders.block, "senders.block"),
        ),
    )


def _completed_account(account: Account, where: str, several: bool) -> Account:
    if several and not account.user:
        raise ConfigError(
            f"{where}.user is missing: with several accounts, each must say whose model it uses,"
            f' such as user = "{DEFAULT_USER}"'
        )
    return replace(
        _completed_login(account, where),
        name=printable(account.name or account.username),
        user=check_name(account.user or DEFAULT_USER, f"{where}.user"),
        addresses=tuple(
            address.strip().lower() for address in account.addresses or [account.username]
        ),
    )


def _completed_server(server: Server) -> Server:
    domains = tuple(one.strip().lower().removeprefix("@").rstrip(".") for one in server.domains)
    for domain in domains:
        if "@" in domain or not _SENDER.fullmatch(domain):
            raise ConfigError(f'server.domains holds {domain!r}: write it like "example.org"')
    if server.strip_domain and not domains:
        raise ConfigError(
            "server.strip_domain needs server.domains, or mail to ann@ any domain would be taken"
            ' for your ann\'s: add domains = ["example.org"]'
        )
    if re.search(r"[\s@a-zA-Z\d]", server.recipient_delimiter):
        raise ConfigError('server.recipient_delimiter must be signs such as "+" or "+-", or ""')
    return replace(_completed_login(server, "server"), domains=domains)


def _completed_login(account: Login, where: str) -> Login:
    if account.master_user and account.oauth2_token_command:
        raise ConfigError(f"{where}.master_user logs in with a password, not with an OAuth2 token")
    if account.security == "none" and not is_loopback(account.host):
        raise ConfigError(
            f'{where}.security = "none" would send the password in the clear, so it is for'
            ' loopback only: use "tls" or "starttls"'
        )
    if not _HOST.fullmatch(account.host):
        raise ConfigError(f'{where}.host must be a bare name, such as "imap.example.org"')
    if account.port > 65535:
        raise ConfigError(f"{where}.port must be at most 65535")
    given = [key for key in CREDENTIALS if getattr(account, key)]
    if len(given) > 1:
        raise ConfigError(f"{where} has both {given[0]} and {given[1]}: keep one")
    for folder in account.sort_folders:
        if folder.lower() in ("inbox", "spam", "ham") or not folder.isprintable():
            raise ConfigError(f"{where}.sort_folders cannot hold {folder!r}")
    return replace(
        account,
        port=account.port or (993 if account.security == "tls" else 143),
        allow=_senders(account.allow, f"{where}.allow"),
        block=_senders(account.block, f"{where}.block"),
    )


def _check_accounts_differ(accounts: tuple[Account, ...]) -> None:
    mailbox = attrgetter("host", "port", "username")
    for number, account in enumerate(accounts):
        for other in accounts[:number]:
            if account.name == other.name:
                raise ConfigError(f"two accounts have the name {account.name}: rename one")
            if mailbox(account) == mailbox(other):
                raise ConfigError(
                    f"accounts {other.name} and {account.name} are one mailbox: remove one"
                )
            shared = [a for a in account.addresses if "@" in a and a in other.addresses]
            if shared and account.user != other.user:
                raise ConfigError(
                    f"{shared[0]} belongs to both {other.user} and {account.user}:"
                    " take it out of one account's addresses"
                )


def _senders(entries: tuple[str, ...], key: str) -> tuple[str, ...]:
    cleaned = tuple(entry.strip().lower().removeprefix("*").removeprefix("@") for entry in entries)
    for entry in cleaned:
        if not _SENDER.fullmatch(entry):
            raise ConfigError(f"{key} holds {entry!r}, which is neither an address nor a domain")
    return cleaned


def _check_listener(listener: Socket, where: str) -> None:
    for network in listener.allowed_networks:
        try:
            ipaddress.ip_network(network, strict=False)
        except ValueError:
            raise ConfigError(
                f'{where}.allowed_networks holds {network!r}: write it like "192.0.2.0/24"'
            ) from None
    if not (listener.listen.path or is_loopback(listener.listen.host) or listener.allowed_networks):
        raise ConfigError(
            f"{where}.listen reaches beyond loopback, so {where}.allowed_networks must say who may"
            ' connect, such as ["192.0.2.0/24"]'
        )


def _check_proxy(proxy: Proxy) -> None:
    if proxy.listen[1:] == proxy.next_hop[1:]:
        raise ConfigError("proxy.next_hop is the same as proxy.listen, so mail would loop")
    if any(network.endswith("/0") for network in proxy.allowed_networks):
        raise ConfigError("proxy.allowed_networks allows everyone, which would make an open relay")
    _check_reject_score(proxy.reject_score, "proxy")
    if proxy.reject_score is not None and proxy.listen.protocol == "lmtp":
        raise ConfigError(
            "proxy.reject_score is for before-queue SMTP only: on LMTP a refusal bounces to"
            " forged senders"
        )


def _check_reject_score(score: float | None, where: str) -> None:
    if score is not None and score < MIN_REJECT_SCORE:
        raise ConfigError(
            f"{where}.reject_score must be at least {MIN_REJECT_SCORE}; spam starts at 5"
        )
