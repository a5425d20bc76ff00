"""TOML values to Settings. msgspec does all but paths, secrets, commands and endpoints."""

import os
import shlex
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

import msgspec

from mailfilter.config.advice import advice_on
from mailfilter.config.settings import Command, Endpoint, Settings, Text
from mailfilter.errors import ConfigError

# By table. Where there is only one protocol, an address needs no prefix.
_PROTOCOLS: Final = {
    "proxy": ("smtp", "lmtp"),
    "spamd": ("spamd",),
    "milter": ("milter",),
    "metrics": ("http",),
}


def decode(values: dict[str, Any], folder: Path) -> Settings:
    """Relative paths start at `folder`."""
    # An endpoint's form depends on its table, of which msgspec tells a hook nothing.
    listeners = ((table, "listen") for table in _PROTOCOLS)
    for table, key in (*listeners, ("proxy", "next_hop")):
        if isinstance(given := values.get(table), dict) and key in given:
            given[key] = _endpoint(str(given[key]), table, key, folder)
    try:
        return msgspec.convert(values, Settings, dec_hook=partial(_own_type, folder))
    except msgspec.ValidationError as error:
        raise ConfigError(advice_on(str(error), values)) from None


def _own_type(folder: Path, kind: type, value: object) -> object:
    try:
        if kind is Command:
            words = shlex.split(value) if isinstance(value, str) else value
            first, *rest = map(os.path.expanduser, msgspec.convert(words, list[str]))
            return Command([first, *rest])
        text = msgspec.convert(value, Text)
    except msgspec.ValidationError as error:
        # msgspec adds the key to any error but its own.
        raise ValueError(error) from None
    return folder / os.path.expanduser(os.path.expandvars(text)) if kind is Path else kind(text)


def _endpoint(value: str, table: str, key: str, folder: Path) -> Endpoint:
    protocol, _, address = value.rpartition("://")
    protocol = protocol or (table if table == "proxy" else _PROTOCOLS[table][0])
    if protocol in _PROTOCOLS[table] and "\0" not in value:
        if address.startswith(("/", "./", "unix:")):
            return Endpoint(protocol, path=str(folder / address.removeprefix("unix:")))
        with suppress(ValueError):
            url = urlsplit(f"//{address}")
            if url.hostname and url.port and not url.username and url.path in ("", "/"):
                return Endpoint(protocol, url.hostname, url.port)
    prefix, others = ("", "") if table != "proxy" else ("smtp://", ", or the same with lmtp://")
    forms = f'"{prefix}127.0.0.1:10025" or "{prefix}/path/to/socket"{others}'
    raise ConfigError(f"{table}.{key} must look like {forms}")
