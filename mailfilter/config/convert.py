"""TOML values to the types that the settings declare. No error repeats what may be secret."""

import os
import shlex
import types
import typing
from pathlib import Path
from typing import Any, Final, Literal, TypeVar
from urllib.parse import urlsplit

from mailfilter.config.settings import Command, Endpoint, Secret, Settings
from mailfilter.errors import ConfigError

Table = TypeVar("Table")

_EXPECTED: Final[dict[object, str]] = {
    bool: "true or false, without quotes",
    int: "a whole number, without quotes",
    float: "a number, without quotes",
}


def convert_table(table: type[Table], values: object, where: str, folder: Path) -> Table:
    """`where` is the table's dotted name with its final dot. Relative paths start at `folder`."""
    if not isinstance(values, dict):
        raise ConfigError(f"{where[:-1]} must be a table: write [{where[:-1]}] above its keys")
    declared = table.__annotations__
    converted = {}
    for key, value in values.items():
        if key not in declared:
            raise ConfigError(f"unknown setting {where}{key}: {_advice(key, list(declared))}")
        converted[key] = _convert(declared[key], value, where + key, folder)
    for key in declared:
        if key not in converted and key not in getattr(table, "_field_defaults"):  # noqa: B009
            raise ConfigError(f'{where}{key} is missing: add {key} = "..."')
    return table(**converted)


def _advice(key: str, known: list[str]) -> str:
    from difflib import get_close_matches

    if key in Settings._fields:
        return "it belongs at the top of the file, above the first [table]"
    if close := get_close_matches(key.lower(), known, 1):
        return f"did you mean {close[0]}?"
    return f"the known ones are {', '.join(known)}"


def _convert(kind: Any, value: object, key: str, folder: Path) -> object:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _convert(arguments[0], value, key, folder)
    if origin is Literal:
        if value not in arguments:
            choices = ", ".join(f'"{choice}"' for choice in arguments)
            raise ConfigError(f"{key} must be one of {choices}, not {value!r}")
        return value
    if origin is tuple:
        if not isinstance(value, list):
            form = f'{key.rpartition(".")[2]} = ["..."]' if arguments[0] is str else f"[[{key}]]"
            raise ConfigError(f"{key} must be a list: write {form}")
        return tuple(
            _convert(arguments[0], item, f"{key}[{number}]", folder)
            for number, item in enumerate(value, 1)
        )
    if kind in _EXPECTED:
        return _number_or_flag(kind, value, key)
    if kind is Command:
        return _command(value, key)
    if kind in (str, Secret, Path, Endpoint):
        return _from_text(kind, value, key, folder)
    return convert_table(kind, value, f"{key}.", folder)


def _number_or_flag(kind: type, value: Any, key: str) -> object:
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise ConfigError(f"{key} must be {_EXPECTED[kind]}")
    if kind is not bool and not 0 <= value < float("inf"):
        raise ConfigError(f"{key} must be zero or more, not {value}")
    return kind(value)


def _from_text(kind: type, value: object, key: str, folder: Path) -> object:
    if not isinstance(value, str) or "\0" in value:
        raise ConfigError(f"{key} must be text in quotes")
    if not value.strip():
        raise ConfigError(f"{key} is empty: give it a value or remove it")
    if kind is Path:
        return folder / os.path.expanduser(os.path.expandvars(value))
    return _endpoint(value, key, folder) if kind is Endpoint else kind(value)


def _command(value: object, key: str) -> Command:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ConfigError(f"{key}: {error}") from None
    if not isinstance(words, list) or not words or not all(isinstance(w, str) for w in words):
        raise ConfigError(f'{key} must be a command, such as "pass show mail"')
    return Command(map(os.path.expanduser, words))


def _endpoint(value: str, key: str, folder: Path) -> Endpoint:
    protocols = ("spamd",) if key.startswith("spamd") else ("smtp", "lmtp")
    protocol, _, address = value.rpartition("://")
    if protocols == ("spamd",):
        protocol = protocol or "spamd"
    if protocol in protocols:
        if address.startswith(("/", "./", "unix:")):
            return Endpoint(protocol, path=str(folder / address.removeprefix("unix:")))
        try:
            url = urlsplit(f"//{address}")
            if url.hostname and url.port and not url.username and url.path in ("", "/"):
                return Endpoint(protocol, url.hostname, url.port)
        except ValueError:
            pass
    prefix = "" if protocols == ("spamd",) else "smtp://"
    others = "" if protocols == ("spamd",) else ", or the same with lmtp://"
    raise ConfigError(
        f'{key} must look like "{prefix}127.0.0.1:10025" or "{prefix}/path/to/socket"{others}'
    )
