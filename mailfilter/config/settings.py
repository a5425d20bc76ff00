"""Every setting, with its type and default. docs/configuration.md describes each."""

import os
import sys
from pathlib import Path
from typing import Annotated, Final, Literal, NamedTuple

from msgspec import Meta, Struct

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


class Account(Struct, frozen=True, forbid_unknown_fields=True):
    host: Text
    username: Text
    name: Text = ""
    port: Count = 0
    security: Literal["tls", "starttls", "none"] = "tls"
    ca_file: Path | None = None
    password: Secret | None = None
    password_file: Path | None = None
    password_command: Command | None = None
    oauth2_token_command: Command | None = None
    action: Literal["move", "tag", "watch"] = "move"
    user: Text = ""
    addresses: tuple[Text, ...] = ()
    allow: tuple[Text, ...] = ()
    block: tuple[Text, ...] = ()
    authentication_servers: tuple[Text, ...] = ()
    settle_days: Amount = 3.0
    bring_back_from_junk: bool = False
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
    server: Account | None = None
    proxy: Proxy | None = None
    spamd: Spamd | None = None
    limits: Limits = Limits()

    def accounts_of(self, user: str) -> list[Account]:
        return [account for account in self.account if account.user == user]


def without_tag(address: str) -> str:
    local, at, domain = address.partition("@")
    return local.partition("+")[0] + at + domain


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
