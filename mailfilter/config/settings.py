"""Every setting, with its type and default. docs/configuration.md describes each."""

import os
from pathlib import Path
from typing import Final, Literal, NamedTuple

DEFAULT_USER: Final = "default"
SYSTEM_CONFIG: Final = Path("/etc/mailfilter/config.toml")
SYSTEM_STATE: Final = Path("/var/lib/mailfilter")

Kind = Literal["adaptive", "bernoulli", "multinomial"]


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


class Model(NamedTuple):
    kind: Kind = "adaptive"
    max_automatic_lessons: int = 10_000


class Senders(NamedTuple):
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()


class Account(NamedTuple):
    host: str
    username: str
    name: str = ""
    port: int = 0
    security: Literal["tls", "starttls", "none"] = "tls"
    ca_file: Path | None = None
    password: Secret | None = None
    password_file: Path | None = None
    password_command: Command | None = None
    oauth2_token_command: Command | None = None
    action: Literal["move", "tag", "watch"] = "move"
    user: str = ""
    addresses: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    settle_days: float = 3.0
    sort_folders: tuple[str, ...] = ()
    junk_folder: str = ""
    trash_folder: str = ""
    sent_folder: str = ""
    drafts_folder: str = ""
    archive_folder: str = ""


class Endpoint(NamedTuple):
    """A TCP address or, when `path` is set, a Unix socket."""

    protocol: str
    host: str = ""
    port: int = 0
    path: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.protocol}://{self.path or f'{host}:{self.port}'}"


class Proxy(NamedTuple):
    listen: Endpoint = Endpoint("smtp", "127.0.0.1", 10025)
    next_hop: Endpoint = Endpoint("smtp", "127.0.0.1", 10026)
    ca_file: Path | None = None
    allowed_networks: tuple[str, ...] = ()
    tag_subject: bool = False
    reject_score: float | None = None


class Spamd(NamedTuple):
    listen: Endpoint = Endpoint("spamd", "127.0.0.1", 7830)
    allow_tell: bool = False
    allowed_networks: tuple[str, ...] = ()


class Limits(NamedTuple):
    message_bytes: int = 50 * 1024 * 1024
    connections: int = 100
    idle_seconds: float = 300.0
    next_hop_seconds: float = 90.0


class Settings(NamedTuple):
    state_dir: Path | None = None
    model: Model = Model()
    senders: Senders = Senders()
    account: tuple[Account, ...] = ()
    proxy: Proxy | None = None
    spamd: Spamd | None = None
    limits: Limits = Limits()

    def accounts_of(self, user: str) -> list[Account]:
        return [account for account in self.account if account.user == user]

    def user_of(self, address: str) -> str | None:
        """Whose recipient address this is, whatever its letter case or +tag."""
        for form in (address.lower(), without_tag(address.lower())):
            for account in self.account:
                if form in account.addresses:
                    return account.user
        return None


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
