"""Change the settings file and the password files beside it, keeping all else as it is written."""

import os
import re
from pathlib import Path
from typing import Any

import tomlkit

from mailfilter.config.settings import Account, Server, Settings
from mailfilter.errors import ConfigError
from mailfilter.private_files import replacing


def safe_name(text: str) -> str:
    """Fit to name an account or a file."""
    return re.sub(r"[^\w.@+-]", "_", text)


def password_path(config: Path, name: str) -> Path:
    """Where a new password file goes."""
    path = config.parent / f"{safe_name(name)}.secret"
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already: move it away, or choose another name")
    return path


def set_password(config: Path, settings: Settings, login: Account | Server, secret: str) -> Path:
    """Returns its file. A password that stood in the settings themselves is taken out of them."""
    path = login.password_file or password_path(config, login.name)
    _rewrite(path, f"{secret}\n")
    if login.password_file is None:
        document: Any = tomlkit.parse(config.read_bytes().decode("utf-8-sig"))
        is_server = isinstance(login, Server)
        table = (
            document["server"] if is_server else document["account"][settings.logins.index(login)]
        )
        table.pop("password", None)
        table["password_file"] = path.name
        try:
            _rewrite(config, tomlkit.dumps(document))
        except OSError:
            path.unlink()
            raise
    return path


def _rewrite(path: Path, text: str) -> None:
    """Whole or not at all, with the owner and mode that it had. A new file is private."""
    path = path.resolve()
    with replacing(path) as stream:
        if path.exists():
            before = path.stat()
            os.fchown(stream.fileno(), before.st_uid, before.st_gid)
            os.fchmod(stream.fileno(), before.st_mode & 0o777)
        stream.write(text.encode())
