"""Every setting, with its type and default. docs/configuration.md describes each."""

import os
import sys
from pathlib import Path
from typing import Annotated, Final, Literal, NamedTuple

from msgspec import Meta, Struct

USUAL_DELIMITER: Final = "+"
DEFAULT_USER: Final = "default"
SYSTEM_CONFIG: Final = Path("/etc/mailfilter/config.toml")
SYSTEM_STATE: Final = Path("/var/lib/mailfilter")

Kind = Literal["adaptive", "bernoulli", "multinomial"]
Text = Annotated[str, Meta(pattern=r"\A(?=\s*\S)[^\0]*\Z")]
Count = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)]


class Secret(str):
    """A string that does not show in a repr, and so not in a log or traceback."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "'***'"


class Command(tuple[str, ...]):
    """A program and its arguments, which may hold a secret."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Command({self[0]!r}, ...)"


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind = "adaptive"
    max_automatic_lessons: Count = 10_000
    caution: Literal["low", "normal", "high"] = "normal"


class Senders(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[Text, ...] = ()
    block: tuple[Text, ...] = ()
    authentication_servers: tuple[Text, ...] = ()


class MailboxSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What an [[account]] says of its mailbox, and [server] says of every user's."""

    port: Count = 0
    security: Literal["tls", "starttls", "none"] = "tls"
    ca_file: Path | None = None
    password: Secret | None = None
    password_file: Path | None = None
    password_command: Command | None = None
    oauth2_token_command: Command | None = None
    action: Literal["move", "tag", "watch"] = "move"
    allow: tuple[Text, ...] = ()
    block: tuple[Text, ...] = ()
    authentication_servers: tuple[Text, ...] = ()
    settle_days: Amount = 3.0
    bring_back_from_junk: bool = False
    digest: bool = False
    unsure_folder: Text = ""
    sort_folders: tuple[Text, ...] = ()
    junk_folder: Text = ""
    trash_folder: Text = ""
    sent_folder: Text = ""
    drafts_folder: Text = ""
    archive_folder: Text = ""


class Endpoint(NamedTuple):
    """A TCP address or, when `path` is set, a Unix socket."""

    protocol: str
    host: str = ""
    port: int = 0
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.protocol}://{self.path or f'{host}:{self.port}'}"


class Account(MailboxSettings, frozen=True):
    host: Text
    username: Text
    name: Text = ""
    user: Text = ""
    addresses: tuple[Text, ...] = ()
    master_user: Text = ""


class Server(MailboxSettings, frozen=True):
    host: Text
    master_user: Text
    domains: tuple[Text, ...] = ()
    strip_domain: bool = False
    recipient_delimiter: str = USUAL_DELIMITER

    @property
    def name(self) -> str:
        return "server"

    def serves(self, address: str) -> bool:
        local, _, domain = address.partition("@")
        is_address = bool(local and domain) and "@" not in domain
        return is_address and (not self.domains or domain in self.domains)

    def account(self, address: str) -> Account:
        """The account of the user who is named by this address."""
        login = address.partition("@")[0] if self.strip_domain else address
        shared = {key: getattr(self, key) for key in MailboxSettings.__struct_fields__}
        return Account(self.host, login, address, address, (address,), self.master_user, **shared)


class Proxy(Struct, frozen=True, forbid_unknown_fields=True):
    listen: Endpoint = Endpoint("smtp", "127.0.0.1", 10025)
    next_hop: Endpoint = Endpoint("smtp", "127.0.0.1", 10026)
    ca_file: Path | None = None
    allowed_networks: tuple[Text, ...] = ()
    tag_subject: bool = False
    reject_score: Amount | None = None


class Spamd(Struct, frozen=True, forbid_unknown_fields=True):
    listen: Endpoint = Endpoint("spamd", "127.0.0.1", 7830)
    allow_tell: bool = False
    allowed_networks: tuple[Text, ...] = ()


class Metrics(Struct, frozen=True, forbid_unknown_fields=True):
    listen: Endpoint = Endpoint("http", "127.0.0.1", 7832)
    allowed_networks: tuple[Text, ...] = ()


class Milter(Struct, frozen=True, forbid_unknown_fields=True):
    listen: Endpoint = Endpoint("milter", "127.0.0.1", 7831)
    allowed_networks: tuple[Text, ...] = ()
    tag_subject: bool = False
    reject_score: Amount | None = None


Socket = Proxy | Spamd | Milter | Metrics


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    message_bytes: Count = 50 * 1024 * 1024
    connections: Count = 100
    idle_seconds: Amount = 300.0
    next_hop_seconds: Amount = 90.0


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    state_dir: Path | None = None
    model: Model = Model()
    senders: Senders = Senders()
    account: tuple[Account, ...] = ()
    server: Server | None = None
    proxy: Proxy | None = None
    spamd: Spamd | None = None
    milter: Milter | None = None
    limits: Limits = Limits()
    metrics: Metrics | None = None

    @property
    def state_folder(self) -> Path:
        """`state_dir`, which loading fills in. Only a store in memory has none."""
        assert self.state_dir is not None
        return self.state_dir

    @property
    def logins(self) -> list[Account | Server]:
        """The tables that have a password."""
        return [*self.account, *([self.server] if self.server else [])]

    @property
    def listeners(self) -> dict[str, Proxy | Spamd | Milter]:
        """The tables through which mail comes to be judged, by name."""
        tables: dict[str, Proxy | Spamd | Milter | None] = {
            "proxy": self.proxy,
            "spamd": self.spamd,
            "milter": self.milter,
        }
        return {name: table for name, table in tables.items() if table}

    @property
    def sockets(self) -> dict[str, Socket]:
        """Every table that has a `listen`."""
        return {**self.listeners, **({"metrics": self.metrics} if self.metrics else {})}

    @property
    def delimiters(self) -> str:
        """The signs that start a tag in the users' own addresses."""
        return self.server.recipient_delimiter if self.server else USUAL_DELIMITER

    def accounts_of(self, user: str) -> list[Account]:
        """With the one that [server] has, or would have, for a user who is named by an address."""
        accounts = [account for account in self.account if account.user == user]
        if self.server and self.server.serves(user) and all(a.name != user for a in accounts):
            accounts.append(self.server.account(user))
        return accounts


def without_tag(address: str, delimiters: str = USUAL_DELIMITER) -> str:
    local, at, domain = address.partition("@")
    for delimiter in delimiters:
        local = local.partition(delimiter)[0]
    return local + at + domain


def user_config() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") / "mailfilter/config.toml"


def default_state_dir(config: Path | None) -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.partition(":")[0])
    if config == SYSTEM_CONFIG:
        return SYSTEM_STATE
    return _xdg("XDG_STATE_HOME", ".local/state") / "mailfilter"


def _xdg(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / fallback)
