"""Fetch an account's password or token. No error holds a secret or a command's output."""

import os
import ssl
import stat
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final
from urllib.parse import quote

from mailfilter.config.settings import Account, Command, Secret, Server, Settings
from mailfilter.errors import ConfigError

COMMAND_SECONDS: Final = 30
_OPEN_TO_OTHERS: Final = stat.S_IXGRP | stat.S_IXOTH


def credential_name(account: Account | Server) -> str:
    """What systemd's LoadCredential calls the password. One master's serves many accounts."""
    master = account.master_user and f"{account.master_user}@{account.host}.{account.port}"
    return quote(master or account.name, safe="@+").replace("%", "_") + ".password"


def is_exposed(file: Path) -> bool:
    """Whether its mode lets other users of the machine read it."""
    status = file.stat()
    # A group may be how a service is let in to someone else's file.
    by_group = status.st_mode & stat.S_IRGRP and status.st_uid == os.geteuid()
    return bool(status.st_mode & stat.S_IROTH or by_group)


def exposes_password(config: Path, settings: Settings) -> bool:
    return any(login.password for login in settings.logins) and is_exposed(config)


def make_private(config: Path, settings: Settings) -> bool:
    """Close the file to others if it exposes a password and is ours. Whether that was done."""
    status = config.stat()
    if status.st_uid == os.geteuid() and exposes_password(config, settings):
        with suppress(OSError):
            config.chmod(status.st_mode & stat.S_IRWXU)
            return True
    return False


def check_private(config: Path, settings: Settings) -> None:
    """Raise if others can read a password in the settings. A closed folder above stops them."""
    folders = (folder.stat().st_mode for folder in config.resolve().parents)
    if exposes_password(config, settings) and all(mode & _OPEN_TO_OTHERS for mode in folders):
        name = next(login.name for login in settings.logins if login.password)
        raise ConfigError(
            f"other users can read the password in {config}: run `mailfilter password {name}` to"
            f" move it to a private file, or `chmod go= {config}`"
        )


def read_secret(account: Account | Server) -> Secret:
    """Read afresh at each call, so that a changed password or renewed token takes effect."""
    if account.password:
        return account.password
    if account.oauth2_token_command:
        return _run(account.oauth2_token_command, "oauth2_token_command")
    if account.password_command:
        return _run(account.password_command, "password_command")
    path = account.password_file
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        loaded = Path(folder, credential_name(account))
        path = loaded if loaded.exists() else path
    if path is None:
        raise ConfigError(
            "there is no password: set password_file, password_command or oauth2_token_command"
        )
    try:
        return secret_in(path.read_bytes(), f"password_file {path}")
    except OSError as error:
        raise ConfigError(f"cannot read password_file {path}: {error.strerror}") from None


def check_files(account: Account | Server) -> None:
    """Raises ConfigError if a file that the account needs cannot be read. Runs no command."""
    if not (account.password_command or account.oauth2_token_command):
        read_secret(account)
    if account.ca_file:
        tls_context(account.ca_file)


@cache
def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Verifies the peer. Shared, since the system's certificates take time and memory to load."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"cannot load ca_file {ca_file}: {error.strerror}") from None


def _run(command: Command, key: str) -> Secret:
    try:
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_SECONDS,
            check=False,
        )
    except OSError as error:
        raise ConfigError(f"cannot run {key} {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise ConfigError(f"{key} {command[0]} took over {COMMAND_SECONDS} seconds") from None
    if result.returncode:
        raise ConfigError(
            f"{key} {command[0]} exited with status {result.returncode}: run it by hand to see why"
        )
    return secret_in(result.stdout, f"the output of {key}")


def secret_in(data: bytes, source: str) -> Secret:
    """The first line, with its spaces and without its line end."""
    try:
        line = data.decode("utf-8-sig").partition("\n")[0].removesuffix("\r")
    except UnicodeDecodeError:
        raise ConfigError(f"{source} is not UTF-8 text: save it again as UTF-8") from None
    if not line:
        raise ConfigError(f"{source} has an empty first line")
    return Secret(line)
